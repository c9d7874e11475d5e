#include "services/worker/membership.h"

#include <utility>
#include <vector>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "protocol/limits.h"
#include "protocol/version.h"

namespace farshore {

absl::Status Membership::Join() {
  ABSL_ASSIGN_OR_RETURN(const std::string unreachable, Register());
  if (unreachable.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(dial_out_(unreachable));
  registration_.mutable_worker()->clear_address();
  return Register().status();
}

absl::StatusOr<std::string> Membership::Register() {
  registration_.clear_sessions();
  for (internal::v1::SessionSpec& spec : worker_.Sessions()) {
    *registration_.add_sessions() = std::move(spec);
  }
  registration_.clear_frozen();
  for (const internal::v1::HeartbeatRequest report = worker_.Report();
       const internal::v1::Freeze& freeze : report.frozen()) {
    registration_.add_frozen(freeze.replica().session_id());
  }
  const std::vector<std::string> closed = worker_.ClosedRecoverableSessions();
  registration_.mutable_closed()->Assign(closed.begin(), closed.end());
  grpc::ClientContext context;
  SetTimeout(context, kWorkerSilence);
  internal::v1::RegisterResponse response;
  ABSL_RETURN_IF_ERROR(
      FromGrpc(internal::v1::SchedulerService::Stub(scheduler_.control())
                   .Register(&context, registration_, &response)));
  if (response.has_access()) authenticator_.Update(response.access());
  period_ = FromProto(response.heartbeat_period());
  return response.unreachable();
}

absl::Duration Membership::Beat() {
  if (revoked_) return period_;
  const bool asking = wants_drain_;
  absl::Status status = Report(/*leaving=*/false);
  if (absl::IsNotFound(status)) {
    status = Join();
    // Report at once: the response says which replicas are stale.
    if (status.ok()) status = Report(/*leaving=*/false);
  }
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) {
    // The worker would hear of no more changes to its clients' tokens.
    revoked_ = true;
    worker_.CloseAll("its worker's token was revoked");
    return period_;
  }
  if (connected_.exchange(status.ok()) != status.ok()) {
    ABSL_LOG_IF(WARNING, !status.ok())
        << "lost the scheduler at " << scheduler_.address()
        << ", and will keep trying: " << status.message();
    ABSL_LOG_IF(INFO, status.ok()) << "found the scheduler again";
  }
  drain_asked_ = asking;
  // Report more often while clients wait for the scheduler to hear from this
  // worker again, or while sessions are about to leave it.
  const bool awaited = worker_.HasSessions() && (moving_ || !status.ok());
  return awaited ? period_ / 10 : period_;
}

// If the scheduler does not hear this, it will notice the silence.
void Membership::Leave() { Report(/*leaving=*/true).IgnoreError(); }

absl::Status Membership::Report(bool leaving) {
  internal::v1::HeartbeatRequest report = worker_.Report();
  report.set_leaving(leaving);
  report.set_access_version(authenticator_.version());
  report.set_draining(wants_drain_);
  grpc::ClientContext context;
  SetTimeout(context, std::max(2 * period_, absl::Seconds(2)));
  internal::v1::HeartbeatResponse answer;
  ABSL_RETURN_IF_ERROR(
      FromGrpc(internal::v1::SchedulerService::Stub(scheduler_.control())
                   .Heartbeat(&context, report, &answer)));
  if (answer.has_access()) authenticator_.Update(answer.access());
  moving_ = answer.draining() || !report.silent().empty();
  worker_.Reported(report, answer);
  return absl::OkStatus();
}

}  // namespace farshore
