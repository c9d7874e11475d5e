#ifndef FARSHORE_SERVICES_SCHEDULER_TRACE_RELAY_H_
#define FARSHORE_SERVICES_SCHEDULER_TRACE_RELAY_H_

#include "farshore/v1/trace_service.grpc.pb.h"
#include "scheduler/scheduler.h"
#include "services/scheduler/worker_connection.h"
#include "services/security/authenticator.h"

namespace farshore {

// The scheduler's TraceService, which asks the session's worker. The
// constructor's arguments must outlive the service.
class TraceRelay final : public v1::TraceService::Service {
 public:
  TraceRelay(Authenticator& authenticator, Scheduler& scheduler)
      : authenticator_(authenticator), scheduler_(scheduler) {}

  grpc::Status GetTrace(grpc::ServerContext* context,
                        const v1::GetTraceRequest* request,
                        v1::GetTraceResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    const absl::StatusOr<Replica> replica =
        scheduler_.sessions().Find(caller->tenant, request->session_id());
    return ToGrpc(Forward(&v1::TraceService::Stub::GetTrace, replica, *context,
                          *request, response));
  }

 private:
  Authenticator& authenticator_;
  Scheduler& scheduler_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_TRACE_RELAY_H_
