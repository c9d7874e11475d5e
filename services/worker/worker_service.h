#ifndef FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_
#define FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "protocol/errors.h"
#include "rpc/rpc.h"
#include "services/security/authenticator.h"
#include "services/server/pieces.h"
#include "services/worker/credential.h"
#include "worker/worker.h"

namespace farshore {

// The service that the scheduler and other workers call. `authenticator` and
// `worker` must outlive this object.
class WorkerService final : public internal::v1::WorkerService::Service {
 public:
  WorkerService(Authenticator& authenticator, Worker& worker,
                std::string secret)
      : authenticator_(authenticator),
        worker_(worker),
        secret_(std::move(secret)) {}

  grpc::Status Ping(grpc::ServerContext* context,
                    const internal::v1::PingRequest*,
                    internal::v1::PingResponse*) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
    return ToGrpc(CheckCredential(*context, secret_));
  }

  grpc::Status StartSession(grpc::ServerContext* context,
                            const internal::v1::StartSessionRequest* request,
                            internal::v1::StartSessionResponse*) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
    const absl::Status allowed = CheckCredential(*context, secret_);
    if (!allowed.ok()) return ToGrpc(allowed);
    return ToGrpc(worker_.StartSession(
        request->spec(),
        request->has_checkpoint() ? &request->checkpoint() : nullptr));
  }

  grpc::Status SaveSession(
      grpc::ServerContext* context,
      const internal::v1::SaveSessionRequest* request,
      internal::v1::SaveSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
    const auto session = ReplicaFor(*context, request->replica());
    if (!session.ok()) return ToGrpc(session.status());
    return Respond((*session)->Save(*request), *response->mutable_checkpoint());
  }

  grpc::Status SetSequenceState(
      grpc::ServerContext* context,
      grpc::ServerReader<internal::v1::SetSequenceStateRequest>* reader,
      internal::v1::SetSequenceStateResponse*) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
    internal::v1::SetSequenceStateRequest all;
    reader->Read(&all);
    const auto session = ReplicaFor(*context, all.replica());
    if (!session.ok()) return ToGrpc(session.status());
    for (internal::v1::SetSequenceStateRequest part; reader->Read(&part);) {
      all.MergeFrom(part);
    }
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
    (*session)->SetSequenceState(all.state());
    return grpc::Status::OK;
  }

  grpc::Status EndSession(grpc::ServerContext* context,
                          const internal::v1::EndSessionRequest* request,
                          internal::v1::EndSessionResponse*) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
    const auto session = ReplicaFor(*context, request->replica());
    if (!session.ok()) return ToGrpc(session.status());
    (*session)->Close(request->end_reason());
    (*session)->AwaitReleased();
    return grpc::Status::OK;
  }

  grpc::Status PullExport(
      grpc::ServerContext* context,
      const internal::v1::PullExportRequest* request,
      grpc::ServerWriter<internal::v1::PullExportResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context,
                   kWorkerRole | kSchedulerRole);
    const auto exporter = worker_.FindSession(
        Ticket::Parse(request->ticket()).value_or(Ticket()).session_id);
    if (request->size() != 0 && exporter) {
      return ToGrpc(exporter->SendMemory(request->ticket(), request->offset(),
                                         request->size(),
                                         SendPiecesTo(writer)));
    }
    const absl::Status pulled =
        worker_.exports().Pull(request->tenant(), request->ticket(),
                               request->keep(), SendPiecesTo(writer));
    // A session's exports move with it, so the caller should look again.
    return ToGrpc(absl::IsNotFound(pulled) && exporter && exporter->away()
                      ? Moved()
                      : pulled);
  }

 private:
  absl::StatusOr<std::shared_ptr<WorkerSession>> ReplicaFor(
      const grpc::ServerContext& context,
      const internal::v1::ReplicaId& replica) {
    ABSL_RETURN_IF_ERROR(CheckCredential(context, secret_));
    if (std::shared_ptr<WorkerSession> session = worker_.FindReplica(replica)) {
      return session;
    }
    return absl::NotFoundError("the worker no longer has the session");
  }

  Authenticator& authenticator_;
  Worker& worker_;
  const std::string secret_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_
