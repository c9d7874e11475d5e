#ifndef FARSHORE_WORKER_SESSION_CHECK_STEP_EMITTER_H_
#define FARSHORE_WORKER_SESSION_CHECK_STEP_EMITTER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "farshore/internal/v1/lowered.pb.h"
#include "worker/session/check/held_tensor.h"
#include "worker/tensor/step.h"

namespace farshore {

// The executor steps and kernels that a batch's tensor operations lower to.
struct LoweredOps {
  // In order. A deque, since builders keep references to its elements.
  std::deque<internal::v1::LoweredStep> steps;
  tensor::KernelSources kernels;
  // Set if the last step computes a data-dependent size, which it stores under
  // this key. The rest of the batch cannot be checked until the size is read.
  std::optional<uint64_t> count_key;
};

// Collects the steps that the executor runs for one batch's checked operations.
class StepEmitter {
 public:
  using LoweredStep = internal::v1::LoweredStep;

  // `device` and `handles` must outlive the emitter.
  StepEmitter(const v1::Device& device, HandleTable& handles)
      : lowering_{device, [&handles] { return NewTensorKey(handles); }} {}

  const v1::Device& device() const { return lowering_.device; }

  // The index of the operation that new steps belong to.
  void set_op(int op) { op_ = op; }
  LoweredStep& Add(LoweredStep step = {}) {
    step.set_op(op_);
    return lowered_.steps.emplace_back(std::move(step));
  }
  LoweredStep& last() { return lowered_.steps.back(); }
  // Emits kernels and their launches into `step`.
  tensor::Step BuilderFor(LoweredStep& step) { return {lowering_, step}; }

  static LoweredStep::Allocation& Allocate(LoweredStep& step, uint64_t key,
                                           uint64_t size) {
    LoweredStep::Allocation& allocation = *step.add_allocations();
    allocation.set_key(key);
    allocation.set_size(size);
    return allocation;
  }

  // In the last step, makes `key` name a range of the memory of `parent`.
  void Alias(uint64_t key, uint64_t parent, uint64_t offset, uint64_t size) {
    LoweredStep::Alias& alias = *last().add_aliases();
    alias.set_key(key);
    alias.mutable_place()->set_key(parent);
    alias.mutable_place()->set_offset(offset);
    alias.mutable_place()->set_size(size);
  }

  // See LoweredOps::count_key.
  void AwaitCount(uint64_t key) {
    last().set_provisional(true);
    lowered_.count_key = key;
  }
  bool awaits_count() const { return lowered_.count_key.has_value(); }

  LoweredOps Finish() && {
    lowered_.kernels = std::move(lowering_.kernels);
    return std::move(lowered_);
  }

 private:
  tensor::Lowering lowering_;
  LoweredOps lowered_;
  int op_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_STEP_EMITTER_H_
