#ifndef FARSHORE_WORKER_SESSION_TENSOR_CHECKER_H_
#define FARSHORE_WORKER_SESSION_TENSOR_CHECKER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "farshore/v1/batch.pb.h"
#include "worker/model/host.h"
#include "worker/session/work_checker.h"
#include "worker/tensor/fusion.h"

namespace farshore {

// What a tensor's number stands for.
struct HeldTensor {
  tensor::Tensor tensor;
  Region region;
  // It has no memory. Its number outlives the batch that made it only if that
  // one stops early.
  bool fused_away = false;
  std::shared_ptr<const model::Resource> resource;

  v1::TensorInfo Describe(uint32_t number, uint64_t references) const;
};

// A key for a tensor's memory; see internal::v1::Place.
uint64_t NewTensorKey(HandleTable& handles);

// Whether the worker lowers `op`, and the executor never sees it.
bool IsLowered(const v1::Op& op);

// What a batch's operations on tensors come to.
struct LoweredOps {
  // In order. A deque, since their builders refer to them.
  std::deque<internal::v1::LoweredStep> steps;
  tensor::KernelSources kernels;
  // The last step finds a size, which the rest of the batch has to wait for,
  // and leaves it under this key.
  std::optional<uint64_t> count_key;
};

// Checks and lowers the operations of one batch that IsLowered names.
class TensorChecker {
 public:
  // `count` is for the first operation, if that asked for one before. `library`
  // may be null if no operation asks about it.
  TensorChecker(const v1::Device& device, HandleTable& handles,
                const model::Library* library, std::optional<int64_t> count);

  // Returns the most that the operation's result takes. `content_size` is that
  // of a TensorCreate's content.
  absl::StatusOr<uint64_t> Check(const v1::Op& op, HandleTable::Position at,
                                 uint64_t content_size);
  // Another kind of operation comes between.
  void Interrupt() { run_open_ = false; }
  bool awaits_count() const { return lowered_.count_key.has_value(); }

  // For an operation that needs the tensor in memory.
  absl::StatusOr<TensorEntry> Use(uint32_t number);
  // For an operation that another checker lowers.
  internal::v1::LoweredStep& NewStepAt(HandleTable::Position at);
  // Makes a tensor in that step, whose bytes have yet to be written.
  absl::StatusOr<v1::TensorInfo> Allocate(uint32_t number,
                                          const model::Value& value);

  LoweredOps Finish() &&;

 private:
  // Adjacent operations that share a step, so that they can be fused.
  struct Run {
    internal::v1::LoweredStep* step;
    std::vector<tensor::Node> nodes;
    // The tensors that it reads from memory.
    absl::flat_hash_set<uint64_t> leaves;
  };
  // Of a tensor that a run makes.
  struct Fate {
    std::shared_ptr<HeldTensor> held;
    size_t run;
    bool released = false;
    bool used_elsewhere = false;
  };

  absl::Status Create(const v1::TensorCreate& op, uint64_t content_size);
  absl::Status View(const v1::TensorView& op);
  absl::Status Expose(const v1::TensorBuffer& op);
  absl::Status Apply(const v1::TensorOp& op);
  // `checks` is what planning the node has added to the call's step.
  absl::Status ApplyElementwise(tensor::Node node, const tensor::Call& call,
                                const internal::v1::LoweredStep& checks);
  absl::Status AdoptOutputs(tensor::Call& call);
  absl::StatusOr<uint64_t> Read(const v1::TensorRead& op);
  absl::Status Count(uint32_t number, int change, bool force);
  absl::Status Reduce(const v1::Reduce& op, bool in_graph);
  absl::Status Record(const v1::GraphRecord& op);

  absl::StatusOr<TensorEntry> Find(uint32_t number) const;
  void Store(uint64_t key);
  absl::Status Add(uint32_t number, std::shared_ptr<HeldTensor> held);
  // Makes a tensor on the memory of `key`, which is `region`.
  absl::Status AddAlias(uint32_t number, tensor::Tensor tensor, uint64_t key,
                        uint64_t offset, const Region& region);

  internal::v1::LoweredStep& NewStep();
  Run& OpenRun();

  HandleTable& handles_;
  const model::Library* const library_;
  const WorkChecker work_;
  std::optional<int64_t> count_;
  HandleTable::Position at_;
  tensor::Lowering lowering_;
  LoweredOps lowered_;
  std::vector<Run> runs_;
  bool run_open_ = false;
  absl::flat_hash_map<uint64_t, Fate> fates_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_TENSOR_CHECKER_H_
