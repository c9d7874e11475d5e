#include "services/scheduler/worker_connection.h"

#include "absl/base/call_once.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/limits.h"
#include "rpc/rpc.h"

namespace farshore {

namespace {

using WorkerStub = internal::v1::WorkerService::Stub;

class SessionConnection final : public SessionLink {
 public:
  SessionConnection(WorkerConnection& worker,
                    const internal::v1::SessionSpec& spec)
      : worker_(worker),
        id_(spec.session_id()),
        credential_(spec.credential()) {}

  ~SessionConnection() override {
    Cancel();
    if (stream_) stream_->Finish();
  }

  bool Write(const v1::SubmitRequest& batch) override {
    // The wrapper only borrows the batch.
    v1::StreamRequest request;
    request.unsafe_arena_set_allocated_batch(
        const_cast<v1::SubmitRequest*>(&batch));
    const bool written = stream().Write(request);
    request.unsafe_arena_release_batch();
    return written;
  }

  bool Read(v1::SubmitResponse& reply) override {
    v1::StreamResponse response;
    if (!stream().Read(&response)) return false;
    reply = std::move(*response.mutable_reply());
    return true;
  }

  absl::Status Upload(uint64_t bulk, uint64_t offset,
                      const absl::Cord& data) override {
    auto range = Naming<v1::UploadRequest>(bulk);
    range.set_offset(offset);
    range.set_data(data);
    const Call call(*this);
    v1::UploadResponse response;
    const auto writer =
        v1::DeviceService::Stub(call.endpoint().NextBulkChannel())
            .Upload(call.context(), &response);
    writer->WriteLast(range, {});
    return call.Outcome(writer->Finish());
  }

  absl::Status Download(uint64_t bulk, uint64_t offset,
                        std::optional<uint64_t> size, RangeSink sink) override {
    auto request = Naming<v1::DownloadRequest>(bulk);
    request.set_offset(offset);
    if (size) request.set_size(*size);
    const Call call(*this);
    const auto reader =
        v1::DeviceService::Stub(call.endpoint().NextBulkChannel())
            .Download(call.context(), request);
    absl::Status sunk;
    for (v1::DownloadResponse piece; sunk.ok() && reader->Read(&piece);) {
      sunk = sink(piece.offset(), piece.data());
    }
    if (!sunk.ok()) call.context()->TryCancel();
    sunk.Update(call.Outcome(reader->Finish()));
    return sunk;
  }

  absl::Status FinishDownload(uint64_t bulk) override {
    const Call call(*this);
    v1::FinishDownloadResponse response;
    return call.Outcome(
        v1::DeviceService::Stub(call.endpoint().control())
            .FinishDownload(call.context(),
                            Naming<v1::FinishDownloadRequest>(bulk),
                            &response));
  }

  absl::Status Close() override {
    const Call call(*this);
    v1::CloseSessionRequest request;
    request.set_session_id(id_);
    v1::CloseSessionResponse response;
    return call.Outcome(v1::DeviceService::Stub(call.endpoint().control())
                            .CloseSession(call.context(), request, &response));
  }

  void Cancel() override { calls_.Cancel(); }

 private:
  using Stream =
      grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>;

  class Call : public WorkerConnection::Call {
   public:
    explicit Call(SessionConnection& session)
        : WorkerConnection::Call(session.worker_, session.credential_),
          member_(session.calls_, *context()) {}

   private:
    const CallGroup::Member member_;
  };

  template <typename Request>
  Request Naming(uint64_t bulk) const {
    Request request;
    request.set_session_id(id_);
    request.set_bulk(bulk);
    return request;
  }

  Stream& stream() {
    absl::call_once(opened_, [this] {
      stream_ = v1::DeviceService::Stub(stream_call_.endpoint().control())
                    .Stream(stream_call_.context());
    });
    return *stream_;
  }

  WorkerConnection& worker_;
  const std::string id_;
  const std::string credential_;
  CallGroup calls_;
  const Call stream_call_{*this};
  absl::once_flag opened_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace

WorkerConnection::Call::Call(WorkerConnection& worker,
                             const std::string& credential,
                             std::unique_ptr<grpc::ClientContext> context)
    : worker_(worker),
      context_(std::move(context)),
      member_(worker_.calls_, *context_) {
  context_->AddMetadata(kCredentialKey, credential);
}

WorkerConnection::Call::Call(const Replica& replica,
                             const grpc::ServerContext& first_leg)
    : Call(static_cast<WorkerConnection&>(*replica.link),
           replica.spec.credential(),
           grpc::ClientContext::FromServerContext(first_leg)) {
  keep_alive_ = replica.link;
}

absl::Status WorkerConnection::Call::Outcome(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  if (worker_.calls_.cancelled()) {
    return absl::UnavailableError("the worker was lost");
  }
  switch (status.error_code()) {
    // The scheduler sent the right credential, so another worker or another
    // epoch has replaced the replica.
    case grpc::StatusCode::UNAUTHENTICATED:
    // A server that shuts down cancels its calls.
    case grpc::StatusCode::CANCELLED:
      return absl::UnavailableError("the call to the worker was cut off");
    default:
      return FromGrpc(status);
  }
}

absl::Status WorkerConnection::Connect() {
  if (AwaitConnected(*endpoint_.control(), absl::Now() + absl::Seconds(5))) {
    const absl::Status answer = Ping();
    if (answer.ok()) return absl::OkStatus();
    if (absl::IsUnauthenticated(answer)) {
      return AddressInUse(endpoint_.address(), "another worker");
    }
    // Unimplemented means that the server is no worker. Any other error may be
    // transient.
    if (!absl::IsUnimplemented(answer)) {
      return absl::UnavailableError(
          absl::StrCat("the scheduler's call to this worker at ",
                       endpoint_.address(), " failed: ", answer.message()));
    }
  }
  if (!tunnel_) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the scheduler cannot reach this worker at ", endpoint_.address()));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "this worker does not answer the scheduler, even over a connection that "
      "it opened itself",
      endpoint_.credentials().tls()
          ? absl::StrCat("; give it a certificate for ", kServerName,
                         " from the scheduler's ca.crt")
          : ""));
}

absl::Status WorkerConnection::Ping() {
  const Call call(*this, secret_);
  SetTimeout(*call.context(), absl::Seconds(2));
  internal::v1::PingResponse response;
  return FromGrpc(
      WorkerStub(endpoint_.control()).Ping(call.context(), {}, &response));
}

absl::Status WorkerConnection::StartSession(
    const internal::v1::StartSessionRequest& request) {
  const Call call(*this, secret_);
  internal::v1::StartSessionResponse response;
  return call.Outcome(WorkerStub(endpoint_.control())
                          .StartSession(call.context(), request, &response));
}

absl::StatusOr<internal::v1::Checkpoint> WorkerConnection::SaveSession(
    const internal::v1::SaveSessionRequest& request) {
  const Call call(*this, secret_);
  internal::v1::SaveSessionResponse response;
  ABSL_RETURN_IF_ERROR(
      call.Outcome(WorkerStub(endpoint_.control())
                       .SaveSession(call.context(), request, &response)));
  return response.checkpoint();
}

absl::Status WorkerConnection::SetSequenceState(
    const internal::v1::SetSequenceStateRequest& request) {
  const Call call(*this, secret_);
  internal::v1::SetSequenceStateResponse response;
  const auto writer = WorkerStub(endpoint_.control())
                          .SetSequenceState(call.context(), &response);
  // Send each reply separately, since one reply can fill a whole message.
  internal::v1::SetSequenceStateRequest part = request;
  part.mutable_state()->clear_replies();
  writer->Write(part);
  for (const v1::SubmitResponse& reply : request.state().replies()) {
    part.Clear();
    *part.mutable_state()->add_replies() = reply;
    writer->Write(part);
  }
  writer->WritesDone();
  return call.Outcome(writer->Finish());
}

absl::Status WorkerConnection::EndSession(
    const internal::v1::EndSessionRequest& request) {
  const Call call(*this, secret_);
  SetTimeout(*call.context(), absl::Seconds(10));
  internal::v1::EndSessionResponse response;
  return call.Outcome(WorkerStub(endpoint_.control())
                          .EndSession(call.context(), request, &response));
}

std::unique_ptr<SessionLink> WorkerConnection::Attach(
    const internal::v1::SessionSpec& spec) {
  return std::make_unique<SessionConnection>(*this, spec);
}

bool WorkerConnection::Refuses() {
  const auto state = endpoint_.control()->GetState(/*try_to_connect=*/true);
  // A broken tunnel says nothing of the worker's process.
  return !tunnel_ && state == GRPC_CHANNEL_TRANSIENT_FAILURE;
}

}  // namespace farshore
