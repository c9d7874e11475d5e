#ifndef FARSHORE_WORKER_EXECUTOR_COMPLETIONS_H_
#define FARSHORE_WORKER_EXECUTOR_COMPLETIONS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/synchronization/mutex.h"
#include "farshore/internal/v1/executor.pb.h"
#include "worker/device/device.h"
#include "worker/executor/channel.h"

namespace farshore {

// A reply that waits for the device.
struct PendingReply {
  // A result whose bytes or time the device has yet to produce.
  struct Result {
    int op = 0;
    std::string_view data;
    std::unique_ptr<Timer> timer;
    // The rest of it, if there is more.
    std::unique_ptr<v1::OpResult> known;
  };

  uint64_t mark = 0;
  absl::InlinedVector<Result, 2> results;
  internal::v1::Reply reply;
};

// Sends each reply once its mark is reached, in order. The thread that drives
// the device does so itself while it polls, which saves waking another. Before
// it does anything else, it hands the job to a thread that blocks on the
// device, so that a long kernel never holds up the reply to the batch before.
//
// It lasts as long as the process.
class Completions {
 public:
  Completions(Device& device, MessageRing& replies);

  void Add(PendingReply pending);
  // Sends the replies that are due. True if there were any.
  bool Poll();
  void HandOff();

  bool idle();
  void AwaitIdle();

 private:
  void Watch();
  void SendFirst(const absl::Status& device_state)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  Device& device_;
  absl::Mutex mu_;
  MessageRing& replies_ ABSL_GUARDED_BY(mu_);
  std::deque<PendingReply> pending_ ABSL_GUARDED_BY(mu_);
  // Implies that something is pending.
  bool handed_off_ ABSL_GUARDED_BY(mu_) = false;
  // Waiting on a Condition would slow every unlock.
  absl::CondVar hand_off_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_COMPLETIONS_H_
