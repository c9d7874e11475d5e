#include "client/cpp/op_queue.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/blobs.h"
#include "common/status.h"
#include "common/text.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/errors.h"
#include "protocol/op_table.h"

namespace farshore::client {

namespace {

// After a wait the device is idle, so the first batch is short, to start it
// early. Later ones double, until a batch's own cost is small beside its work.
constexpr int kFirstBatchOps = 16;
constexpr int kFullBatchOps = 256;
constexpr uint64_t kBatchBytes = kMiB;
constexpr uint64_t kMaxOpBytes = kMaxMessageBytes - kKiB;
constexpr absl::Duration kCallTimeout = absl::Seconds(30);

void Print(const Options& options, std::string_view text) {
  if (options.output) return options.output(text);
  std::cout << text << std::flush;
}

ObjectId ObjectNamedBy(const v1::NamedObject& named) {
  switch (named.number_case()) {
    case v1::NamedObject::kProgram:
      return {ObjectKind::kProgram, named.program()};
    case v1::NamedObject::kGraph:
      return {ObjectKind::kGraph, named.graph()};
    case v1::NamedObject::kTensor:
      return {ObjectKind::kTensor, named.tensor()};
    case v1::NamedObject::kModel:
      return {ObjectKind::kModel, named.model()};
    case v1::NamedObject::kBuffer:
    case v1::NamedObject::NUMBER_NOT_SET:
      break;
  }
  return {ObjectKind::kBuffer, named.buffer()};
}

}  // namespace

OpQueue::OpQueue(std::shared_ptr<Connections> connections,
                 const v1::OpenSessionResponse& session)
    : route_(std::move(connections), session),
      stream_(std::make_unique<BatchStream>(
          route_,
          [this](const v1::SubmitRequest& batch, v1::SubmitResponse& reply) {
            OnReply(batch, reply);
          })) {
  const v1::Checkpoint& saved = session.checkpoint();
  // A checkpoint of release 0.2.0 lacks `highest_number`.
  numbers_.fill({std::max({saved.highest_number(), saved.highest_buffer(),
                           saved.highest_program(), saved.highest_graph(),
                           saved.highest_tensor(), saved.highest_timer(),
                           saved.highest_model()})});
  for (const auto& [name, named] : saved.objects())
    ++names_[ObjectNamedBy(named)];
  lease_.Start(std::max(FromProto(session.lease()), kMinLease) / 4,
               [this] { RenewLease(); });
}

uint32_t OpQueue::NewNumber(ObjectKind kind) {
  Numbers& numbers = numbers_[static_cast<size_t>(kind)];
  if (numbers.spare.empty()) return ++numbers.highest;
  const uint32_t number = numbers.spare.back();
  numbers.spare.pop_back();
  return number;
}

void OpQueue::Release(ObjectId object) {
  if (const auto named = names_.find(object); named != names_.end()) {
    if (--named->second > 0) return;
    names_.erase(named);
  }
  Add(FreeOp(object));
  numbers_[static_cast<size_t>(object.first)].spare.push_back(object.second);
}

void OpQueue::Add(v1::Op op) {
  if (!stream_) return;
  const uint64_t bytes = op.ByteSizeLong();
  if (batch_bytes_ + bytes > kBatchBytes) Flush();
  if (bytes > kMaxOpBytes) {
    Fail(Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "an operation of ",
                 FormatBytes(bytes), " does not fit in a message of ",
                 FormatBytes(kMaxMessageBytes)));
  }
  batch_bytes_ += bytes;
  names_blobs_ |= !Describe(op).blobs.empty();
  // Tensor operations fuse only within a batch, so they get full-size batches.
  const int full = op.has_tensor_op() || op.has_tensor_release()
                       ? kFullBatchOps
                       : std::max(batch_ops_, kFirstBatchOps);
  *batch_.add_ops() = std::move(op);
  if (batch_.ops_size() < full) return;
  batch_ops_ = std::min(2 * batch_.ops_size(), kFullBatchOps);
  Flush();
}

absl::StatusOr<bool> OpQueue::SendAlone(const v1::Op& op, int times,
                                        bool exclusive) {
  // Each serialised operation has a tag and a length in front of it.
  constexpr uint64_t kFramingBytes = 5;
  if (times > kMaxOpsPerBatch ||
      times * (op.ByteSizeLong() + kFramingBytes) > kMaxOpBytes) {
    Fail(Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, times, " operations of ",
                 FormatBytes(op.ByteSizeLong()), " do not fit in one batch"));
    return false;
  }
  const bool bulk = Describe(op).bulk != 0;
  Flush();
  // A bulk copy cannot be resent, so it waits for any earlier batch that might
  // need a resend because of a missing blob. It also waits for a kept copy.
  if (bulk && (names_blobs_ || resume_bulk_copy_)) {
    ABSL_RETURN_IF_ERROR(
        InContext("the copy was not queued", Pump(/*wait=*/true)));
  }
  const bool sent = error_.ok();
  for (int i = 0; i < times; ++i) *batch_.add_ops() = op;
  batch_.set_exclusive(exclusive);
  Flush();
  return sent;
}

void OpQueue::Fail(const absl::Status& error) {
  Flush();
  Enqueue(error);
}

void OpQueue::Flush(bool even_if_empty) {
  v1::SubmitRequest batch = std::exchange(batch_, {});
  const absl::Duration timeout = route_.options().timeout;
  batch_bytes_ = 0;
  if (batch.ops().empty() && !even_if_empty) return;
  batch.set_run_valid_prefix(true);
  batch.set_ignore_unknown_frees(true);
  if (timeout != kDefaultTimeout) {
    *batch.mutable_timeout() = ToProto(std::min(timeout, kMaxDuration));
  }
  Enqueue(std::move(batch));
}

void OpQueue::Enqueue(Unsent batch) {
  if (!stream_) return;
  unsent_.push_back(std::move(batch));
  // Only a call that waits can report an unreachable server. So once stalled,
  // other calls just queue, unless the backlog has grown long.
  if (!stalled_ || unsent_.size() > kMaxQueuedBatches)
    Pump(/*wait=*/false).IgnoreError();
}

absl::Status OpQueue::Pump(bool wait,
                           absl::FunctionRef<absl::Status()> meanwhile) {
  if (!resume_bulk_copy_) return PumpBatches(wait, meanwhile);
  ParallelTransfer transfer(/*total_bytes=*/0, /*progress=*/nullptr);
  resume_bulk_copy_(transfer);
  ABSL_RETURN_IF_ERROR(
      PumpBatches(/*wait=*/true, [&] { return transfer.Poll(); }));
  resume_bulk_copy_ = nullptr;
  return absl::OkStatus();
}

absl::Status OpQueue::PumpBatches(bool wait,
                                  absl::FunctionRef<absl::Status()> meanwhile) {
  stalled_ = true;
  while (stream_) {
    // Errors are reported in order, so an error is handled only after the
    // replies to all earlier batches.
    const bool needs_replies =
        failure_ || (unsent_.empty() ? wait : !unsent_.front().ok());
    if (needs_replies && !stream_->idle()) {
      ABSL_RETURN_IF_ERROR(UnlessFatal(stream_->Drain(meanwhile)));
    } else if (failure_) {
      ABSL_RETURN_IF_ERROR(Recover());
    } else if (unsent_.empty()) {
      break;
    } else {
      Unsent batch = std::move(unsent_.front());
      unsent_.pop_front();
      error_.Update(batch.status());
      if (error_.ok()) {
        batch->set_acknowledged(acknowledged_);
        ABSL_RETURN_IF_ERROR(UnlessFatal(stream_->Send(*std::move(batch))));
      } else if (batch.ok()) {
        Drop(*batch);
      }
    }
  }
  stalled_ = false;
  if (wait) names_blobs_ = false;
  return absl::OkStatus();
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
  ABSL_RETURN_IF_ERROR(Pump(/*wait=*/true, meanwhile));
  if (!stream_) return error_;
  if (error_.ok()) return std::exchange(results_, {});

  results_.Clear();
  absl::Status error = std::exchange(error_, absl::OkStatus());
  for (const ObjectId& object : std::exchange(dropped_frees_, {}))
    Add(FreeOp(object));
  return error;
}

void OpQueue::OnReply(const v1::SubmitRequest& batch,
                      v1::SubmitResponse& reply) {
  answered_ = reply.sequence();
  if (!reply.output().empty()) Print(route_.options(), reply.output());
  const uint32_t completed =
      std::min<uint32_t>(reply.error().completed_ops(), batch.ops_size());
  if (!reply.has_error() || completed > 0) uploads_ = 0;
  if (!reply.has_error()) {
    acknowledged_ = answered_;
    if (!reply.results().empty()) results_.Swap(reply.mutable_results());
    return;
  }
  if (!failure_) failure_ = reply.error();
  auto& ops = *unrun_.emplace_back(batch).mutable_ops();
  ops.erase(ops.begin(), ops.begin() + completed);
}

absl::Status OpQueue::Recover() {
  // One batch may need several rounds: a missing manifest is reported before
  // its chunks, and a small store may evict one blob to make room for another.
  constexpr int kMaxUploads = 8;
  absl::Status uploaded = absl::NotFoundError("");
  if (failure_->reason() == v1::ERROR_REASON_MISSING_BLOBS &&
      ++uploads_ <= kMaxUploads) {
    const std::vector<std::string> missing(failure_->missing().begin(),
                                           failure_->missing().end());
    uploaded = Blobs(route_.connections()).UploadAgain(missing);
    if (absl::IsUnavailable(uploaded)) {
      --uploads_;
      return uploaded;
    }
  }
  if (!uploaded.ok()) {
    error_.Update(ToStatus(*failure_));
    uploads_ = 0;
  }
  unsent_.insert(unsent_.begin(), std::move_iterator(unrun_.begin()),
                 std::move_iterator(unrun_.end()));
  unrun_.clear();
  failure_.reset();
  acknowledged_ = answered_;
  return absl::OkStatus();
}

void OpQueue::Drop(const v1::SubmitRequest& batch) {
  for (const v1::Op& op : batch.ops()) {
    if (const auto freed = Describe(op).frees) dropped_frees_.insert(*freed);
  }
}

absl::Status OpQueue::UnlessFatal(absl::Status status) {
  if (absl::IsUnavailable(status)) return status;
  // The scheduler's own answer for an ended session has no reason.
  if (absl::IsFailedPrecondition(status) &&
      ReasonOf(status) == v1::ERROR_REASON_UNSPECIFIED) {
    status = WithReason(std::move(status), v1::ERROR_REASON_SESSION_ENDED);
  }
  Break(status);
  return absl::OkStatus();
}

void OpQueue::Break(const absl::Status& why) {
  if (why.ok()) return;
  if (failure_) error_.Update(ToStatus(*failure_));
  error_.Update(why);
  stream_.reset();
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
  if (status.ok() && !route_.IsDirect(endpoint)) route_.RefreshWorker();
  // ShouldRetry only updates the route here. The next tick is the retry.
  if (Backoff none(route_.scheduler(), absl::ZeroDuration());
      !status.ok() && route_.ShouldRetry(endpoint, status, none)) {
    lease_.Poke();
  }
}

absl::Status OpQueue::Close() {
  if (std::exchange(closed_, true)) return absl::OkStatus();
  lease_.Stop();
  error_ = absl::OkStatus();
  failure_.reset();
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
  // Close through the scheduler, which can then give the device to the next
  // open at once.
  grpc::ClientContext relayed;
  absl::Status status = close(route_.scheduler(), relayed);
  if (!absl::IsUnavailable(status)) return status;
  grpc::ClientContext direct;
  const Endpoint& endpoint = route_.Choose(direct);
  return route_.IsDirect(endpoint) ? close(endpoint, direct) : status;
}

}  // namespace farshore::client
