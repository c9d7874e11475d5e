#ifndef FARSHORE_SERVICES_WORKER_DEVICE_SERVICE_H_
#define FARSHORE_SERVICES_WORKER_DEVICE_SERVICE_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/text.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "farshore/v1/trace_service.grpc.pb.h"
#include "protocol/end_reasons.h"
#include "protocol/errors.h"
#include "protocol/op_fields.h"
#include "rpc/endpoint.h"
#include "services/server/batch_stream.h"
#include "services/server/pieces.h"
#include "services/worker/credential.h"
#include "worker/worker.h"

namespace farshore {

// A worker's DeviceService, called directly by clients and by the relay.
class DeviceService final : public RawStreamService {
 public:
  // TraceService, for the same sessions.
  class Traces final : public v1::TraceService::Service {
   public:
    explicit Traces(DeviceService& devices) : devices_(devices) {}

    grpc::Status GetTrace(grpc::ServerContext* context,
                          const v1::GetTraceRequest* request,
                          v1::GetTraceResponse* response) override {
      FARSHORE_ADMIT(caller, devices_.authenticator_, *context, kCallerRoles);
      return devices_.WithSession(*context, *caller, request->session_id(),
                                  [&](WorkerSession& session) {
                                    *response = session.Trace();
                                    return absl::OkStatus();
                                  });
    }

   private:
    DeviceService& devices_;
  };

  // `authenticator` and `worker` must outlive this object.
  DeviceService(Authenticator& authenticator, Worker& worker,
                std::string worker_id, const Endpoint& scheduler)
      : authenticator_(authenticator),
        worker_(worker),
        worker_id_(std::move(worker_id)),
        scheduler_(scheduler.address(),
                   {.authorities = scheduler.credentials().authorities,
                    .server_name = scheduler.credentials().server_name}) {}

  Traces& traces() { return traces_; }

  // Call it once the server runs.
  void AcceptStreams(EventLoop& loop) {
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

  grpc::Status ListDevices(grpc::ServerContext* context,
                           const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
    return v1::DeviceService::Stub(scheduler_.control())
        .ListDevices(OnBehalfOf(*context).get(), ForThisWorker(*request),
                     response);
  }

  grpc::Status OpenSession(grpc::ServerContext* context,
                           const v1::OpenSessionRequest* request,
                           v1::OpenSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
    return v1::DeviceService::Stub(scheduler_.control())
        .OpenSession(OnBehalfOf(*context).get(), ForThisWorker(*request),
                     response);
  }

  grpc::Status GetSession(grpc::ServerContext* context,
                          const v1::GetSessionRequest* request,
                          v1::GetSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
    return WithSession(*context, *caller, request->session_id(),
                       [&](WorkerSession& session) {
                         if (session.away()) return Moved();
                         *response->mutable_session() = session.Describe();
                         return absl::OkStatus();
                       });
  }

  grpc::Status Submit(grpc::ServerContext* context,
                      const v1::SubmitRequest* request,
                      v1::SubmitResponse* response) override {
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

  grpc::Status Upload(grpc::ServerContext* context,
                      grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse*) override {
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

  grpc::Status Download(
      grpc::ServerContext* context, const v1::DownloadRequest* request,
      grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
    return WaitOnSession(
        *context, *caller, request->session_id(), [&](WorkerSession& session) {
          return session.bulk().Download(
              request->bulk(), request->offset(), SizeIn(*request),
              SendRangesTo(writer), [&] { return context->IsCancelled(); });
        });
  }

  grpc::Status FinishDownload(grpc::ServerContext* context,
                              const v1::FinishDownloadRequest* request,
                              v1::FinishDownloadResponse*) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
    return WaitOnSession(
        *context, *caller, request->session_id(), [&](WorkerSession& session) {
          return session.bulk().FinishDownload(
              request->bulk(), [&] { return context->IsCancelled(); });
        });
  }

  grpc::Status CloseSession(grpc::ServerContext* context,
                            const v1::CloseSessionRequest* request,
                            v1::CloseSessionResponse*) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kCallerRoles);
    return WithSession(*context, *caller, request->session_id(),
                       [&](WorkerSession& session) {
                         if (session.away()) return Moved();
                         session.Close(kClosedByClient);
                         session.AwaitReleased();
                         return absl::OkStatus();
                       });
  }

 private:
  static constexpr Roles kCallerRoles = kClientRoles | kSchedulerRole;

  // For a call that is passed on to the scheduler, with its caller's token and
  // host.
  static std::unique_ptr<grpc::ClientContext> OnBehalfOf(
      const grpc::ServerContext& call) {
    auto onward = grpc::ClientContext::FromServerContext(call);
    for (const char* key : {kAuthorizationKey, kHostKey}) {
      const auto it = call.client_metadata().find(key);
      if (it == call.client_metadata().end()) continue;
      onward->AddMetadata(key, {it->second.data(), it->second.size()});
    }
    return onward;
  }

  // Finds the session that a call names, checks its tenant and credential, and
  // renews its lease.
  absl::StatusOr<std::shared_ptr<WorkerSession>> SessionFor(
      const grpc::ServerContext& context, const Caller& caller,
      const std::string& id) {
    std::shared_ptr<WorkerSession> session = worker_.FindSession(id);
    if (!session || (!caller.Is(kSchedulerRole) &&
                     caller.tenant != session->spec().tenant())) {
      return absl::NotFoundError(
          absl::StrCat("there is no session ", Quoted(id)));
    }
    ABSL_RETURN_IF_ERROR(
        CheckCredential(context, session->spec().credential()));
    session->RenewLease();
    return session;
  }

  grpc::Status WithSession(
      const grpc::ServerContext& context, const Caller& caller,
      const std::string& id,
      absl::FunctionRef<absl::Status(WorkerSession&)> use) {
    const auto session = SessionFor(context, caller, id);
    return ToGrpc(session.ok() ? use(**session) : session.status());
  }

  // Like WithSession, for a call that may block. Each session allows only
  // kMaxCallsPerSession of those.
  grpc::Status WaitOnSession(
      const grpc::ServerContext& context, const Caller& caller,
      const std::string& id,
      absl::FunctionRef<absl::Status(WorkerSession&)> use) {
    return WithSession(context, caller, id, [&](WorkerSession& session) {
      const auto pass = session.calls().Admit();
      return pass.ok() ? use(session) : pass.status();
    });
  }

  // Narrows a selector that names no worker to this one.
  template <typename Request>
  Request ForThisWorker(Request request) const {
    if (request.device().worker().empty()) {
      request.mutable_device()->set_worker(worker_id_);
    }
    return request;
  }

  Authenticator& authenticator_;
  Worker& worker_;
  const std::string worker_id_;
  // Has no token: forwarded calls carry their caller's token, not the worker's.
  Endpoint scheduler_;
  Traces traces_{*this};
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_DEVICE_SERVICE_H_
