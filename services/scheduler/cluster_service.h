#ifndef FARSHORE_SERVICES_SCHEDULER_CLUSTER_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_CLUSTER_SERVICE_H_

#include <string>

#include "common/log.h"
#include "farshore/v1/cluster_service.grpc.pb.h"
#include "protocol/version.h"
#include "rpc/rpc.h"
#include "scheduler/recovery/session_reconciler.h"
#include "scheduler/scheduler.h"
#include "services/security/authenticator.h"

namespace farshore {

// The constructor's arguments must outlive the service.
class ClusterService final : public v1::ClusterService::Service {
 public:
  ClusterService(Authenticator& authenticator, Scheduler& scheduler,
                 SessionReconciler& reconciler)
      : authenticator_(authenticator),
        scheduler_(scheduler),
        reconciler_(reconciler) {}

  grpc::Status ListWorkers(grpc::ServerContext* context,
                           const v1::ListWorkersRequest*,
                           v1::ListWorkersResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    *response = scheduler_.workers().ListWorkers();
    response->set_all_tenants(caller->Is(kAdminRole));
    if (!caller->Is(kAdminRole)) {
      // These counts would reveal other tenants' activity.
      for (v1::Worker& worker : *response->mutable_workers()) {
        worker.clear_sessions();
        worker.clear_compilations();
      }
    }
    return grpc::Status::OK;
  }

  grpc::Status ListSessions(grpc::ServerContext* context,
                            const v1::ListSessionsRequest* request,
                            v1::ListSessionsResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context,
                   RolesToList(request->all_tenants()));
    *response = scheduler_.sessions().List(caller->tenant, *request);
    return grpc::Status::OK;
  }

  grpc::Status TerminateSession(
      grpc::ServerContext* context, const v1::TerminateSessionRequest* request,
      v1::TerminateSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    const std::string& id = request->session_id();
    SessionDirectory& sessions = scheduler_.sessions();
    const bool admin = caller->Is(kAdminRole);
    const Tenant tenant =
        admin ? sessions.TenantOf(id).value_or(caller->tenant) : caller->tenant;
    const auto on_ended = [&] {
      LogEvent({.session = id, .tenant = tenant},
               absl::StrCat("a session's end was asked for by ",
                            authenticator_.LogNameOf(*caller, *context)));
      // Finding an ended session stops it, so that it starts no recovery.
      reconciler_.FindRecoverable(tenant, id).IgnoreError();
    };
    return Respond(
        sessions.Terminate(tenant, *request, caller->Title(), on_ended),
        *response);
  }

  grpc::Status DrainWorker(grpc::ServerContext* context,
                           const v1::DrainWorkerRequest* request,
                           v1::DrainWorkerResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kAdminRole);
    return Respond(scheduler_.workers().Drain(*request), *response);
  }

  grpc::Status GetVersion(grpc::ServerContext* context,
                          const v1::GetVersionRequest*,
                          v1::GetVersionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    response->set_version(Version());
    return grpc::Status::OK;
  }

 private:
  Authenticator& authenticator_;
  Scheduler& scheduler_;
  SessionReconciler& reconciler_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_CLUSTER_SERVICE_H_
