#ifndef FARSHORE_WORKER_SESSION_CHECK_TENSOR_CHECKER_H_
#define FARSHORE_WORKER_SESSION_CHECK_TENSOR_CHECKER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "worker/session/check/fusion_planner.h"
#include "worker/session/check/work_checker.h"
#include "worker/tensor/operation.h"
#include "worker/tensorflow/host.h"

namespace farshore {

// Validates one batch's tensor operations, and updates their handles. Valid
// operations go to a FusionPlanner and a StepEmitter.
class TensorChecker {
 public:
  // `count` is the data-dependent size that the first operation waited for, if
  // any. `library` may be null if no operation asks about TensorFlow.
  TensorChecker(const v1::Device& device, HandleTable& handles,
                const model::Library* library, std::optional<int64_t> count)
      : handles_(handles),
        library_(library),
        work_(device, handles),
        count_(count),
        steps_(device, handles) {}

  // Call before checking each operation of the batch, lowered or not.
  void Begin(HandleTable::Position at, bool lowered) {
    at_ = at;
    steps_.set_op(at.op);
    if (!lowered) fusion_.EndRun();
  }

  absl::Status Check(const v1::TensorCreate& op, uint64_t content_size);
  absl::Status Check(const v1::TensorView& op);
  absl::Status Check(const v1::TensorBuffer& op);
  absl::Status Check(const v1::TensorOp& op);
  absl::Status Check(const v1::TensorRetain& op) {
    return ChangeReferences(op.tensor(), 1, /*force=*/false);
  }
  absl::Status Check(const v1::TensorRelease& op) {
    return ChangeReferences(op.tensor(), -1, op.force());
  }
  absl::Status Check(const v1::Reduce& op) {
    return Reduce(op, steps_.Add(), /*in_graph=*/false);
  }
  // Checks and lowers only the graph's reductions.
  absl::Status Check(const v1::GraphRecord& op);
  // These return an upper bound on the size of the operation's result.
  absl::StatusOr<uint64_t> Check(const v1::TensorRead& op);
  absl::StatusOr<uint64_t> Check(const v1::TensorList& op);
  absl::StatusOr<uint64_t> Check(const v1::MemoryRead& op);

  bool awaits_count() const { return steps_.awaits_count(); }

  // The next three are for TensorFlowChecker. Use looks up an input, and keeps
  // it from being fused away.
  absl::StatusOr<TensorEntry> Use(uint32_t number);
  internal::v1::LoweredStep& NewStep() { return steps_.Add(); }
  // Allocates a tensor in the latest step. The caller writes its bytes later.
  absl::StatusOr<v1::TensorInfo> Allocate(uint32_t number,
                                          const model::Value& value);

  LoweredOps Finish() && {
    fusion_.Finish();
    return std::move(steps_).Finish();
  }

 private:
  absl::Status AdoptOutputs(tensor::Call& call);
  absl::Status ChangeReferences(uint32_t number, int change, bool force);
  absl::Status Reduce(const v1::Reduce& op, internal::v1::LoweredStep& lowered,
                      bool in_graph);

  absl::StatusOr<TensorEntry> Find(uint32_t number) const;
  absl::Status Add(uint32_t number, std::shared_ptr<HeldTensor> held) {
    return handles_.Add(at_, {ObjectKind::kTensor, number},
                        TensorEntry{std::move(held)});
  }
  // Makes a tensor on the memory of `key`, which is `region`.
  absl::Status AddAlias(uint32_t number, tensor::Tensor tensor, uint64_t key,
                        uint64_t offset, const Region& region);

  HandleTable& handles_;
  const model::Library* const library_;
  const WorkChecker work_;
  std::optional<int64_t> count_;
  HandleTable::Position at_;
  StepEmitter steps_;
  FusionPlanner fusion_{steps_};
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_TENSOR_CHECKER_H_
