#ifndef FARSHORE_WORKER_TENSORFLOW_HOST_H_
#define FARSHORE_WORKER_TENSORFLOW_HOST_H_

#include <map>

#include "farshore/internal/v1/stored.pb.h"
#include "worker/tensorflow/eager_history.h"
#include "worker/tensorflow/eager_op.h"
#include "worker/tensorflow/saved_model.h"

namespace farshore::model {

// One session's models and eager operations. Calls block, and take operations
// that have passed their checks. Not thread-safe.
class Host {
 public:
  // `finder` must outlive the host. `memory` is the process's limit in bytes.
  Host(LibraryFinder& finder, uint64_t memory) : process_(finder, memory) {}

  absl::Status Load(const v1::ModelLoad& op, ContentReader read,
                    StopCheck stopped);
  void Free(uint32_t number, StopCheck stopped);
  const v1::ModelInfo& Describe(uint32_t number) const {
    return models_.at(number).info();
  }
  absl::StatusOr<Values> Run(const v1::ModelRun& op, Values inputs,
                             StopCheck stopped);
  absl::StatusOr<Values> Execute(const v1::TensorOp& op, const TfAttrs& attrs,
                                 Values inputs, StopCheck stopped);

  absl::Status Save(const Contents& contents,
                    internal::v1::Checkpoint& checkpoint, StopCheck stopped);
  absl::Status Restore(const Contents& contents,
                       const internal::v1::Checkpoint& checkpoint,
                       StopCheck stopped);

  // Frees everything.
  void Clear();

 private:
  // If the process has died, marks its models as lost.
  void NoticeDeath();

  ProcessClient process_;
  std::map<uint32_t, SavedModel> models_;
  EagerHistory eager_;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_HOST_H_
