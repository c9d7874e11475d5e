#ifndef FARSHORE_WORKER_TENSORFLOW_SAVED_MODEL_H_
#define FARSHORE_WORKER_TENSORFLOW_SAVED_MODEL_H_

#include <optional>
#include <string>

#include "worker/tensorflow/model_files.h"
#include "worker/tensorflow/process_client.h"
#include "worker/tensorflow/run_history.h"

namespace farshore::model {

// One model in a session's TensorFlow process. Calls block, and take operations
// that have passed their checks. Not thread-safe.
class SavedModel {
 public:
  // `process` must outlive the model.
  SavedModel(ProcessClient& process, uint32_t number)
      : process_(process), number_(number) {}

  // Call either Load or Restore, once.
  absl::Status Load(const v1::ModelLoad& op, ContentReader read,
                    StopCheck stopped);
  absl::Status Restore(const v1::ModelLoad& saved,
                       const internal::v1::TfHiddenState& hidden,
                       const Contents& contents, StopCheck stopped);

  // `limit` bounds what replaying its history may cost.
  absl::StatusOr<Values> Run(const v1::ModelRun& op, Values inputs,
                             ReplayCost limit, StopCheck stopped);
  absl::Status SaveFiles(const Contents& contents, v1::ModelLoad& saved,
                         StopCheck stopped);

  const v1::ModelInfo& info() const { return inspection_.info(); }
  const RunHistory& history() const { return history_; }
  // How the model's process died, or empty if it has not.
  const std::string& lost() const { return lost_; }
  void MarkLost(const std::string& death) {
    if (lost_.empty()) lost_ = death;
  }

 private:
  absl::Status LoadFromFolder(const v1::ModelLoad& op, StopCheck stopped);
  // Sets the variables to those among `saved`'s files.
  absl::Status RestoreVariables(const v1::ModelLoad& saved, ContentReader read,
                                StopCheck stopped);

  ProcessClient& process_;
  const uint32_t number_;
  internal::v1::Inspection inspection_;
  // The original saved_model.pb, which is unlinked after loading.
  UniqueFd graph_;
  // Holds the assets, and the initial variables if `history_` logs runs.
  std::optional<TemporaryDirectory> folder_;
  RunHistory history_{inspection_};
  std::string lost_;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_SAVED_MODEL_H_
