#include "services/worker/device_service.h"

#include <future>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/text.h"
#include "services/worker/credential.h"
#include "worker/ops.h"

namespace farshore {

absl::StatusOr<std::shared_ptr<WorkerSession>> DeviceService::SessionFor(
    const grpc::ServerContext& context, const std::string& id) {
  std::shared_ptr<WorkerSession> session = worker_.FindSession(id);
  if (!session) {
    return absl::NotFoundError(
        absl::StrCat("there is no session ", Quoted(id)));
  }
  ABSL_RETURN_IF_ERROR(CheckCredential(context, session->spec().credential()));
  session->RenewLease();
  return session;
}

grpc::Status DeviceService::WithSession(
    const grpc::ServerContext& context, const std::string& id,
    absl::FunctionRef<absl::Status(WorkerSession&)> use) {
  const auto session = SessionFor(context, id);
  return ToGrpc(session.ok() ? use(**session) : session.status());
}

grpc::Status DeviceService::WaitOnSession(
    const grpc::ServerContext& context, const std::string& id,
    absl::FunctionRef<absl::Status(WorkerSession&)> use) {
  return WithSession(context, id, [&](WorkerSession& session) {
    const auto pass = session.AdmitCall();
    return pass.ok() ? use(session) : pass.status();
  });
}

grpc::Status DeviceService::ListDevices(grpc::ServerContext* context,
                                        const v1::ListDevicesRequest* request,
                                        v1::ListDevicesResponse* response) {
  return v1::DeviceService::Stub(scheduler_.control())
      .ListDevices(grpc::ClientContext::FromServerContext(*context).get(),
                   ForThisWorker(*request), response);
}

grpc::Status DeviceService::OpenSession(grpc::ServerContext* context,
                                        const v1::OpenSessionRequest* request,
                                        v1::OpenSessionResponse* response) {
  return v1::DeviceService::Stub(scheduler_.control())
      .OpenSession(grpc::ClientContext::FromServerContext(*context).get(),
                   ForThisWorker(*request), response);
}

grpc::Status DeviceService::GetSession(grpc::ServerContext* context,
                                       const v1::GetSessionRequest* request,
                                       v1::GetSessionResponse* response) {
  return WithSession(*context, request->session_id(),
                     [&](WorkerSession& session) {
                       *response->mutable_session() = session.Describe();
                       return absl::OkStatus();
                     });
}

grpc::Status DeviceService::Submit(grpc::ServerContext* context,
                                   const v1::SubmitRequest* request,
                                   v1::SubmitResponse* response) {
  return WaitOnSession(
      *context, request->session_id(),
      [&](WorkerSession& session) -> absl::Status {
        v1::SubmitRequest batch = *request;
        if (!batch.has_acknowledged() && batch.sequence() > 0) {
          batch.set_acknowledged(batch.sequence() - 1);
        }
        std::promise<SharedReply> promise;
        std::future<SharedReply> reply = promise.get_future();
        ABSL_RETURN_IF_ERROR(session.Submit(
            std::move(batch),
            [promise = std::move(promise)](SharedReply done) mutable {
              promise.set_value(std::move(done));
            }));
        while (reply.wait_for(absl::ToChronoMilliseconds(kStopCheckPeriod)) !=
               std::future_status::ready) {
          if (context->IsCancelled()) {
            return absl::CancelledError(
                "the call was cancelled, and its batch goes on");
          }
        }
        *response = *reply.get();
        return absl::OkStatus();
      });
}

grpc::Status DeviceService::Upload(
    grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* reader,
    v1::UploadResponse*) {
  v1::UploadRequest range;
  if (!reader->Read(&range)) return grpc::Status::OK;
  return WaitOnSession(*context, range.session_id(),
                       [&](WorkerSession& session) -> absl::Status {
                         do {
                           ABSL_RETURN_IF_ERROR(session.bulk().Upload(
                               range.bulk(), range.offset(), range.data(),
                               [&] { return context->IsCancelled(); }));
                         } while (reader->Read(&range));
                         return absl::OkStatus();
                       });
}

grpc::Status DeviceService::Download(
    grpc::ServerContext* context, const v1::DownloadRequest* request,
    grpc::ServerWriter<v1::DownloadResponse>* writer) {
  const auto send = [&](uint64_t offset, const absl::Cord& data) {
    v1::DownloadResponse piece;
    piece.set_offset(offset);
    piece.set_data(data);
    return writer->Write(piece) ? absl::OkStatus()
                                : absl::CancelledError("the caller has gone");
  };
  return WaitOnSession(
      *context, request->session_id(), [&](WorkerSession& session) {
        return session.bulk().Download(request->bulk(), request->offset(),
                                       SizeIn(*request), send,
                                       [&] { return context->IsCancelled(); });
      });
}

grpc::Status DeviceService::FinishDownload(
    grpc::ServerContext* context, const v1::FinishDownloadRequest* request,
    v1::FinishDownloadResponse*) {
  return WaitOnSession(
      *context, request->session_id(), [&](WorkerSession& session) {
        return session.bulk().FinishDownload(
            request->bulk(), [&] { return context->IsCancelled(); });
      });
}

grpc::Status DeviceService::CloseSession(grpc::ServerContext* context,
                                         const v1::CloseSessionRequest* request,
                                         v1::CloseSessionResponse*) {
  return WithSession(*context, request->session_id(),
                     [&](WorkerSession& session) {
                       session.Close("it was closed");
                       session.AwaitReleased();
                       return absl::OkStatus();
                     });
}

}  // namespace farshore
