#include "worker/executor/interpreter.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "protocol/op_fields.h"
#include "worker/executor/program_inspection.h"

namespace farshore {
namespace {

// Twice the largest L2 cache of today's GPUs.
constexpr uint64_t kCacheFillerBytes = 256 * kMiB;

}  // namespace

absl::Status Interpreter::LoadTorch(const std::string& module,
                                    int device_index) {
  ABSL_ASSIGN_OR_RETURN(torch_, TorchRunner::Load(module, device_index, device_,
                                                  timeline_, objects_));
  return absl::OkStatus();
}

PendingReply Interpreter::Run(const internal::v1::Command& command,
                              std::span<char>& readback) {
  if (command.generation() != generation_) {
    generation_ = command.generation();
    lowered_.Abandon();
  }
  may_have_printed_ = false;
  PendingReply pending;
  auto index = static_cast<int>(command.first_op());
  absl::Status status = RunStep(command);
  if (torch_ && command.ops().empty()) torch_->NoteDeviceWork();
  if (const auto& load = command.load_program();
      status.ok() && load.has_result()) {
    pending.results.push_back({.op = index, .known = ResultOfLoad(load)});
  }
  if (!command.ops().empty()) {
    snapshot_.reset();
    status = RunOps(command, index, pending, readback);
  }
  if (ReasonOf(status) == v1::ERROR_REASON_DEVICE_FAULT) {
    // The operation that met a fault is seldom the one that caused it.
    *pending.reply.mutable_error() = Refusal(status);
  } else if (!status.ok()) {
    *pending.reply.mutable_error() = StoppedAt(index, status);
  }
  return pending;
}

absl::Status Interpreter::RunOps(const internal::v1::Command& command,
                                 int& index, PendingReply& pending,
                                 std::span<char>& readback) {
  auto step = command.lowered().begin();
  for (FoundGraphs::Ops rest(command.ops().data(), command.ops_size());
       !rest.empty();) {
    const FoundGraphs::Window window = TryReplay(rest);
    const FoundGraphs::Ops ops = rest.first(window.size);
    rest = rest.subspan(window.size);
    if (window.replayed) {
      if (torch_) torch_->NoteDeviceWork();
      index += static_cast<int>(ops.size());
      continue;
    }
    for (const v1::Op* op : ops) {
      PendingReply::Result result{.op = index};
      const absl::Status status =
          step != command.lowered().end() && std::cmp_equal(step->op(), index)
              ? RunLowered(*step++, result, readback)
              : RunOp(*op, result, readback);
      if (torch_ && !op->has_torch_call() && !op->has_buffer_free()) {
        torch_->NoteDeviceWork();
      }
      ABSL_RETURN_IF_ERROR(status);
      ABSL_RETURN_IF_ERROR(AwaitIfBlocking());
      if (result.timer || result.known || op->has_copy_out() ||
          op->has_timer_stop()) {
        pending.results.push_back(std::move(result));
      }
      ++index;
    }
  }
  return absl::OkStatus();
}

FoundGraphs::Window Interpreter::TryReplay(FoundGraphs::Ops ops) {
  if (!objects_.limits().find_graphs() || objects_.limits().blocking()) {
    return {.size = ops.size()};
  }
  return found_.TryReplay(ops,
                          [&](const Program& program) { NoteLaunch(program); });
}

void Interpreter::NoteLaunch(const Program& program) {
  shared_.launches.Add(program.signature().name());
  may_have_printed_ |= program.prints();
}

absl::Status Interpreter::AwaitIfBlocking() {
  if (!objects_.limits().blocking()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(device_.Wait(timeline_.SignalFence()));
  shared_.launches.Clear();
  return absl::OkStatus();
}

absl::Status Interpreter::RunStep(const internal::v1::Command& command) {
  switch (command.step_case()) {
    case internal::v1::Command::kConfigure:
      objects_.SetLimits(command.configure());
      objects_.ResetPeak();
      return torch_ ? torch_->Configure({}) : absl::OkStatus();
    case internal::v1::Command::kLoadProgram:
      if (command.load_program().program() == 0) {
        return InContext(command.load_program().label(),
                         objects_.LoadKernel(command.load_program()));
      }
      return objects_.Load(command.load_program().program(),
                           command.load_program().compiled());
    case internal::v1::Command::kCopyIn:
      return CopyStaged(command.copy_in(), /*to_device=*/true);
    case internal::v1::Command::kCopyOut:
      return CopyStaged(command.copy_out(), /*to_device=*/false);
    case internal::v1::Command::kRestore:
      return Restore(command.restore());
    case internal::v1::Command::kDescribe:
      return Describe();
    case internal::v1::Command::STEP_NOT_SET:
      break;
  }
  return absl::OkStatus();
}

absl::Status Interpreter::Restore(const internal::v1::Objects& described) {
  if (described.has_torch() && !torch_) {
    return Failure(
        v1::ERROR_REASON_INVALID_REQUEST,
        "the checkpoint is of a session with PyTorch; resume it with "
        "farshore.torch, or with device.pytorch");
  }
  ABSL_RETURN_IF_ERROR(
      Rebuild(described, device_, timeline_, objects_, graphs_));
  if (torch_) ABSL_RETURN_IF_ERROR(torch_->Restore(described.torch()));
  return Describe();
}

absl::Status Interpreter::Describe() {
  internal::v1::Objects described;
  if (torch_) {
    ABSL_ASSIGN_OR_RETURN(*described.mutable_torch(), torch_->Save());
  }
  ABSL_ASSIGN_OR_RETURN(
      snapshot_, ObjectSnapshot::Of(objects_, graphs_, std::move(described)));
  return absl::OkStatus();
}

std::unique_ptr<v1::OpResult> Interpreter::ResultOfLoad(
    const internal::v1::LoadProgram& load) const {
  auto result = std::make_unique<v1::OpResult>(load.result());
  if (const v1::KernelSignature& signature =
          objects_.programs().at(load.program())->signature();
      load.describe() && signature.ByteSizeLong() <= kMaxSignatureBytes) {
    *result->mutable_signature() = signature;
  }
  return result;
}

absl::Status Interpreter::CopyStaged(const internal::v1::StagedCopy& copy,
                                     bool to_device) {
  char* slot = shared_.slots[copy.slot()].data();
  const auto transfer = [&](const Range& range, uint64_t at) {
    return to_device ? device_.Write(range, slot + at)
                     : device_.Read(range, slot + at);
  };
  if (copy.space() == internal::v1::SPACE_UNSPECIFIED || !snapshot_) {
    const absl::StatusOr<Range> range =
        objects_.ToRange(copy.buffer(), copy.offset(), copy.size());
    // A poisoned buffer ignores writes.
    if (!range.ok()) return to_device ? absl::OkStatus() : range.status();
    return transfer(*range, 0);
  }
  if (!to_device && copy.space() == internal::v1::SPACE_OBJECTS) {
    snapshot_->objects().copy(slot, copy.size(), copy.offset());
    return absl::OkStatus();
  }
  return snapshot_->ForMemory(copy.offset(), copy.size(), transfer);
}

absl::Status Interpreter::RunOp(const v1::Op& op, PendingReply::Result& result,
                                std::span<char>& readback) {
  switch (op.kind_case()) {
    case v1::Op::KIND_NOT_SET:
      break;
    case v1::Op::kProgramExec: {
      const absl::Status status = RunLaunch(op, result);
      return status.ok() || !torch_ || !op.program_exec().poison_on_error()
                 ? status
                 : torch_->PoisonArguments(op.program_exec(), status);
    }
    case v1::Op::kProgramInspect: {
      result.known = std::make_unique<v1::OpResult>();
      ABSL_ASSIGN_OR_RETURN(*result.known->mutable_kernel(),
                            InspectProgram(objects_, op.program_inspect()));
      break;
    }
    case v1::Op::kBufferAddress: {
      ABSL_ASSIGN_OR_RETURN(const uint64_t address,
                            objects_.Expose(op.buffer_address().buffer()));
      result.known = std::make_unique<v1::OpResult>();
      result.known->set_data(&address, sizeof address);
      break;
    }
    case v1::Op::kBufferFill:
    case v1::Op::kBufferCopy: {
      ABSL_ASSIGN_OR_RETURN(const Work work, objects_.ToWork(op));
      return device_.Run(work);
    }
    case v1::Op::kCopyIn: {
      const std::string_view data = InlineBytes(op.copy_in().content());
      const absl::StatusOr<Range> to = objects_.ToRange(
          op.copy_in().buffer(), op.copy_in().offset(), data.size());
      // A poisoned buffer ignores writes.
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
      return to.ok() ? device_.Write(*to, data.data()) : absl::OkStatus();
    }
    case v1::Op::kCopyOut:
      return ReadInline(op.copy_out().buffer(), op.copy_out().offset(),
                        SizeIn(op.copy_out()), result, readback);
    case v1::Op::kTimerStart: {
      ABSL_ASSIGN_OR_RETURN(timers_[op.timer_start().timer()],
                            device_.StartTimer());
      break;
    }
    case v1::Op::kTimerStop:
      // A restored session lacks the timer.
      if (auto timer = timers_.extract(op.timer_stop().timer())) {
        result.timer = std::move(timer.mapped());
        return result.timer->Stop();
      }
      break;
    case v1::Op::kBufferAlloc:
      return objects_.Allocate(op.buffer_alloc());
    case v1::Op::kBufferView:
      return objects_.AddView(
          op.buffer_view().buffer(), op.buffer_view().parent(),
          op.buffer_view().offset(), SizeIn(op.buffer_view()));
    case v1::Op::kBufferFree:
      objects_.FreeBuffer(op.buffer_free().buffer());
      textures_.Keep(0);
      break;
    case v1::Op::kProgramFree:
      if (const auto it = objects_.programs().find(op.program_free().program());
          it != objects_.programs().end()) {
        found_.Forget(*it->second);
      }
      objects_.FreeProgram(op.program_free().program());
      break;
    case v1::Op::kGraphRecord: {
      ABSL_ASSIGN_OR_RETURN(graphs_[op.graph_record().graph()],
                            RecordedGraph::Record(device_, timeline_, objects_,
                                                  op.graph_record()));
      break;
    }
    case v1::Op::kGraphRun:
      return RunGraph(op.graph_run(), result);
    case v1::Op::kGraphFree:
      graphs_.erase(op.graph_free().graph());
      break;
    case v1::Op::kTorchDefine:
      torch_->Define(op.torch_define());
      break;
    case v1::Op::kTorchCall:
      shared_.launches.Add(torch_->NameOf(op.torch_call()));
      return torch_->Call(op.torch_call(), result.known);
    case v1::Op::kTorchResize:
      return torch_->Resize(op.torch_resize());
    case v1::Op::kTorchSettings:
      return torch_->Configure(op.torch_settings());
    case v1::Op::kTorchGenerator:
      return torch_->UseGenerator(op.torch_generator(), result.known);
    case v1::Op::kTorchEvent:
      return torch_->UseEvent(op.torch_event(), result.known);
    case v1::Op::kTorchQuery:
      return torch_->Query(op.torch_query(), result.known);
    case v1::Op::kProgramAlloc:
    case v1::Op::kBufferExport:
    case v1::Op::kBufferImport:
    case v1::Op::kModelLoad:
    case v1::Op::kModelFree:
    case v1::Op::kTensorCreate:
    case v1::Op::kTensorView:
    case v1::Op::kTensorBuffer:
    case v1::Op::kTensorOp:
    case v1::Op::kTensorRead:
    case v1::Op::kTensorRetain:
    case v1::Op::kTensorRelease:
    case v1::Op::kTensorList:
    case v1::Op::kMemoryRead:
    case v1::Op::kReduce:
    case v1::Op::kModelDescribe:
    case v1::Op::kModelRun:
      return absl::InternalError("the operation is not the executor's to run");
  }
  return absl::OkStatus();
}

absl::Status Interpreter::RunLowered(const internal::v1::LoweredStep& step,
                                     PendingReply::Result& result,
                                     std::span<char>& readback) {
  if (!step.launches().empty()) shared_.launches.Add("a tensor operation");
  return lowered_.Run(step, [&] {
    if (!step.has_result()) return absl::OkStatus();
    result.known = std::make_unique<v1::OpResult>(step.result());
    if (result.known->has_memory()) {
      v1::MemoryUse& memory = *result.known->mutable_memory();
      memory.set_tensor_bytes(objects_.TensorBytes());
      memory.set_bytes(objects_.memory_used());
      memory.set_peak_bytes(objects_.peak_memory());
    }
    if (step.reset_peak()) objects_.ResetPeak();
    if (!step.has_read()) return absl::OkStatus();
    return ReadInline(step.read().key(), 0, step.read().size(), result,
                      readback);
  });
}

absl::Status Interpreter::RunLaunch(const v1::Op& op,
                                    PendingReply::Result& result) {
  const v1::ProgramExec& exec = op.program_exec();
  ABSL_ASSIGN_OR_RETURN(Work launch, objects_.ToWork(op));
  const bool textured = std::ranges::any_of(exec.args(), &v1::Arg::has_texture);
  if (textured) {
    ABSL_RETURN_IF_ERROR(textures_.Load(exec, std::get<Launch>(launch)));
  }
  NoteLaunch(*std::get<Launch>(launch).program);
  ABSL_RETURN_IF_ERROR(
      RunTimed(exec, result, [&] { return device_.Run(launch); }));
  return textured ? textures_.Store() : absl::OkStatus();
}

absl::Status Interpreter::ReadInline(uint64_t buffer, uint64_t offset,
                                     std::optional<uint64_t> size,
                                     PendingReply::Result& result,
                                     std::span<char>& readback) {
  ABSL_ASSIGN_OR_RETURN(const Range from,
                        objects_.ToRange(buffer, offset, size));
  const std::span<char> to = readback.first(from.size);
  readback = readback.subspan((from.size + 15) / 16 * 16);
  result.data = AsText(to);
  return device_.Read(from, to.data());
}

absl::Status Interpreter::RunGraph(const v1::GraphRun& run,
                                   PendingReply::Result& result) {
  RecordedGraph& graph = *graphs_.at(run.graph());
  if (objects_.limits().blocking()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Work> steps, graph.StepsOf(run));
    return RunTimed(run, result, [&] { return RunOneByOne(steps); });
  }
  ABSL_RETURN_IF_ERROR(graph.Prepare(run));
  for (const Program* program : graph.programs()) NoteLaunch(*program);
  return RunTimed(run, result, [&] { return graph.Run(); });
}

absl::Status Interpreter::RunOneByOne(std::span<const Work> steps) {
  for (const Work& step : steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) {
      NoteLaunch(*launch->program);
    }
    ABSL_RETURN_IF_ERROR(device_.Run(step));
    ABSL_RETURN_IF_ERROR(AwaitIfBlocking());
  }
  return absl::OkStatus();
}

template <typename TimedOp>
absl::Status Interpreter::RunTimed(const TimedOp& op,
                                   PendingReply::Result& result,
                                   absl::FunctionRef<absl::Status()> work) {
  if (op.flush_cache()) ABSL_RETURN_IF_ERROR(FlushCache());
  if (!op.timed()) return work();
  ABSL_ASSIGN_OR_RETURN(result.timer, device_.StartTimer());
  if (absl::Status status = work(); !status.ok()) {
    // Destroy the timer only once the device has started it.
    ABSL_RETURN_IF_ERROR(timeline_.Reclaim());
    result.timer.reset();
    return status;
  }
  return result.timer->Stop();
}

absl::Status Interpreter::FlushCache() {
  if (!cache_filler_) {
    ABSL_ASSIGN_OR_RETURN(cache_filler_,
                          device_.Allocate({.size = kCacheFillerBytes,
                                            .purpose = Purpose::kInternal}));
  }
  return device_.Run(
      Fill{.to = {.buffer = cache_filler_.get(), .size = kCacheFillerBytes},
           .pattern_size = 4});
}

}  // namespace farshore
