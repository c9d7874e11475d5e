#ifndef FARSHORE_SERVICES_SCHEDULER_JOB_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_JOB_SERVICE_H_

#include <string>
#include <utility>

#include "common/log.h"
#include "farshore/v1/job_service.grpc.pb.h"
#include "protocol/requests.h"
#include "rpc/rpc.h"
#include "scheduler/jobs/jobs.h"
#include "services/security/authenticator.h"

namespace farshore {

// The constructor's arguments must outlive the service.
class JobService final : public v1::JobService::Service {
 public:
  JobService(Authenticator& authenticator, Jobs& jobs)
      : authenticator_(authenticator), jobs_(jobs) {}

  grpc::Status SubmitJob(grpc::ServerContext* context,
                         const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Respond(jobs_.Submit(caller->tenant, *request,
                                authenticator_.OwnerOf(*caller, *context)),
                   *response->mutable_job());
  }

  grpc::Status GetJob(grpc::ServerContext* context,
                      const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Respond(Explained(*caller, request->job_id(),
                             jobs_.Get(caller->tenant, request->job_id())),
                   *response->mutable_job());
  }

  grpc::Status ListJobs(grpc::ServerContext* context,
                        const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context,
                   RolesToList(request->all_tenants()));
    *response = jobs_.List(caller->tenant, *request);
    if (caller->Is(kAdminRole) && !request->all_tenants()) {
      response->set_jobs_of_other_tenants(jobs_.CountOutside(caller->tenant));
    }
    return grpc::Status::OK;
  }

  grpc::Status WatchJob(
      grpc::ServerContext* context, const v1::WatchJobRequest* request,
      grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    v1::WatchJobResponse sent;
    absl::Time due;
    for (absl::Duration wait; !context->IsCancelled();
         wait = absl::Milliseconds(100)) {
      const absl::StatusOr<v1::Job> job =
          Explained(*caller, request->job_id(),
                    jobs_.Get(caller->tenant, request->job_id(), wait));
      if (!job.ok()) return ToGrpc(job.status());
      if (MonotonicNow() < due && Canonical(*job) == Canonical(sent.job())) {
        continue;
      }
      due = MonotonicNow() + kSignOfLifePeriod;
      *sent.mutable_job() = *job;
      if (!writer->Write(sent)) break;
      if (job->state() != v1::JOB_STATE_RUNNING) return grpc::Status::OK;
    }
    return grpc::Status::CANCELLED;
  }

  grpc::Status ListResults(grpc::ServerContext* context,
                           const v1::ListResultsRequest* request,
                           v1::ListResultsResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Respond(Explained(*caller, request->job_id(),
                             jobs_.ListResults(caller->tenant, *request)),
                   *response);
  }

  grpc::Status CancelJob(grpc::ServerContext* context,
                         const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    if (const absl::Status valid = CheckReason(request->reason());
        !valid.ok()) {
      return ToGrpc(valid);
    }
    const std::string& id = request->job_id();
    const std::string& reason = request->reason();
    const Tenant tenant = TenantFor(*caller, id);
    const std::string explanation =
        reason.empty() && tenant == caller->tenant
            ? ""
            : absl::StrCat(caller->Title(), " cancelled it",
                           reason.empty() ? "" : ": ", reason);
    absl::StatusOr<v1::Job> job = jobs_.Cancel(tenant, id, explanation);
    if (job.ok()) {
      LogEvent({.job = id, .tenant = tenant},
               absl::StrCat("a job's end was asked for by ",
                            authenticator_.LogNameOf(*caller, *context)));
    }
    return Respond(std::move(job), *response->mutable_job());
  }

  grpc::Status ReleaseJob(grpc::ServerContext* context,
                          const v1::ReleaseJobRequest* request,
                          v1::ReleaseJobResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Respond(Explained(*caller, request->job_id(),
                             jobs_.Release(caller->tenant, request->job_id())),
                   *response->mutable_job());
  }

 private:
  // The job's tenant for an admin, and otherwise the caller's own.
  Tenant TenantFor(const Caller& caller, const std::string& id) {
    return caller.Is(kAdminRole) ? jobs_.TenantOf(id).value_or(caller.tenant)
                                 : caller.tenant;
  }

  // An admin can list another tenant's job, so NotFound would be untrue.
  template <typename T>
  absl::StatusOr<T> Explained(const Caller& caller, const std::string& id,
                              absl::StatusOr<T> outcome) {
    if (!absl::IsNotFound(outcome.status())) return outcome;
    const Tenant tenant = TenantFor(caller, id);
    if (tenant == caller.tenant) return outcome;
    return absl::PermissionDeniedError(absl::StrCat(
        "job ", id, " belongs to tenant ", tenant,
        "; an admin can list and cancel it, and the rest needs a token of that "
        "tenant"));
  }

  Authenticator& authenticator_;
  Jobs& jobs_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_JOB_SERVICE_H_
