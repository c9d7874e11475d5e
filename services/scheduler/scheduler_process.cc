#include "services/scheduler/scheduler_process.h"

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "services/security/access_file.h"
#include "services/server/server_process.h"

namespace farshore {

std::string SchedulerProcess::IssueWorkerToken() {
  internal::v1::Token token;
  token.set_role(internal::v1::ROLE_WORKER);
  return IssueToken(token, own_tokens_);
}

absl::Status SchedulerProcess::Start() {
  if (authenticator_.guarded()) {
    ABSL_RETURN_IF_ERROR(LoadAccess());
    reloader_.Start(absl::Seconds(1), [this] {
      const absl::Status status = LoadAccess();
      ABSL_LOG_IF_EVERY_N_SEC(ERROR, !status.ok(), 60)
          << "the earlier tokens and quotas stay in force: "
          << status.message();
    });
  }
  ABSL_ASSIGN_OR_RETURN(
      scheduler_, SchedulerServer::Start(options_.scheduler, authenticator_));
  if (!options_.cloud.listen.empty()) ABSL_RETURN_IF_ERROR(StartGateway());
  if (!options_.status_listen.empty()) {
    ABSL_ASSIGN_OR_RETURN(
        status_,
        StatusServer::Start(options_.status_listen, options_.scheduler.exposure,
                            authenticator_, *scheduler_));
  }
  return absl::OkStatus();
}

std::string SchedulerProcess::Announcement() const {
  std::string lines = absl::StrCat(kReadyLine, address().ToString(), "\n");
  if (gateway_) {
    absl::StrAppend(&lines, "CLOUD protocol on ",
                    gateway_->address().ToString(), "\n");
  }
  if (status_) {
    absl::StrAppend(&lines, "status page on ", status_->address().ToString(),
                    "\n");
  }
  return lines;
}

absl::Status SchedulerProcess::Stop() {
  StopGateway();
  return scheduler_->Stop();
}

absl::Status SchedulerProcess::LoadAccess() {
  ABSL_ASSIGN_OR_RETURN(internal::v1::Access access,
                        ReadAccess(options_.access));
  access.MergeFrom(own_tokens_);
  authenticator_.Update(access);
  return absl::OkStatus();
}

absl::Status SchedulerProcess::StartGateway() {
  cloud::Gateway::Options options = options_.cloud;
  options.exposure = options_.scheduler.exposure;
  if (authenticator_.guarded()) {
    options.credentials.server_name = kServerName;
    ABSL_ASSIGN_OR_RETURN(options.credentials.authorities,
                          ReadAuthorities(options.exposure.authorities()));
  }
  if (!options_.cloud_token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(options.credentials.token,
                          ReadToken(options_.cloud_token_file));
    ABSL_RETURN_IF_ERROR(InContext(
        "--cloud-token-file",
        authenticator_.Identify(options.credentials.token, kClientRoles)
            .status()));
    options.exposure.tls.clear();
    ABSL_ASSIGN_OR_RETURN(const Address at, Address::Parse(options.listen));
    if (!at.loopback() && !options.exposure.insecure) {
      return absl::FailedPreconditionError(
          "--cloud-token-file lets in anyone who reaches --cloud-listen; use "
          "a loopback address, or --insecure if you trust the whole network");
    }
  } else if (authenticator_.guarded()) {
    options.log_in =
        [this](std::string_view header) -> absl::StatusOr<std::string> {
      ABSL_RETURN_IF_ERROR(
          authenticator_.Identify(BearerToken(header), kClientRoles).status());
      return std::string(BearerToken(header));
    };
  }
  ABSL_ASSIGN_OR_RETURN(
      gateway_, cloud::Gateway::Start(std::move(options), address().Local()));
  return absl::OkStatus();
}

}  // namespace farshore
