#ifndef FARSHORE_WORKER_TENSORFLOW_EAGER_HISTORY_H_
#define FARSHORE_WORKER_TENSORFLOW_EAGER_HISTORY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "farshore/internal/v1/tensorflow.pb.h"
#include "worker/tensorflow/wire.h"

namespace farshore::model {

// Tracks the state that eager operations leave in a TensorFlow process and that
// no handle refers to, so that a new process never resets it silently.
//
// A seeded generator is restored by replaying its calls just before its next
// use. How far a call advances the generator depends only on that call, so the
// log keeps counts and no order. A mutable table, which repeating its creating
// operation would look up, is not restored. Not thread-safe.
class EagerHistory {
 public:
  using Outputs = absl::StatusOr<std::vector<HostTensor>>;
  using Executor = absl::FunctionRef<Outputs(internal::v1::TfCall)>;

  EagerHistory() = default;
  // Resumes from `saved`, in a new process.
  explicit EagerHistory(const internal::v1::TfEagerState& saved);

  // Passes `call` to `executor`, unless it needs state that is lost.
  Outputs Execute(const internal::v1::TfOperation& declared,
                  internal::v1::TfCall call, Executor executor);

  internal::v1::TfEagerState Save() const;

 private:
  // A generator or a table.
  struct Kernel {
    // How often each serialised TfCall ran. Empty if it cannot be replayed.
    std::map<std::string, uint64_t> calls;
    absl::Duration replay_time;
    // The current process has its state.
    bool live = false;
  };

  Outputs Draw(internal::v1::TfCall call, Executor executor);
  Outputs MakeTable(internal::v1::TfCall call, Executor executor);
  // Null if there is no room to track another.
  absl::StatusOr<Kernel*> Track(uint64_t key);
  void GiveUpLog(Kernel& kernel);

  std::map<uint64_t, Kernel> kernels_;
  uint64_t logged_bytes_ = 0;
  // Whether the session has exceeded the limit of tracked kernels, and whether
  // an earlier process did, whose untracked state is lost.
  bool has_untracked_ = false;
  bool lost_untracked_ = false;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_EAGER_HISTORY_H_
