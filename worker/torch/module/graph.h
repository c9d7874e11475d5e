#ifndef FARSHORE_WORKER_TORCH_MODULE_GRAPH_H_
#define FARSHORE_WORKER_TORCH_MODULE_GRAPH_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "worker/torch/module/operation.h"

namespace farshore::pytorch {

// A fixed list of calls. The first run makes them one by one, and later runs
// replay a CUDA graph of them, if that pays.
//
// A CUDA graph has fixed addresses. An input that has stayed at one address is
// used there. One that has moved is copied to a staging area of the graph's
// own, and back if it is written. The outputs are always copied, so that the
// next run does not overwrite them.
class Graph final : public Callable {
 public:
  Graph(Context& context, GraphSpec spec);

  const std::vector<Access>& accesses() const override { return accesses_; }
  void Call(std::span<const Input> inputs, const Variables& variables,
            Results& results, Report* report) override;

 private:
  using Storages = std::vector<c10::Storage>;

  struct Replay {
    std::function<void()> launch;
    // One for each input, and null for those that stay.
    Storages staged;
    Storages outputs;
  };

  void Prepare();
  Storages Run(const Storages& inputs);
  Storages Interpret(const Storages& inputs);
  // Returns whether any input has moved for the first time.
  bool NoteMoves(const Storages& inputs);
  bool OverlapsStaged(const Storages& inputs) const;
  bool IsWorthCapturing() const;
  void Capture(const Storages& inputs);
  Storages RunReplay(const Storages& inputs) const;

  Context& context_;
  const GraphSpec spec_;
  std::optional<Error> error_;
  std::vector<std::unique_ptr<Operation>> operations_;
  std::vector<Access> accesses_;
  // By buffer number, of which 0 is unused.
  std::vector<uint64_t> sizes_;
  // For each step, the buffers that it is the last to use.
  std::vector<std::vector<uint32_t>> frees_;
  // The most that its own buffers take at a time.
  uint64_t peak_bytes_ = 0;

  bool capturable_ = true;
  // The settings of the latest run that was checked for whether it can be
  // captured. That run also makes libraries choose and load their kernels.
  std::optional<uint64_t> checked_settings_;
  // Null for an input that has moved.
  std::vector<const void*> addresses_;
  std::optional<Replay> replay_;
};

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_GRAPH_H_
