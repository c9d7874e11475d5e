#include "worker/executor/executor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/status/status_macros.h"
#include "common/threads/polling.h"
#include "protocol/errors.h"
#include "worker/device/backends.h"
#include "worker/executor/channel.h"
#include "worker/executor/command_reader.h"
#include "worker/executor/completions.h"
#include "worker/executor/interpreter.h"

namespace farshore {
namespace {

// How long a session is quiet before its pooled memory goes back to the system.
constexpr absl::Duration kReclaimAfter = absl::Seconds(1);
// A client that runs ahead of the device would otherwise pile up thousands of
// freed graphs, which no budget counts.
constexpr size_t kMaxRetiredUnsized = 128;

class Executor {
 public:
  Executor(Device& device, SharedMemory& shared, MessageRing& commands,
           MessageRing& replies)
      : device_(device),
        shared_(shared),
        commands_(commands, shared.polling),
        timeline_(device),
        completions_(device, replies),
        interpreter_(device, timeline_, shared) {}

  absl::Status Prepare(const ExecutorOptions& options) {
    if (!options.torch_module.empty()) {
      ABSL_RETURN_IF_ERROR(
          interpreter_.LoadTorch(options.torch_module, options.device_index));
    }
    ABSL_RETURN_IF_ERROR(
        device_.Pin({shared_.slots[0].data(), sizeof shared_.slots}));
    ABSL_RETURN_IF_ERROR(device_.Pin(readback_area_));
    // The first use of a queue or a pool is slow; spare the session that.
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer,
                          device_.Allocate({.size = 4}));
    const Range range{.buffer = buffer.get(), .size = 4};
    ABSL_RETURN_IF_ERROR(device_.Run(Fill{.to = range}));
    ABSL_RETURN_IF_ERROR(device_.Read(range, readback_area_.data()));
    timeline_.Retire(std::move(buffer));
    return timeline_.Reclaim();
  }

  void Serve() {
    for (;;) {
      AwaitCommand();
      completions_.HandOff();
      const internal::v1::Command* command = commands_.Next();
      if (!command) return;
      completions_.Add(Run(*command));
    }
  }

 private:
  void AwaitCommand() {
    for (PollWindow window(shared_.polling); window.Continue();) {
      if (completions_.Poll()) window = PollWindow(shared_.polling);
      if (commands_.Readable()) return;
    }
    completions_.HandOff();
    while (!commands_.SleepUntilReadable(kReclaimAfter)) {
      if (!completions_.idle()) continue;
      // If the device has faulted, the next command reports the fault.
      timeline_.Reclaim().IgnoreError();
      commands_.SleepUntilReadable(absl::InfiniteDuration());
    }
  }

  PendingReply Run(const internal::v1::Command& command) {
    shared_.launches.Begin(commands_run_++);
    PendingReply pending{.fence_value = timeline_.last_fence_value()};
    if (command.generation() != failed_generation_) {
      if (readback_.size() < kMaxResultBytes ||
          timeline_.retired_unsized() > kMaxRetiredUnsized) {
        completions_.AwaitIdle();
      }
      const auto lock = completions_.LockDevice();
      if (completions_.idle()) readback_ = readback_area_;
      timeline_.Collect();
      pending = interpreter_.Run(command, readback_);
      pending.fence_value = timeline_.SignalFence();
      if (interpreter_.may_have_printed()) AwaitOutput(pending);
      if (pending.reply.has_error()) failed_generation_ = command.generation();
    }
    pending.reply.set_memory_used(interpreter_.memory_used());
    pending.reply.set_replayed_launches(interpreter_.replayed_launches());
    return pending;
  }

  // The driver has one buffer for all that kernels print, so the next command
  // has to wait, or its output would mix with this one's.
  void AwaitOutput(PendingReply& pending) {
    // This sleeps, where the driver would spin. The reply reports any fault.
    device_.Wait(pending.fence_value).IgnoreError();
    PrintedText output = device_.TakeOutput();
    pending.reply.set_output(std::move(output.text));
    pending.reply.set_output_size(output.size);
  }

  // The pages are not resident until they are pinned or used.
  static std::span<char> NewReadbackArea() {
    constexpr size_t kBytes = 2 * kMaxMessageBytes;
    void* area = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ABSL_PCHECK(area != MAP_FAILED);
    return {static_cast<char*>(area), kBytes};
  }

  Device& device_;
  SharedMemory& shared_;
  CommandReader commands_;
  Timeline timeline_;
  Completions completions_;
  Interpreter interpreter_;
  // The host memory for inline reads, and the part that no pending reply uses.
  const std::span<char> readback_area_ = NewReadbackArea();
  std::span<char> readback_ = readback_area_;
  std::optional<uint64_t> failed_generation_;
  uint64_t commands_run_ = 0;
};

}  // namespace

void ServeWorker(const ExecutorOptions& options) {
  const absl::StatusOr<Mapping> mapping =
      Mapping::Create(kSharedMemoryFd, PROT_READ | PROT_WRITE);
  ABSL_CHECK_OK(mapping);
  ABSL_CHECK_EQ(mapping->bytes().size(), sizeof(SharedMemory))
      << "the worker is of another release";
  auto& shared = *reinterpret_cast<SharedMemory*>(mapping->bytes().data());
  MessageRing commands(shared.commands, shared.polling,
                       UniqueFd(kCommandBellFd));
  MessageRing replies(shared.replies, shared.polling, UniqueFd(kReplyBellFd));

  const absl::StatusOr<std::unique_ptr<Device>> device =
      DriverOf(options.api).open(options.device_index);
  std::optional<Executor> executor;
  const absl::Status ready =
      device.ok() ? executor.emplace(**device, shared, commands, replies)
                        .Prepare(options)
                  : device.status();
  internal::v1::Reply greeting;
  if (!ready.ok()) *greeting.mutable_error() = Refusal(ready);
  if (replies.Write(greeting) && ready.ok() && executor) executor->Serve();
  _exit(ready.ok() ? 0 : 1);
}

}  // namespace farshore
