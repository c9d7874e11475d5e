#ifndef FARSHORE_WORKER_TENSORFLOW_RUN_HISTORY_H_
#define FARSHORE_WORKER_TENSORFLOW_RUN_HISTORY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "farshore/internal/v1/tensorflow.pb.h"
#include "worker/tensorflow/effects.h"
#include "worker/tensorflow/wire.h"

namespace farshore::model {

// The memory and time that replaying a log of runs takes.
struct ReplayCost {
  uint64_t bytes = 0;
  absl::Duration time;
};

// Preserves one model's hidden state (see effects.h) across a checkpoint.
// TensorFlow can neither export nor set that state, so this class logs the runs
// since the model was first loaded, and replays them. If a replay is
// impossible, it tracks which state is lost. Not thread-safe.
class RunHistory {
 public:
  using Outputs = absl::StatusOr<std::vector<HostTensor>>;
  using Runner = absl::FunctionRef<Outputs(internal::v1::TfRun)>;

  // For a model that has just been loaded.
  explicit RunHistory(const internal::v1::Inspection& inspection);

  // Passes `run` to `runner`, unless it needs state that is lost. The log is
  // given up if it would cost more than `limit`.
  Outputs Run(internal::v1::TfRun run, Effects effects, ReplayCost limit,
              Runner runner);

  // Continues the history that wrote `saved` and `log`. The model must have
  // just been loaded from the files at which `log` starts. Fails only if
  // TensorFlow's process dies.
  absl::Status Restore(const internal::v1::TfHiddenState& saved,
                       const std::optional<internal::v1::TfRunLog>& log,
                       Runner runner);
  // Records that the variables were restored again after the init operation.
  void NoteSecondRestore();

  const internal::v1::TfHiddenState& state() const { return state_; }
  // Whether runs are logged. Their replay needs the model's initial variables.
  bool logs() const { return log_.has_value(); }
  // The log, or null if a checkpoint does not need it.
  const internal::v1::TfRunLog* LogToSave() const;
  ReplayCost cost() const { return cost_; }

 private:
  void GiveUpLog();

  internal::v1::TfHiddenState state_;
  std::optional<internal::v1::TfRunLog> log_;
  ReplayCost cost_;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_RUN_HISTORY_H_
