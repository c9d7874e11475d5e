#ifndef FARSHORE_WORKER_EXECUTOR_COMPLETIONS_H_
#define FARSHORE_WORKER_EXECUTOR_COMPLETIONS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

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
    // The result's other fields, if it has any.
    std::unique_ptr<v1::OpResult> known;
  };

  uint64_t fence_value = 0;
  absl::InlinedVector<Result, 2> results;
  internal::v1::Reply reply;
};

// Sends each reply once its fence value is reached, in order. While the thread
// that drives the device is polling, it sends them itself, which saves a
// wake-up. Before doing anything else it calls HandOff, and a watcher thread
// then blocks on the device. So a long kernel never delays an earlier batch's
// reply. The reply that reports a fault is the last.
//
// Must live as long as the process.
class Completions {
 public:
  Completions(Device& device, MessageRing& replies);

  // Hold it while running a command, so that a fault does not take the device
  // away meanwhile, but not in AwaitIdle.
  [[nodiscard]] std::unique_lock<std::timed_mutex> LockDevice() {
    return std::unique_lock(device_mu_);
  }

  void Add(PendingReply pending);
  // Sends the replies that are due. True if there were any.
  bool Poll();
  void HandOff();

  bool idle();
  void AwaitIdle();

 private:
  void Watch();
  void SendFirst() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  [[noreturn]] void ReportFault(const absl::Status& fault);

  Device& device_;
  // Taken before `mu_`.
  std::timed_mutex device_mu_;
  absl::Mutex mu_;
  MessageRing& replies_ ABSL_GUARDED_BY(mu_);
  std::deque<PendingReply> pending_ ABSL_GUARDED_BY(mu_);
  // The watcher thread is in charge. Implies that `pending_` is not empty.
  bool handed_off_ ABSL_GUARDED_BY(mu_) = false;
  // Waiting on a Condition would slow every unlock.
  absl::CondVar hand_off_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_COMPLETIONS_H_
