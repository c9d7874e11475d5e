#include "services/worker/device_service.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/end_reasons.h"
#include "protocol/errors.h"
#include "protocol/op_fields.h"
#include "services/server/pieces.h"
#include "services/worker/credential.h"

namespace farshore {

namespace {

// For a call that is passed on to the scheduler, with its caller's token.
std::unique_ptr<grpc::ClientContext> OnBehalfOf(
    const grpc::ServerContext& call) {
  auto onward = grpc::ClientContext::FromServerContext(call);
  if (const auto token = call.client_metadata().find(kAuthorizationKey);
      token != call.client_metadata().end()) {
    onward->AddMetadata(kAuthorizationKey,
                        {token->second.data(), token->second.size()});
  }
  return onward;
}

}  // namespace

absl::StatusOr<std::shared_ptr<WorkerSession>> DeviceService::SessionFor(
    const grpc::ServerContext& context, const Caller& caller,
    const std::string& id) {
  std::shared_ptr<WorkerSession> session = worker_.FindSession(id);
  if (!session || (!caller.Is(kSchedulerRole) &&
                   caller.tenant != session->spec().tenant())) {
    return absl::NotFoundError(
        absl::StrCat("there is no session ", Quoted(id)));
  }
  ABSL_RETURN_IF_ERROR(CheckCredential(context, session->spec().credential()));
  session->RenewLease();
  return session;
}

void DeviceService::AcceptStreams(EventLoop& loop) {
  farshore::AcceptStreams(
      *this, loop, authenticator_,
      [this](std::shared_ptr<IncomingStream> call,
             v1::SubmitRequest first) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(
            auto session,
            SessionFor(call->context, *call->caller, first.session_id()));
        return ServeBatches(std::move(call), std::move(first),
                            std::move(session));
      });
}

grpc::Status DeviceService::WithSession(
    const grpc::ServerContext& context, const Caller& caller,
    const std::string& id,
    absl::FunctionRef<absl::Status(WorkerSession&)> use) {
  const auto session = SessionFor(context, caller, id);
  return ToGrpc(session.ok() ? use(**session) : session.status());
}

grpc::Status DeviceService::WaitOnSession(
    const grpc::ServerContext& context, const Caller& caller,
    const std::string& id,
    absl::FunctionRef<absl::Status(WorkerSession&)> use) {
  return WithSession(context, caller, id, [&](WorkerSession& session) {
    const auto pass = session.calls().Admit();
    return pass.ok() ? use(session) : pass.status();
  });
}

grpc::Status DeviceService::ListDevices(grpc::ServerContext* context,
                                        const v1::ListDevicesRequest* request,
                                        v1::ListDevicesResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  return v1::DeviceService::Stub(scheduler_.control())
      .ListDevices(OnBehalfOf(*context).get(), ForThisWorker(*request),
                   response);
}

grpc::Status DeviceService::OpenSession(grpc::ServerContext* context,
                                        const v1::OpenSessionRequest* request,
                                        v1::OpenSessionResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  return v1::DeviceService::Stub(scheduler_.control())
      .OpenSession(OnBehalfOf(*context).get(), ForThisWorker(*request),
                   response);
}

grpc::Status DeviceService::GetSession(grpc::ServerContext* context,
                                       const v1::GetSessionRequest* request,
                                       v1::GetSessionResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  return WithSession(*context, *caller, request->session_id(),
                     [&](WorkerSession& session) {
                       if (session.away()) return Moved();
                       *response->mutable_session() = session.Describe();
                       return absl::OkStatus();
                     });
}

grpc::Status DeviceService::Traces::GetTrace(grpc::ServerContext* context,
                                             const v1::GetTraceRequest* request,
                                             v1::GetTraceResponse* response) {
  FARSHORE_ADMIT(caller, devices_.authenticator_, *context, kCallerRoles);
  return devices_.WithSession(*context, *caller, request->session_id(),
                              [&](WorkerSession& session) {
                                *response = session.Trace();
                                return absl::OkStatus();
                              });
}

grpc::Status DeviceService::Submit(grpc::ServerContext* context,
                                   const v1::SubmitRequest* request,
                                   v1::SubmitResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  return WaitOnSession(*context, *caller, request->session_id(),
                       [&](WorkerSession& session) -> absl::Status {
                         ABSL_ASSIGN_OR_RETURN(
                             const SharedReply reply,
                             session.SubmitAndWait(*request, [&] {
                               return context->IsCancelled();
                             }));
                         *response = *reply;
                         return absl::OkStatus();
                       });
}

grpc::Status DeviceService::Upload(
    grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* reader,
    v1::UploadResponse*) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  v1::UploadRequest range;
  if (!reader->Read(&range)) return grpc::Status::OK;
  return WaitOnSession(*context, *caller, range.session_id(),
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
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  return WaitOnSession(
      *context, *caller, request->session_id(), [&](WorkerSession& session) {
        return session.bulk().Download(request->bulk(), request->offset(),
                                       SizeIn(*request), SendRangesTo(writer),
                                       [&] { return context->IsCancelled(); });
      });
}

grpc::Status DeviceService::FinishDownload(
    grpc::ServerContext* context, const v1::FinishDownloadRequest* request,
    v1::FinishDownloadResponse*) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  return WaitOnSession(
      *context, *caller, request->session_id(), [&](WorkerSession& session) {
        return session.bulk().FinishDownload(
            request->bulk(), [&] { return context->IsCancelled(); });
      });
}

grpc::Status DeviceService::CloseSession(grpc::ServerContext* context,
                                         const v1::CloseSessionRequest* request,
                                         v1::CloseSessionResponse*) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
  return WithSession(*context, *caller, request->session_id(),
                     [&](WorkerSession& session) {
                       if (session.away()) return Moved();
                       session.Close(kClosedByClient);
                       session.AwaitReleased();
                       return absl::OkStatus();
                     });
}

}  // namespace farshore
