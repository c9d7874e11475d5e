#include "client/cpp/op_queue.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/blobs.h"
#include "common/batch.h"
#include "common/errors.h"
#include "common/text.h"
#include "farshore/v1/device_service.grpc.pb.h"

namespace farshore::client {

namespace {

// After a wait the device is idle, so the first batch is short, to start it
// early. Later ones double, until a batch's own cost is small beside its work.
constexpr int kFirstBatchOps = 16;
constexpr int kFullBatchOps = 256;
constexpr uint64_t kBatchBytes = kMiB;
constexpr uint64_t kMaxOpBytes = kMaxMessageBytes - kKiB;
constexpr absl::Duration kCallTimeout = absl::Seconds(30);

struct Lifetime {
  ObjectKind kind;
  uint32_t number;
  bool begins;
};

std::optional<Lifetime> LifetimeIn(const v1::Op& op) {
  switch (op.kind_case()) {
    case v1::Op::kBufferAlloc:
      return Lifetime{ObjectKind::kBuffer, op.buffer_alloc().buffer(), true};
    case v1::Op::kBufferView:
      return Lifetime{ObjectKind::kBuffer, op.buffer_view().buffer(), true};
    case v1::Op::kBufferFree:
      return Lifetime{ObjectKind::kBuffer, op.buffer_free().buffer(), false};
    case v1::Op::kProgramAlloc:
      return Lifetime{ObjectKind::kProgram, op.program_alloc().program(), true};
    case v1::Op::kProgramFree:
      return Lifetime{ObjectKind::kProgram, op.program_free().program(), false};
    case v1::Op::kGraphRecord:
      return Lifetime{ObjectKind::kGraph, op.graph_record().graph(), true};
    case v1::Op::kGraphFree:
      return Lifetime{ObjectKind::kGraph, op.graph_free().graph(), false};
    case v1::Op::kTensorCreate:
      return Lifetime{ObjectKind::kTensor, op.tensor_create().tensor(), true};
    case v1::Op::kTensorView:
      return Lifetime{ObjectKind::kTensor, op.tensor_view().tensor(), true};
    case v1::Op::kTensorBuffer:
      return Lifetime{ObjectKind::kBuffer, op.tensor_buffer().buffer(), true};
    case v1::Op::kTensorRelease:
      return Lifetime{ObjectKind::kTensor, op.tensor_release().tensor(), false};
    case v1::Op::kTimerStart:
      return Lifetime{ObjectKind::kTimer, op.timer_start().timer(), true};
    case v1::Op::kTimerStop:
      return Lifetime{ObjectKind::kTimer, op.timer_stop().timer(), false};
    case v1::Op::kModelLoad:
      return Lifetime{ObjectKind::kModel, op.model_load().model(), true};
    case v1::Op::kModelFree:
      return Lifetime{ObjectKind::kModel, op.model_free().model(), false};
    default:
      return std::nullopt;
  }
}

v1::Op FreeOp(ObjectKind kind, uint32_t number) {
  v1::Op op;
  switch (kind) {
    case ObjectKind::kBuffer:
      op.mutable_buffer_free()->set_buffer(number);
      break;
    case ObjectKind::kProgram:
      op.mutable_program_free()->set_program(number);
      break;
    case ObjectKind::kGraph:
      op.mutable_graph_free()->set_graph(number);
      break;
    case ObjectKind::kTensor:
      op.mutable_tensor_release()->set_tensor(number);
      break;
    case ObjectKind::kTimer:
      op.mutable_timer_stop()->set_timer(number);
      break;
    case ObjectKind::kModel:
      op.mutable_model_free()->set_model(number);
      break;
  }
  return op;
}

std::pair<ObjectKind, uint32_t> ObjectNamedBy(const v1::NamedObject& named) {
  switch (named.number_case()) {
    case v1::NamedObject::kProgram:
      return {ObjectKind::kProgram, named.program()};
    case v1::NamedObject::kGraph:
      return {ObjectKind::kGraph, named.graph()};
    case v1::NamedObject::kTensor:
      return {ObjectKind::kTensor, named.tensor()};
    case v1::NamedObject::kModel:
      return {ObjectKind::kModel, named.model()};
    default:
      return {ObjectKind::kBuffer, named.buffer()};
  }
}

// The server refuses a batch whole, for a fault in any operation. Returns how
// many came before that one, and so did not run although they could.
uint32_t ValidOpsBefore(const v1::BatchError& error) {
  return error.session_alive() && error.completed_ops() == 0 ? error.op() : 0;
}

}  // namespace

OpQueue::OpQueue(std::shared_ptr<Connections> connections,
                 const v1::OpenSessionResponse& session)
    : route_(std::move(connections), session),
      pipe_(std::make_unique<BatchPipe>(
          route_,
          [this](const v1::SubmitRequest& batch, v1::SubmitResponse& reply) {
            OnReply(batch, reply);
          })) {
  NumbersOf(ObjectKind::kBuffer).highest =
      session.checkpoint().highest_buffer();
  NumbersOf(ObjectKind::kProgram).highest =
      session.checkpoint().highest_program();
  NumbersOf(ObjectKind::kGraph).highest = session.checkpoint().highest_graph();
  NumbersOf(ObjectKind::kTensor).highest =
      session.checkpoint().highest_tensor();
  NumbersOf(ObjectKind::kTimer).highest = session.checkpoint().highest_timer();
  NumbersOf(ObjectKind::kModel).highest = session.checkpoint().highest_model();
  for (const auto& [name, named] : session.checkpoint().objects()) {
    const auto [kind, number] = ObjectNamedBy(named);
    ++NumbersOf(kind).names[number];
  }
  lease_.Start(std::max(FromProto(session.lease()), kMinLease) / 4,
               [this] { RenewLease(); });
}

uint32_t OpQueue::NewNumber(ObjectKind kind) {
  Numbers& numbers = NumbersOf(kind);
  if (numbers.spare.empty()) return ++numbers.highest;
  const uint32_t number = numbers.spare.back();
  numbers.spare.pop_back();
  return number;
}

void OpQueue::Release(ObjectKind kind, uint32_t number) {
  Numbers& numbers = NumbersOf(kind);
  if (const auto named = numbers.names.find(number);
      named != numbers.names.end()) {
    if (--named->second > 0) return;
    numbers.names.erase(named);
  }
  // Behind an error, Drop has to see the free in its turn.
  if (!error_.ok() || numbers.unborn.erase(number) == 0) {
    Add(FreeOp(kind, number));
  }
  numbers.spare.push_back(number);
}

void OpQueue::Add(v1::Op op) {
  if (!pipe_) return;
  const uint64_t bytes = op.ByteSizeLong();
  if (batch_bytes_ + bytes > kBatchBytes) Flush();
  if (bytes > kMaxOpBytes) {
    Fail(Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "an operation of ",
                 FormatBytes(bytes), " does not fit in a message of ",
                 FormatBytes(kMaxMessageBytes)));
  }
  batch_bytes_ += bytes;
  ForEachBlob(op, [this](const v1::Content&) { names_blobs_ = true; });
  // Only what is in one batch can be fused.
  const int full = op.has_tensor_op() || op.has_tensor_release()
                       ? kFullBatchOps
                       : std::max(batch_ops_, kFirstBatchOps);
  *batch_.add_ops() = std::move(op);
  if (batch_.ops_size() < full) return;
  batch_ops_ = std::min(2 * batch_.ops_size(), kFullBatchOps);
  Flush();
}

bool OpQueue::SendAlone(const v1::Op& op, int times, bool exclusive,
                        absl::Duration extra_time) {
  // Each has a tag and a length in front of it.
  constexpr uint64_t kFramingBytes = 5;
  if (times > kMaxOpsPerBatch ||
      times * (op.ByteSizeLong() + kFramingBytes) > kMaxOpBytes) {
    Fail(Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, times, " operations of ",
                 FormatBytes(op.ByteSizeLong()), " do not fit in one batch"));
    return false;
  }
  Flush();
  if (!undone_.empty()) Drain();
  const bool sent = error_.ok();
  for (int i = 0; i < times; ++i) *batch_.add_ops() = op;
  batch_.set_exclusive(exclusive);
  extra_time_ = extra_time;
  Flush();
  return sent;
}

void OpQueue::Fail(const absl::Status& error) {
  // What was queued before still runs, and its errors come first.
  Flush();
  Drain();
  error_.Update(error);
}

void OpQueue::AwaitBlobs() {
  if (!names_blobs_) return;
  Flush();
  Drain();
  names_blobs_ = false;
}

void OpQueue::Drain(absl::FunctionRef<absl::Status()> meanwhile) {
  while (pipe_) {
    Break(pipe_->Drain(meanwhile));
    if (undone_.empty() || !pipe_) break;
    Redo();
  }
}

void OpQueue::Redo() {
  // A manifest comes first, and then its chunks; a small store may evict one to
  // take another.
  constexpr int kMaxRedos = 8;
  std::vector<v1::SubmitRequest> batches = std::exchange(undone_, {});
  const v1::BatchError error = std::exchange(stopped_by_, {});
  const std::vector<std::string> missing(error.missing().begin(),
                                         error.missing().end());
  if (error.reason() != v1::ERROR_REASON_MISSING_BLOBS ||
      ++redos_ > kMaxRedos ||
      !Blobs(route_.connections()).UploadAgain(missing).ok()) {
    FailAt(error, std::move(batches));
    redos_ = 0;
    return;
  }
  acknowledged_ = answered_;
  for (v1::SubmitRequest& batch : batches) {
    batch.set_acknowledged(acknowledged_);
    if (pipe_) Break(pipe_->Send(std::move(batch)));
  }
}

void OpQueue::FailAt(const v1::BatchError& error,
                     std::vector<v1::SubmitRequest> batches) {
  auto& ops = *batches.front().mutable_ops();
  const auto refused =
      ops.begin() + std::min<uint32_t>(ValidOpsBefore(error), ops.size());
  if (refused != ops.begin()) {
    v1::SubmitRequest valid = batches.front();
    valid.mutable_ops()->Assign(ops.begin(), refused);
    ops.erase(ops.begin(), refused);
    valid.set_acknowledged(acknowledged_ = answered_);
    Break(pipe_->Send(std::move(valid)));
    // An error among these comes first.
    Drain();
  }
  error_.Update(ToStatus(error));
  for (const v1::SubmitRequest& batch : batches) {
    for (const v1::Op& op : batch.ops()) Drop(op);
  }
}

void OpQueue::Flush(bool even_if_empty) {
  v1::SubmitRequest batch = std::exchange(batch_, {});
  const absl::Duration timeout =
      route_.options().timeout + std::exchange(extra_time_, {});
  batch_bytes_ = 0;
  if (!pipe_ || (batch.ops().empty() && !even_if_empty)) return;
  // The batches that are under way come first.
  if (!error_.ok() || !undone_.empty()) Drain();
  if (!pipe_) return;
  if (!error_.ok()) {
    for (const v1::Op& op : batch.ops()) Drop(op);
    return;
  }
  batch.set_acknowledged(acknowledged_);
  if (timeout != kDefaultTimeout) {
    *batch.mutable_timeout() = ToProto(std::min(timeout, kMaxDuration));
  }
  Break(pipe_->Send(std::move(batch)));
}

absl::StatusOr<v1::OpResult> OpQueue::Sync(
    absl::FunctionRef<absl::Status()> meanwhile) {
  ABSL_ASSIGN_OR_RETURN(Results results, SyncResults(meanwhile));
  if (results.empty()) return v1::OpResult();
  return std::move(*results.rbegin());
}

absl::StatusOr<OpQueue::Results> OpQueue::SyncResults(
    absl::FunctionRef<absl::Status()> meanwhile) {
  Flush();
  batch_ops_ = 0;
  Drain(meanwhile);
  names_blobs_ = false;
  if (!pipe_) return error_;
  if (error_.ok()) return std::exchange(results_, {});

  results_.Clear();
  absl::Status error = std::exchange(error_, absl::OkStatus());
  acknowledged_ = answered_;
  for (v1::Op& op : std::exchange(dropped_frees_, {})) Add(std::move(op));
  return error;
}

void OpQueue::OnReply(const v1::SubmitRequest& batch,
                      v1::SubmitResponse& reply) {
  answered_ = reply.sequence();
  if (!reply.has_error()) {
    redos_ = 0;
    if (error_.ok()) acknowledged_ = answered_;
    if (!reply.results().empty()) results_.Swap(reply.mutable_results());
    return;
  }
  const v1::BatchError& error = reply.error();
  const bool needs_redo =
      error_.ok() && (error.reason() == v1::ERROR_REASON_MISSING_BLOBS ||
                      ValidOpsBefore(error) > 0);
  if (needs_redo ||
      (!undone_.empty() && error.reason() == v1::ERROR_REASON_SKIPPED)) {
    if (needs_redo) stopped_by_ = error;
    auto& ops = *undone_.emplace_back(batch).mutable_ops();
    ops.erase(
        ops.begin(),
        ops.begin() + std::min<uint32_t>(error.completed_ops(), ops.size()));
    return;
  }
  // Only the session's end can come behind those.
  undone_.clear();
  error_.Update(ToStatus(error));
  for (auto i = static_cast<int>(reply.error().completed_ops());
       i < batch.ops_size(); ++i) {
    Drop(batch.ops(i));
  }
}

void OpQueue::Drop(const v1::Op& op) {
  for (const uint32_t output : op.tensor_op().outputs()) {
    NumbersOf(ObjectKind::kTensor).unborn.insert(output);
  }
  for (const v1::NamedTensor& output : op.model_run().outputs()) {
    NumbersOf(ObjectKind::kTensor).unborn.insert(output.tensor());
  }
  const std::optional<Lifetime> lifetime = LifetimeIn(op);
  if (!lifetime) return;
  absl::flat_hash_set<uint32_t>& unborn = NumbersOf(lifetime->kind).unborn;
  if (lifetime->begins) {
    unborn.insert(lifetime->number);
  } else if (unborn.erase(lifetime->number) == 0) {
    dropped_frees_.push_back(op);
  }
}

void OpQueue::Break(const absl::Status& why) {
  if (why.ok()) return;
  error_.Update(why);
  pipe_.reset();
}

void OpQueue::RenewLease() {
  v1::GetSessionRequest request;
  request.set_session_id(route_.session_id());
  v1::GetSessionResponse response;
  grpc::ClientContext context;
  SetTimeout(context, absl::Seconds(5));
  const Endpoint& endpoint = route_.Choose(context);
  const absl::Status status =
      FromGrpc(v1::DeviceService::Stub(endpoint.control())
                   .GetSession(&context, request, &response));
  if (status.ok() && !route_.IsDirect(endpoint)) route_.SeekWorker();
  // The next tick is the retry; this only steers it.
  if (Backoff none(absl::ZeroDuration());
      !status.ok() && route_.ShouldRetry(endpoint, status, none)) {
    lease_.Poke();
  }
}

absl::Status OpQueue::Close() {
  if (std::exchange(closed_, true)) return absl::OkStatus();
  lease_.Stop();
  error_ = absl::OkStatus();
  Break(Failure(v1::ERROR_REASON_SESSION_ENDED,
                "the session has ended: it was closed"));

  v1::CloseSessionRequest request;
  request.set_session_id(route_.session_id());
  const auto close = [&](const Endpoint& endpoint,
                         grpc::ClientContext& context) {
    SetTimeout(context, kCallTimeout);
    v1::CloseSessionResponse response;
    return FromGrpc(v1::DeviceService::Stub(endpoint.control())
                        .CloseSession(&context, request, &response));
  };
  // Through the scheduler, which can then give the device to the next open at
  // once.
  grpc::ClientContext relayed;
  absl::Status status = close(route_.scheduler(), relayed);
  if (!absl::IsUnavailable(status)) return status;
  grpc::ClientContext direct;
  const Endpoint& endpoint = route_.Choose(direct);
  return route_.IsDirect(endpoint) ? close(endpoint, direct) : status;
}

}  // namespace farshore::client
