#include "services/worker/membership.h"

#include <utility>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "common/limits.h"
#include "farshore/internal/v1/cluster.grpc.pb.h"

namespace farshore {

absl::Status Membership::Join() {
  registration_.clear_sessions();
  for (internal::v1::SessionSpec& spec : worker_.LivingSessions()) {
    *registration_.add_sessions() = std::move(spec);
  }
  grpc::ClientContext context;
  SetTimeout(context, kWorkerSilence);
  internal::v1::RegisterResponse response;
  return FromGrpc(internal::v1::SchedulerService::Stub(scheduler_.control())
                      .Register(&context, registration_, &response));
}

void Membership::Beat() {
  absl::Status status = Report(/*leaving=*/false);
  if (absl::IsNotFound(status)) status = Join();
  if (std::exchange(in_touch_, status.ok()) == status.ok()) return;
  ABSL_LOG_IF(WARNING, !status.ok())
      << "lost the scheduler at " << scheduler_.address()
      << ", and will keep trying: " << status.message();
  ABSL_LOG_IF(INFO, status.ok()) << "found the scheduler again";
}

// If the scheduler does not hear this, it will notice the silence.
void Membership::Leave() { Report(/*leaving=*/true).IgnoreError(); }

absl::Status Membership::Report(bool leaving) {
  internal::v1::HeartbeatRequest report = worker_.Report();
  report.set_leaving(leaving);
  grpc::ClientContext context;
  SetTimeout(context, 2 * kHeartbeatPeriod);
  internal::v1::HeartbeatResponse answer;
  ABSL_RETURN_IF_ERROR(
      FromGrpc(internal::v1::SchedulerService::Stub(scheduler_.control())
                   .Heartbeat(&context, report, &answer)));
  worker_.Reported(report, answer);
  return absl::OkStatus();
}

}  // namespace farshore
