#ifndef FARSHORE_WORKER_SESSION_CHECK_FUSION_PLANNER_H_
#define FARSHORE_WORKER_SESSION_CHECK_FUSION_PLANNER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "worker/session/check/step_emitter.h"
#include "worker/tensor/fusion.h"

namespace farshore {

// Decides which element-wise operations of a batch share a kernel. Adjacent
// ones form a run, which is one step. A tensor that the batch releases, and
// that only its own run reads, gets no memory.
class FusionPlanner {
 public:
  // `steps` must outlive it.
  explicit FusionPlanner(StepEmitter& steps) : steps_(steps) {}

  // Adds an operation, whose output must already have a key, and returns that
  // output. `checks` holds the run-time checks of its inputs' values.
  std::shared_ptr<HeldTensor> Add(tensor::Node node,
                                  std::span<const tensor::Tensor> inputs,
                                  const internal::v1::LoweredStep& checks);
  // Records a retain or a release. `last` means that it frees the tensor.
  void ChangeReferences(uint64_t key, bool last);
  // Records a read from outside the run that computes the tensor, which
  // therefore has to be stored in memory.
  void NoteRead(uint64_t key);
  // Call for an operation that is not lowered, since no run may span one.
  void EndRun() { open_ = false; }
  // The step of a run that has operations and can take more, or null.
  internal::v1::LoweredStep* open_step() {
    return IsOpen() && !runs_.back().nodes.empty() ? runs_.back().step
                                                   : nullptr;
  }

  // Emits the kernels. Call it last, when all uses of each tensor are known.
  void Finish();

 private:
  struct Run {
    internal::v1::LoweredStep* step;
    std::vector<tensor::Node> nodes;
    // The keys of the tensors that the run reads from memory.
    absl::flat_hash_set<uint64_t> leaves;
  };

  // A tensor that a run makes.
  struct Output {
    std::shared_ptr<HeldTensor> held;
    size_t run;
    bool released = false;
    bool read_elsewhere = false;
  };

  // A run is also closed once any other step has been added after it.
  bool IsOpen() { return open_ && runs_.back().step == &steps_.last(); }
  Run& OpenRun();

  StepEmitter& steps_;
  std::vector<Run> runs_;
  bool open_ = false;
  absl::flat_hash_map<uint64_t, Output> outputs_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_FUSION_PLANNER_H_
