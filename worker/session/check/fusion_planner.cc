#include "worker/session/check/fusion_planner.h"

#include <utility>

namespace farshore {

std::shared_ptr<HeldTensor> FusionPlanner::Add(
    tensor::Node node, std::span<const tensor::Tensor> inputs,
    const internal::v1::LoweredStep& checks) {
  // These limits bound a fused kernel's compile time and argument count.
  constexpr size_t kMostFusedOps = 64;
  constexpr size_t kMostFusedInputs = 16;
  // An operation with checks starts a new run, since a check reads from memory,
  // and a step's error is blamed on its first operation. A run with only
  // releases also ends here, since a step does its frees last.
  const bool checked = !checks.checks().empty();
  if (checked || !open_step() || runs_.back().nodes.size() >= kMostFusedOps ||
      runs_.back().leaves.size() >= kMostFusedInputs) {
    EndRun();
  }
  Run& run = OpenRun();
  if (checked) run.step->MergeFrom(checks);
  for (const tensor::Tensor& input : inputs) {
    if (const auto made = outputs_.find(input.key);
        made == outputs_.end() || made->second.run != runs_.size() - 1) {
      NoteRead(input.key);
      run.leaves.insert(input.key);
    }
  }
  auto held = HeldTensor::Owning(node.output, node.output.bytes());
  outputs_[node.output.key] = {held, runs_.size() - 1};
  run.nodes.push_back(std::move(node));
  return held;
}

void FusionPlanner::ChangeReferences(uint64_t key, bool last) {
  // Even a retain joins a run, since a run's step takes effect atomically.
  const Run& run = OpenRun();
  if (!last) return;
  if (const auto made = outputs_.find(key); made != outputs_.end()) {
    made->second.released = true;
  }
  run.step->add_frees(key);
}

void FusionPlanner::NoteRead(uint64_t key) {
  if (const auto made = outputs_.find(key); made != outputs_.end()) {
    made->second.read_elsewhere = true;
  }
}

FusionPlanner::Run& FusionPlanner::OpenRun() {
  if (!IsOpen()) runs_.push_back({&steps_.Add()});
  open_ = true;
  return runs_.back();
}

void FusionPlanner::Finish() {
  for (const auto& [key, output] : outputs_) {
    output.held->fused_away = output.released && !output.read_elsewhere;
  }
  const auto stored = [&](const tensor::Tensor& tensor) {
    return !outputs_.at(tensor.key).held->fused_away;
  };
  for (const Run& run : runs_) {
    for (const tensor::Node& node : run.nodes) {
      if (!stored(node.output)) continue;
      StepEmitter::Allocate(*run.step, node.output.key, node.output.bytes());
    }
    tensor::Step step = steps_.BuilderFor(*run.step);
    tensor::Fuse(run.nodes, stored, step);
  }
}

}  // namespace farshore
