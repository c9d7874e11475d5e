#ifndef FARSHORE_WORKER_MODEL_HOST_H_
#define FARSHORE_WORKER_MODEL_HOST_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "farshore/internal/v1/stored.pb.h"
#include "storage/contents.h"
#include "worker/model/eager_history.h"
#include "worker/model/eager_op.h"
#include "worker/model/library.h"
#include "worker/model/run_history.h"
#include "worker/model/tensorflow_process.h"
#include "worker/tensor/tensor.h"

namespace farshore::model {

// A tensor on its way to or from TensorFlow.
struct Value {
  tensor::Tensor tensor;
  std::string bytes;
  // Null for a resource that a checkpoint left behind.
  std::shared_ptr<const Resource> resource;
};

// Users know a model's files by their own paths, and not by `folder`'s.
absl::Status WithoutFolder(const absl::Status& status,
                           const std::filesystem::path& folder);

// Checks what follows from the request alone.
absl::Status CheckLoad(const v1::ModelLoad& op);

// One session's models, and the TensorFlow process that has them, which starts
// when it is first needed and again after a crash. Every call blocks, and takes
// operations that have passed their checks. Not thread-safe.
class Host {
 public:
  using Reader = absl::FunctionRef<absl::Status(const v1::Content&, ByteSink)>;
  using Values = std::vector<Value>;

  // `finder` must outlive it. The process may take `memory` bytes.
  Host(LibraryFinder& finder, uint64_t memory)
      : finder_(finder), memory_(memory) {}

  absl::Status Load(const v1::ModelLoad& op, Reader read, StopCheck stopped);
  void Free(uint32_t number, StopCheck stopped);
  const v1::ModelInfo& Describe(uint32_t number) const {
    return models_.at(number).inspection.info();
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
  struct Model {
    internal::v1::Inspection inspection;
    // saved_model.pb as it came, which no longer has a name.
    UniqueFd graph;
    // Has its assets, and its first variables if `history` logs.
    std::optional<TemporaryDirectory> folder;
    RunHistory history{inspection};
    // If its process has died, how.
    std::string lost;
  };

  // The only one that a confined process can write to. It is made on first use.
  absl::StatusOr<std::filesystem::path> OwnFolder();
  absl::Status LoadFrom(TemporaryDirectory folder, const v1::ModelLoad& op,
                        StopCheck stopped);
  absl::Status SaveFiles(uint32_t number, const Contents& contents,
                         v1::ModelLoad& saved, StopCheck stopped);
  absl::Status RestoreModel(const v1::ModelLoad& saved,
                            const internal::v1::TfHiddenState& hidden,
                            const Contents& contents, StopCheck stopped);
  // Sets a model's variables to those among `saved`'s files.
  absl::Status RestoreVariables(const v1::ModelLoad& saved, Reader read,
                                StopCheck stopped);
  // What one model's history may cost, beside the others'.
  ReplayCost ReplayLimitFor(uint32_t number) const;
  // If the process has died, marks its models and lets it go.
  void NoticeDeath();
  absl::StatusOr<Message> Call(Request request, Message arguments,
                               StopCheck stopped);
  // These two check nothing, and go into no history.
  absl::StatusOr<std::vector<HostTensor>> SendRun(uint32_t number,
                                                  internal::v1::TfRun run,
                                                  StopCheck stopped);
  absl::StatusOr<std::vector<HostTensor>> SendCall(internal::v1::TfCall call,
                                                   StopCheck stopped);
  absl::StatusOr<internal::v1::TfValue> ToWire(Value value) const;
  absl::StatusOr<Values> FromWire(std::vector<HostTensor> tensors) const;

  LibraryFinder& finder_;
  const uint64_t memory_;
  std::optional<TemporaryDirectory> folder_;
  std::unique_ptr<TensorFlowProcess> process_;
  std::map<uint32_t, Model> models_;
  EagerHistory eager_;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_MODEL_HOST_H_
