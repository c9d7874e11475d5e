#ifndef FARSHORE_WORKER_EXECUTOR_INTERPRETER_H_
#define FARSHORE_WORKER_EXECUTOR_INTERPRETER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "worker/executor/bound_textures.h"
#include "worker/executor/completions.h"
#include "worker/executor/found_graphs.h"
#include "worker/executor/lowered_runner.h"
#include "worker/executor/object_snapshot.h"
#include "worker/executor/objects.h"
#include "worker/executor/recorded_graph.h"
#include "worker/torch/torch_runner.h"

namespace farshore {

// Queues a command's operations on the device.
class Interpreter {
 public:
  Interpreter(Device& device, Timeline& timeline, SharedMemory& shared)
      : device_(device),
        timeline_(timeline),
        shared_(shared),
        objects_(device, timeline) {}

  // `device_index` is the device's place among those of its API.
  absl::Status LoadTorch(const std::string& module, int device_index);

  // Stops at the first operation that fails, and puts its error in the reply.
  // Inline reads go to the front of `readback`, which is advanced past them. It
  // must be pinned, and hold at least kMaxResultBytes.
  PendingReply Run(const internal::v1::Command& command,
                   std::span<char>& readback);

  uint64_t memory_used() const { return objects_.memory_used(); }
  uint64_t replayed_launches() const { return found_.replayed_launches(); }
  // Whether the latest command has launched a kernel that calls printf.
  bool may_have_printed() const { return may_have_printed_; }

 private:
  void NoteLaunch(const Program& program);
  absl::Status AwaitIfBlocking();
  // Stops at the first operation that fails, and leaves `index` at it.
  absl::Status RunOps(const internal::v1::Command& command, int& index,
                      PendingReply& pending, std::span<char>& readback);
  FoundGraphs::Window TryReplay(FoundGraphs::Ops ops);
  absl::Status RunOp(const v1::Op& op, PendingReply::Result& result,
                     std::span<char>& readback);
  absl::Status RunLowered(const internal::v1::LoweredStep& step,
                          PendingReply::Result& result,
                          std::span<char>& readback);
  absl::Status RunLaunch(const v1::Op& op, PendingReply::Result& result);
  absl::Status ReadInline(uint64_t buffer, uint64_t offset,
                          std::optional<uint64_t> size,
                          PendingReply::Result& result,
                          std::span<char>& readback);
  absl::Status Restore(const internal::v1::Objects& described);
  absl::Status Describe();
  absl::Status RunStep(const internal::v1::Command& command);
  std::unique_ptr<v1::OpResult> ResultOfLoad(
      const internal::v1::LoadProgram& load) const;
  absl::Status CopyStaged(const internal::v1::StagedCopy& copy, bool to_device);
  absl::Status RunGraph(const v1::GraphRun& run, PendingReply::Result& result);
  absl::Status RunOneByOne(std::span<const Work> steps);
  // `op` says whether to time `work`, and whether to flush the cache first.
  template <typename TimedOp>
  absl::Status RunTimed(const TimedOp& op, PendingReply::Result& result,
                        absl::FunctionRef<absl::Status()> work);
  absl::Status FlushCache();

  Device& device_;
  Timeline& timeline_;
  SharedMemory& shared_;
  Objects objects_;
  Graphs graphs_;
  FoundGraphs found_{device_, timeline_, objects_};
  LoweredRunner lowered_{device_, timeline_, objects_, graphs_};
  BoundTextures textures_{device_, timeline_, objects_};
  absl::flat_hash_map<uint32_t, std::unique_ptr<Timer>> timers_;
  // Null unless the session was opened with PyTorch.
  std::unique_ptr<TorchRunner> torch_;
  // The latest command's generation.
  uint64_t generation_ = 0;
  bool may_have_printed_ = false;
  // Set by a Describe or a restore, and dropped at the next operation.
  std::optional<ObjectSnapshot> snapshot_;
  std::unique_ptr<Buffer> cache_filler_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_INTERPRETER_H_
