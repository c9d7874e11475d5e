#include "services/scheduler/device_relay.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "grpcpp/generic/generic_stub.h"

namespace farshore {

using Stub = v1::DeviceService::Stub;

// Joins a client's stream to one to the session's worker. Only the first
// message is parsed. Each direction holds one message at a time, so a slow end
// slows the other. It runs on the event loop alone.
class DeviceRelay::StreamCall
    : public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(DeviceRelay& service, EventLoop& loop)
      : service_(service), use_(loop) {}

  void Accept() {
    service_.RequestStream(&context_, &client_, use_.queue(), use_.queue(),
                           Tag(accepted_));
  }

 private:
  void* Tag(EventLoop::Operation& operation) {
    return operation.Tag(shared_from_this());
  }

  void OnAccepted(bool ok) {
    if (!ok) return;
    service_.AcceptStreams(use_.loop());
    client_.Read(&batch_, Tag(batch_read_));
  }

  void OnBatchRead(bool ok) {
    if (worker_) {
      return ok ? worker_->Write(batch_, Tag(batch_written_))
                : worker_->WritesDone(Tag(half_closed_));
    }
    const absl::Status status = ok ? CallWorker() : absl::OkStatus();
    if (!worker_) client_.Finish(ToGrpc(status), Tag(finished_));
  }

  absl::Status CallWorker() {
    v1::StreamRequest first;
    grpc::ByteBuffer copy = batch_;
    ABSL_RETURN_IF_ERROR(
        FromGrpc(grpc::SerializationTraits<v1::StreamRequest>::Deserialize(
            &copy, &first)));
    ABSL_ASSIGN_OR_RETURN(
        onward_, service_.Follow(context_, first.batch().session_id()));
    worker_ =
        grpc::GenericStub(onward_->endpoint().control())
            .PrepareCall(onward_->context(),
                         "/farshore.v1.DeviceService/Stream", use_.queue());
    worker_->StartCall(Tag(started_));
    return absl::OkStatus();
  }

  void OnStarted(bool ok) {
    if (ok) worker_->Write(batch_, Tag(batch_written_));
    worker_->Read(&reply_, Tag(reply_read_));
  }

  // If the write failed, so will the read of a reply, which ends the call.
  void OnBatchWritten(bool ok) {
    if (ok && !ending_) client_.Read(&batch_, Tag(batch_read_));
  }

  void OnReplyRead(bool ok) {
    if (ok) return client_.Write(reply_, Tag(reply_written_));
    ending_ = true;
    worker_->Finish(&status_, Tag(worker_finished_));
  }

  void OnReplyWritten(bool ok) {
    if (!ok) onward_->context()->TryCancel();
    worker_->Read(&reply_, Tag(reply_read_));
  }

  DeviceRelay& service_;
  const EventLoop::Use use_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> client_{
      &context_};
  Onward onward_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> worker_;
  grpc::ByteBuffer batch_;
  grpc::ByteBuffer reply_;
  grpc::Status status_;
  bool ending_ = false;

  EventLoop::Operation accepted_{[this](bool ok) { OnAccepted(ok); }};
  EventLoop::Operation started_{[this](bool ok) { OnStarted(ok); }};
  EventLoop::Operation batch_read_{[this](bool ok) { OnBatchRead(ok); }};
  EventLoop::Operation batch_written_{[this](bool ok) { OnBatchWritten(ok); }};
  EventLoop::Operation reply_read_{[this](bool ok) { OnReplyRead(ok); }};
  EventLoop::Operation reply_written_{[this](bool ok) { OnReplyWritten(ok); }};
  EventLoop::Operation worker_finished_{[this](bool) {
    client_.Finish(onward_->Outcome(status_), Tag(finished_));
  }};
  EventLoop::Operation half_closed_;
  EventLoop::Operation finished_;
};

void DeviceRelay::AcceptStreams(EventLoop& loop) {
  std::make_shared<StreamCall>(*this, loop)->Accept();
}

absl::StatusOr<DeviceRelay::Onward> DeviceRelay::Follow(
    const grpc::ServerContext& context, const std::string& session_id) {
  ABSL_ASSIGN_OR_RETURN(const Route route,
                        scheduler_.Find(kDefaultTenant, session_id));
  return std::make_unique<WorkerConnection::Call>(
      route, grpc::ClientContext::FromServerContext(context));
}

template <typename Request, typename Response>
grpc::Status DeviceRelay::Relay(
    grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                 Response*),
    const grpc::ServerContext& context, const Request& request,
    Response* response) {
  const absl::StatusOr<Onward> onward = Follow(context, request.session_id());
  if (!onward.ok()) return ToGrpc(onward.status());
  const WorkerConnection::Call& call = **onward;
  Stub worker(call.endpoint().control());
  return call.Outcome((worker.*method)(call.context(), request, response));
}

grpc::Status DeviceRelay::ListDevices(grpc::ServerContext*,
                                      const v1::ListDevicesRequest* request,
                                      v1::ListDevicesResponse* response) {
  *response = scheduler_.ListDevices(request->device());
  return grpc::Status::OK;
}

grpc::Status DeviceRelay::OpenSession(grpc::ServerContext* context,
                                      const v1::OpenSessionRequest* request,
                                      v1::OpenSessionResponse* response) {
  absl::StatusOr<v1::OpenSessionResponse> opened = scheduler_.Open(
      kDefaultTenant, *request, [&] { return context->IsCancelled(); });
  if (!opened.ok()) return ToGrpc(opened.status());
  *response = *std::move(opened);
  return grpc::Status::OK;
}

grpc::Status DeviceRelay::GetSession(grpc::ServerContext* context,
                                     const v1::GetSessionRequest* request,
                                     v1::GetSessionResponse* response) {
  return Relay(&Stub::GetSession, *context, *request, response);
}

grpc::Status DeviceRelay::Submit(grpc::ServerContext* context,
                                 const v1::SubmitRequest* request,
                                 v1::SubmitResponse* response) {
  return Relay(&Stub::Submit, *context, *request, response);
}

grpc::Status DeviceRelay::FinishDownload(
    grpc::ServerContext* context, const v1::FinishDownloadRequest* request,
    v1::FinishDownloadResponse* response) {
  return Relay(&Stub::FinishDownload, *context, *request, response);
}

grpc::Status DeviceRelay::CloseSession(grpc::ServerContext* context,
                                       const v1::CloseSessionRequest* request,
                                       v1::CloseSessionResponse* response) {
  grpc::Status status =
      Relay(&Stub::CloseSession, *context, *request, response);
  if (status.ok()) scheduler_.SessionClosed(request->session_id());
  return status;
}

grpc::Status DeviceRelay::Upload(grpc::ServerContext* context,
                                 grpc::ServerReader<v1::UploadRequest>* reader,
                                 v1::UploadResponse* response) {
  v1::UploadRequest range;
  if (!reader->Read(&range)) return grpc::Status::OK;
  const absl::StatusOr<Onward> onward = Follow(*context, range.session_id());
  if (!onward.ok()) return ToGrpc(onward.status());
  const WorkerConnection::Call& call = **onward;
  const auto writer =
      Stub(call.endpoint().NextLane()).Upload(call.context(), response);
  while (writer->Write(range) && reader->Read(&range)) {
  }
  writer->WritesDone();
  return call.Outcome(writer->Finish());
}

grpc::Status DeviceRelay::Download(
    grpc::ServerContext* context, const v1::DownloadRequest* request,
    grpc::ServerWriter<v1::DownloadResponse>* writer) {
  const absl::StatusOr<Onward> onward = Follow(*context, request->session_id());
  if (!onward.ok()) return ToGrpc(onward.status());
  const WorkerConnection::Call& call = **onward;
  const auto reader =
      Stub(call.endpoint().NextLane()).Download(call.context(), *request);
  for (v1::DownloadResponse piece; reader->Read(&piece);) {
    if (!writer->Write(piece)) call.context()->TryCancel();
  }
  return call.Outcome(reader->Finish());
}

}  // namespace farshore
