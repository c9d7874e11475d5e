#include "worker/session/batch_feeder.h"

#include <algorithm>
#include <utility>

#include "absl/functional/bind_front.h"
#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/op_fields.h"
#include "storage/blobs/retrying_store.h"

namespace farshore {
namespace {

// The executor starts on a long batch's first operations while the rest follow.
constexpr int kOpsPerCommand = 1024;

// Does the worker's share of one operation.
class OpFeeder {
 public:
  // `lost_blob` gets the digest of a blob that turns out to be damaged.
  OpFeeder(const BatchFeeder& batch, int index, std::string& lost_blob)
      : batch_(batch), index_(index), lost_blob_(lost_blob) {}

  absl::Status Feed(const v1::Op& op) {
    switch (op.kind_case()) {
      case v1::Op::kProgramAlloc:
        return LoadProgram(op.program_alloc());
      case v1::Op::kCopyIn:
        return CopyIn(op.copy_in());
      case v1::Op::kCopyOut:
        return CopyOut(op.copy_out());
      case v1::Op::kBufferExport:
        return Export(op.buffer_export());
      case v1::Op::kModelLoad:
        return InContext(ContextOfCall(op), LoadModel(op.model_load()));
      case v1::Op::kModelFree:
        ABSL_RETURN_IF_ERROR(AwaitEarlierOps());
        batch_.models.Free(op.model_free().model(),
                           [&] { return batch_.sink.stopped(); });
        return absl::OkStatus();
      case v1::Op::kBufferImport:
        return Import(op.buffer_import());
      case v1::Op::kBufferAddress:
        return ExposeAddress(op);
      case v1::Op::KIND_NOT_SET:
      case v1::Op::kBufferAlloc:
      case v1::Op::kBufferFree:
      case v1::Op::kBufferView:
      case v1::Op::kBufferFill:
      case v1::Op::kBufferCopy:
      case v1::Op::kProgramFree:
      case v1::Op::kProgramExec:
      case v1::Op::kProgramInspect:
      case v1::Op::kGraphRecord:
      case v1::Op::kGraphRun:
      case v1::Op::kGraphFree:
      case v1::Op::kTimerStart:
      case v1::Op::kTimerStop:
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
      case v1::Op::kTorchDefine:
      case v1::Op::kTorchCall:
      case v1::Op::kTorchResize:
      case v1::Op::kTorchSettings:
      case v1::Op::kTorchGenerator:
      case v1::Op::kTorchEvent:
      case v1::Op::kTorchQuery:
        break;
    }
    return absl::InternalError("the operation is not the worker's to run");
  }

  absl::StatusOr<HostAnswer> CallHost(const v1::Op& op,
                                      const HostCall& call) const {
    ABSL_RETURN_IF_ERROR(AwaitEarlierOps());
    model::Values inputs;
    for (const auto& held : call.inputs) {
      ABSL_ASSIGN_OR_RETURN(inputs.emplace_back(), ReadValue(*held));
    }
    model::Host& host = batch_.models;
    const auto stopped = [&] { return batch_.sink.stopped(); };
    HostAnswer answer;
    if (op.has_model_describe()) {
      *answer.result.mutable_model() =
          host.Describe(op.model_describe().model());
      return answer;
    }
    ABSL_ASSIGN_OR_RETURN(
        answer.outputs,
        op.has_model_run()
            ? host.Run(op.model_run(), std::move(inputs), stopped)
            : host.Execute(op.tensor_op(), call.attrs, std::move(inputs),
                           stopped));
    return answer;
  }

  // The next three functions follow a provisional step. They write or read its
  // memory, and then commit the step.
  absl::Status WriteOutputs(const internal::v1::LoweredStep& step,
                            model::Values outputs) const {
    for (int i = 0; model::Value& value : outputs) {
      const StagedRange range(batch_.sink, index_, step.allocations(i++).key(),
                              0, value.bytes.size());
      ABSL_RETURN_IF_ERROR(range.Write(0, absl::Cord(std::move(value.bytes))));
    }
    return Settle({});
  }

  absl::Status WriteTensor(const v1::Content& content, uint64_t key) {
    const StagedRange range(batch_.sink, index_, key, 0,
                            batch_.contents.SizeOf(content));
    ABSL_RETURN_IF_ERROR(Load(range, content));
    return Settle({});
  }

  absl::StatusOr<int64_t> ReadCount(uint64_t key) const {
    int64_t count = 0;
    ABSL_RETURN_IF_ERROR(StagedRange(batch_.sink, index_, key, 0, sizeof count)
                             .ReadAll([&](const absl::Cord& bytes) {
                               CopyCord(bytes, reinterpret_cast<char*>(&count));
                               return absl::OkStatus();
                             }));
    internal::v1::LoweredStep step;
    step.add_frees(key);
    ABSL_RETURN_IF_ERROR(Settle(std::move(step)));
    return count;
  }

 private:
  absl::Status Settle(internal::v1::LoweredStep step) const {
    internal::v1::Command command;
    command.set_first_op(index_);
    command.add_ops();
    step.set_op(index_);
    *command.add_lowered() = std::move(step);
    return batch_.sink.Send(std::move(command), nullptr);
  }

  template <typename CopyOp>
  StagedRange RangeOf(const CopyOp& op) const {
    return {batch_.sink, index_, op.buffer(), op.offset(),
            batch_.verdict.sizes.at(index_)};
  }

  absl::Status RunBulk(uint64_t id, BulkCopies::Direction direction,
                       const StagedRange& range) const {
    return batch_.bulk.Run(id, direction, range,
                           [&] { return batch_.sink.stopped(); });
  }

  absl::Status Load(const StagedRange& range, const v1::Content& content) {
    return batch_.contents.Load(
        content, absl::bind_front(&StagedRange::Write, &range), lost_blob_);
  }

  // Writes what `source` passes to its sink, which must be the whole range.
  static absl::Status WriteFrom(
      const StagedRange& range,
      absl::FunctionRef<absl::Status(ByteSink)> source) {
    uint64_t offset = 0;
    ABSL_RETURN_IF_ERROR(source([&](const absl::Cord& piece) {
      return range.Write(std::exchange(offset, offset + piece.size()), piece);
    }));
    return offset == range.size() ? absl::OkStatus()
                                  : absl::DataLossError("the data ended early");
  }

  // Waits for the earlier operations, so that a batch that has already failed
  // has no effect outside its session.
  absl::Status AwaitEarlierOps() const { return batch_.sink.Run({}); }

  Contents Store() const { return {batch_.resources.origin, batch_.tenant}; }

  void AddTicket(std::string ticket) const {
    v1::OpResult result;
    result.set_op(index_);
    result.set_ticket(std::move(ticket));
    batch_.add_result(std::move(result));
  }

  absl::StatusOr<std::string> ReadSource(const v1::Content& content) {
    std::string bytes;
    ABSL_RETURN_IF_ERROR(batch_.contents.Read(
        content,
        [&](const absl::Cord& piece) {
          absl::AppendCordToString(piece, &bytes);
          return absl::OkStatus();
        },
        lost_blob_));
    return bytes;
  }

  absl::StatusOr<model::Value> ReadValue(const HeldTensor& held) const {
    model::Value value{held.tensor, {}, held.resource};
    value.bytes.reserve(held.region.size);
    ABSL_RETURN_IF_ERROR(
        StagedRange(batch_.sink, index_, held.tensor.key, 0, held.region.size)
            .ReadAll([&](const absl::Cord& piece) {
              absl::AppendCordToString(piece, &value.bytes);
              return absl::OkStatus();
            }));
    // A kernel may have overwritten the strings' lengths.
    if (held.tensor.dtype == v1::DTYPE_STRING) {
      ABSL_RETURN_IF_ERROR(
          tensor::CheckStrings(value.bytes, held.tensor.elements()));
    }
    return value;
  }

  absl::Status LoadModel(const v1::ModelLoad& op) {
    ABSL_RETURN_IF_ERROR(AwaitEarlierOps());
    return batch_.models.Load(
        op,
        [&](const v1::Content& file, ByteSink sink) {
          return batch_.contents.Read(file, sink, lost_blob_);
        },
        [&] { return batch_.sink.stopped(); });
  }

  absl::Status LoadProgram(const v1::ProgramAlloc& op) {
    internal::v1::CompileRequest request;
    request.set_language(op.language());
    request.set_entry(op.entry());
    ABSL_ASSIGN_OR_RETURN(*request.mutable_source(), ReadSource(op.content()));
    // Protobuf maps are unordered, and the cache key must be deterministic.
    for (const auto& [name, value] : op.defines()) {
      request.add_options(absl::StrCat("-D", name, "=", value));
    }
    std::sort(request.mutable_options()->begin(),
              request.mutable_options()->end());
    request.mutable_options()->MergeFrom(op.options());
    for (const auto& [name, content] : op.headers()) {
      internal::v1::Header& header = *request.add_headers();
      header.set_name(name);
      ABSL_ASSIGN_OR_RETURN(*header.mutable_text(), ReadSource(content));
    }
    std::sort(request.mutable_headers()->begin(),
              request.mutable_headers()->end(),
              [](const auto& a, const auto& b) { return a.name() < b.name(); });

    internal::v1::Command command;
    command.set_first_op(index_);
    internal::v1::LoadProgram& load = *command.mutable_load_program();
    load.set_program(op.program());
    load.set_describe(op.describe());
    ABSL_ASSIGN_OR_RETURN(*load.mutable_compiled(),
                          batch_.resources.programs.Get(
                              batch_.tenant, batch_.device, std::move(request),
                              [&] { return batch_.sink.stopped(); }));
    v1::OpResult& result = *load.mutable_result();
    result.set_stateful(op.report_state() && MayKeepState(load.compiled()));
    if (!op.report_state() && !op.describe()) load.clear_result();

    const std::string address = UnkeptAddress(load.compiled(), batch_.device);
    if (address.empty()) return batch_.sink.Send(std::move(command), nullptr);
    return RunAndPin(
        std::move(command), v1::ERROR_REASON_COMPILE_FAILED,
        absl::StrCat("kernel ",
                     Quoted(op.entry().empty() ? "main" : op.entry()),
                     " may store ", address));
  }

  absl::Status ExposeAddress(const v1::Op& op) const {
    internal::v1::Command command;
    command.set_first_op(index_);
    *command.add_ops() = op;
    if (tensor::HasFeature(batch_.device, "fixed_addresses")) {
      return batch_.sink.Send(std::move(command), nullptr);
    }
    return RunAndPin(std::move(command), v1::ERROR_REASON_INVALID_REQUEST,
                     "its client asked for a buffer's address, on a device "
                     "whose buffers get new ones");
  }

  // For a command after which the session cannot move. A recoverable session
  // gets `refusal` instead.
  absl::Status RunAndPin(internal::v1::Command command, v1::ErrorReason refusal,
                         std::string reason) const {
    if (batch_.recoverable) {
      return Failure(refusal, reason,
                     ", which a recovery cannot keep; open the session without "
                     "`recoverable`");
    }
    ABSL_RETURN_IF_ERROR(batch_.sink.Run(std::move(command)));
    batch_.pin(std::move(reason));
    return absl::OkStatus();
  }

  absl::Status CopyIn(const v1::CopyIn& op) {
    if (op.bulk() != 0) {
      return RunBulk(op.bulk(), BulkCopies::Direction::kIn, RangeOf(op));
    }
    return Load(RangeOf(op), op.content());
  }

  absl::Status CopyOut(const v1::CopyOut& op) const {
    if (op.bulk() != 0) {
      return RunBulk(op.bulk(), BulkCopies::Direction::kOut, RangeOf(op));
    }
    ABSL_RETURN_IF_ERROR(AwaitEarlierOps());
    v1::OpResult result;
    result.set_op(index_);
    ABSL_ASSIGN_OR_RETURN(*result.mutable_content(),
                          RangeOf(op).Store(Store()));
    batch_.add_result(std::move(result));
    return absl::OkStatus();
  }

  absl::Status Export(const v1::BufferExport& op) const {
    ABSL_RETURN_IF_ERROR(AwaitEarlierOps());
    const StagedRange range = RangeOf(op);
    if (batch_.recoverable) {
      ABSL_ASSIGN_OR_RETURN(const v1::Content content, range.Store(Store()));
      AddTicket(StoredTicket(content));
      return absl::OkStatus();
    }
    std::string ticket = Ticket{batch_.session_id, range.size()}.Issue();
    ABSL_RETURN_IF_ERROR(batch_.resources.exports.Add(
        batch_.tenant, ticket,
        [&](ByteSink sink) { return range.ReadAll(sink); }));
    AddTicket(std::move(ticket));
    return absl::OkStatus();
  }

  absl::Status Import(const v1::BufferImport& op) const {
    // A batch that has already failed must not consume the ticket.
    ABSL_RETURN_IF_ERROR(AwaitEarlierOps());
    const WorkerResources& resources = batch_.resources;
    const StagedRange range = RangeOf(op);
    absl::Status written;
    ABSL_RETURN_IF_ERROR(RetryWhileUnavailable(resources.closing, [&] {
      ExportSource& source = resources.exports.Has(op.ticket())
                                 ? static_cast<ExportSource&>(resources.exports)
                                 : resources.peers;
      written = WriteFrom(range, [&](ByteSink sink) {
        return source.Pull(batch_.tenant, op.ticket(), batch_.recoverable,
                           sink);
      });
      return batch_.sink.stopped() ? absl::OkStatus() : written;
    }));
    if (!written.ok() || !batch_.recoverable) return written;
    // The scheduler logs this ticket instead of the consumed one, for a replay.
    ABSL_ASSIGN_OR_RETURN(const v1::Content content, range.Store(Store()));
    AddTicket(StoredTicket(content));
    return absl::OkStatus();
  }

  const BatchFeeder& batch_;
  const int index_;
  std::string& lost_blob_;
};

// Feeds a batch part by part. A part ends where the check paused for a run-time
// result, and the check then resumes.
class PartFeeder {
 public:
  PartFeeder(const BatchFeeder& batch, v1::SubmitRequest& request)
      : batch_(batch), request_(request) {}

  std::optional<v1::BatchError> Run() {
    absl::Status status = FeedParts();
    if (status.ok()) return batch_.verdict.stop;
    if (ReasonOf(status) == v1::ERROR_REASON_UNSPECIFIED) {
      status = WithReason(status, v1::ERROR_REASON_TRANSFER_FAILED);
    }
    v1::BatchError error = StoppedAt(next_, status);
    if (!lost_blob_.empty()) error.add_missing(lost_blob_);
    return error;
  }

 private:
  absl::Status FeedParts() {
    for (Verdict& verdict = batch_.verdict;;) {
      Loader().Prefetch();
      for (next_ = verdict.first; next_ < verdict.end; ++next_) {
        ABSL_RETURN_IF_ERROR(FeedOp(*request_.mutable_ops(next_)));
      }
      const std::optional<uint64_t> key = verdict.lowered.count_key;
      if (key) ABSL_RETURN_IF_ERROR(AddLowered());
      ABSL_RETURN_IF_ERROR(Flush());
      RuntimeResult runtime;
      if (key) {
        ABSL_ASSIGN_OR_RETURN(runtime.count, CurrentOp().ReadCount(*key));
      } else if (verdict.host_call) {
        const v1::Op& op = request_.ops(next_);
        absl::StatusOr<HostAnswer> answer =
            CurrentOp().CallHost(op, *verdict.host_call);
        ABSL_RETURN_IF_ERROR(InContext(ContextOfCall(op), answer.status()));
        runtime.answer = &answer_.emplace(*std::move(answer));
      } else {
        return absl::OkStatus();
      }
      if (!batch_.check_rest(runtime)) return absl::CancelledError();
    }
  }

  absl::Status FeedOp(v1::Op& op) {
    if (command_.ops_size() >= kOpsPerCommand) ABSL_RETURN_IF_ERROR(Flush());
    switch (Describe(op).place) {
      case OpDescription::Place::kExecutor:
        AddOp() = std::move(op);
        return absl::OkStatus();
      case OpDescription::Place::kWorker:
        ABSL_RETURN_IF_ERROR(Flush());
        return CurrentOp().Feed(op);
      case OpDescription::Place::kLowering:
        break;
    }
    ABSL_RETURN_IF_ERROR(AddLowered());
    if (answer_) {
      const internal::v1::LoweredStep step = *command_.lowered().rbegin();
      ABSL_RETURN_IF_ERROR(Flush());
      return CurrentOp().WriteOutputs(step,
                                      std::exchange(answer_, {})->outputs);
    }
    const v1::Content& content = op.tensor_create().content();
    if (!IsBlob(content)) return absl::OkStatus();
    const uint64_t key = command_.lowered().rbegin()->allocations(0).key();
    ABSL_RETURN_IF_ERROR(Flush());
    return CurrentOp().WriteTensor(content, key);
  }

  // An operation that was fused into an earlier one has no step.
  absl::Status AddLowered() {
    auto& steps = batch_.verdict.lowered.steps;
    if (!steps.empty() && std::cmp_equal(steps.front().op(), next_)) {
      if (!Loader().HasAllOf(steps.front())) {
        ABSL_RETURN_IF_ERROR(Flush());
        ABSL_RETURN_IF_ERROR(Loader().Load(steps.front()));
      }
      *command_.add_lowered() = std::move(steps.front());
      steps.pop_front();
    }
    AddOp();
    return absl::OkStatus();
  }

  v1::Op& AddOp() {
    if (command_.ops().empty()) command_.set_first_op(next_);
    return *command_.add_ops();
  }

  absl::Status Flush() {
    if (command_.ops().empty()) return absl::OkStatus();
    return batch_.sink.Send(std::exchange(command_, {}), nullptr);
  }

  OpFeeder CurrentOp() { return {batch_, next_, lost_blob_}; }
  KernelLoader Loader() const {
    return {batch_.resources.programs,      batch_.device,  batch_.tenant,
            batch_.verdict.lowered.kernels, batch_.kernels, batch_.sink};
  }

  const BatchFeeder& batch_;
  v1::SubmitRequest& request_;
  int next_ = 0;
  // Operations that have yet to be sent.
  internal::v1::Command command_;
  // TensorFlow's answer, which the next operation writes to its outputs.
  std::optional<HostAnswer> answer_;
  std::string lost_blob_;
};

}  // namespace

std::optional<v1::BatchError> BatchFeeder::Feed(
    v1::SubmitRequest& batch) const {
  return PartFeeder(*this, batch).Run();
}

}  // namespace farshore
