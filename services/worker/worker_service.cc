#include "services/worker/worker_service.h"

#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "rpc/rpc.h"
#include "services/server/pieces.h"
#include "services/worker/credential.h"

namespace farshore {

absl::StatusOr<std::shared_ptr<WorkerSession>> WorkerService::ReplicaFor(
    const grpc::ServerContext& context,
    const internal::v1::ReplicaId& replica) {
  ABSL_RETURN_IF_ERROR(CheckCredential(context, secret_));
  if (std::shared_ptr<WorkerSession> session = worker_.FindCopy(replica)) {
    return session;
  }
  return absl::NotFoundError("the worker no longer has the session");
}

grpc::Status WorkerService::Ping(grpc::ServerContext* context,
                                 const internal::v1::PingRequest*,
                                 internal::v1::PingResponse*) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
  return ToGrpc(CheckCredential(*context, secret_));
}

grpc::Status WorkerService::StartSession(
    grpc::ServerContext* context,
    const internal::v1::StartSessionRequest* request,
    internal::v1::StartSessionResponse*) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
  const absl::Status allowed = CheckCredential(*context, secret_);
  if (!allowed.ok()) return ToGrpc(allowed);
  return ToGrpc(worker_.StartSession(
      request->spec(),
      request->has_checkpoint() ? &request->checkpoint() : nullptr));
}

grpc::Status WorkerService::SaveSession(
    grpc::ServerContext* context,
    const internal::v1::SaveSessionRequest* request,
    internal::v1::SaveSessionResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kSchedulerRole);
  const auto session = ReplicaFor(*context, request->replica());
  if (!session.ok()) return ToGrpc(session.status());
  return Respond((*session)->Save(*request), *response->mutable_checkpoint());
}

grpc::Status WorkerService::SetSequenceState(
    grpc::ServerContext* context,
    grpc::ServerReader<internal::v1::SetSequenceStateRequest>* reader,
    internal::v1::SetSequenceStateResponse*) {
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

grpc::Status WorkerService::PullExport(
    grpc::ServerContext* context,
    const internal::v1::PullExportRequest* request,
    grpc::ServerWriter<internal::v1::PullExportResponse>* writer) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  const absl::Status pulled =
      worker_.exports().Pull(request->tenant(), request->ticket(),
                             request->keep(), SendPiecesTo(writer));
  if (absl::IsNotFound(pulled)) {
    // A session's exports move with it, so the caller should look again.
    const auto exporter = worker_.FindSession(
        Ticket::Parse(request->ticket()).value_or(Ticket()).session_id);
    if (exporter && exporter->away()) return ToGrpc(Moved());
  }
  return ToGrpc(pulled);
}

}  // namespace farshore
