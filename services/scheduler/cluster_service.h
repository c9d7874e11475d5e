#ifndef FARSHORE_SERVICES_SCHEDULER_CLUSTER_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_CLUSTER_SERVICE_H_

#include "farshore/v1/cluster_service.grpc.pb.h"
#include "protocol/version.h"
#include "rpc/rpc.h"
#include "scheduler/scheduler.h"
#include "services/security/authenticator.h"

namespace farshore {

// The constructor's arguments must outlive the service.
class ClusterService final : public v1::ClusterService::Service {
 public:
  ClusterService(Authenticator& authenticator, Scheduler& scheduler)
      : authenticator_(authenticator), scheduler_(scheduler) {}

  grpc::Status ListWorkers(grpc::ServerContext* context,
                           const v1::ListWorkersRequest*,
                           v1::ListWorkersResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    *response = scheduler_.workers().ListWorkers();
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
    FARSHORE_ADMIT(caller, authenticator_, *context);
    *response = scheduler_.sessions().List(caller->tenant, *request);
    return grpc::Status::OK;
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
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_CLUSTER_SERVICE_H_
