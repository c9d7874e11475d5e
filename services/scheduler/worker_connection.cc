#include "services/scheduler/worker_connection.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "farshore/internal/v1/cluster.grpc.pb.h"

namespace farshore {

WorkerConnection::Call::Call(const Route& route,
                             std::unique_ptr<grpc::ClientContext> context)
    : worker_(std::static_pointer_cast<WorkerConnection>(route.link)),
      context_(std::move(context)),
      member_(worker_->calls_, *context_) {
  context_->AddMetadata(kCredentialKey, route.credential);
}

grpc::Status WorkerConnection::Outcome(const grpc::Status& status) const {
  return status.ok() || !calls_.cancelled()
             ? status
             : grpc::Status(grpc::StatusCode::UNAVAILABLE,
                            "the worker was lost");
}

absl::Status WorkerConnection::Connect() {
  if (AwaitConnected(*endpoint_.control(), absl::Now() + absl::Seconds(5))) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the scheduler cannot reach this worker at ", endpoint_.address(),
      "; set --listen or --advertise to an address that it can"));
}

absl::Status WorkerConnection::StartSession(
    const internal::v1::SessionSpec& spec) {
  grpc::ClientContext context;
  const CallGroup::Member member(calls_, context);
  context.AddMetadata(kCredentialKey, secret_);
  internal::v1::StartSessionRequest request;
  *request.mutable_spec() = spec;
  internal::v1::StartSessionResponse response;
  const absl::Status status =
      FromGrpc(Outcome(internal::v1::WorkerService::Stub(endpoint_.control())
                           .StartSession(&context, request, &response)));
  return absl::IsUnauthenticated(status)
             ? absl::UnavailableError("another worker has its address")
             : status;
}

}  // namespace farshore
