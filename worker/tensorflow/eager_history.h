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

// Tracks the state that single operations leave in a TensorFlow process without
// a handle to show for it, so that a new process never starts it over silently.
//
// A seeded generator is brought back by replaying its calls, just before its
// next use. Each call advances it by an amount that follows from that call
// alone, so only their counts are logged. A mutable table, which making it
// again would find, is not brought back. Not thread-safe.
class EagerHistory {
 public:
  using Outputs = absl::StatusOr<std::vector<HostTensor>>;
  using Executor = absl::FunctionRef<Outputs(internal::v1::TfCall)>;

  EagerHistory() = default;
  // For a new process.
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
  // Whether this process, and an earlier one, had kernels that are not tracked.
  bool has_untracked_ = false;
  bool lost_untracked_ = false;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_EAGER_HISTORY_H_
