#ifndef FARSHORE_SERVICES_SCHEDULER_CHECKPOINT_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_CHECKPOINT_SERVICE_H_

#include "farshore/v1/checkpoint_service.grpc.pb.h"
#include "rpc/rpc.h"
#include "scheduler/recovery/session_reconciler.h"
#include "services/security/authenticator.h"

namespace farshore {

// The constructor's arguments must outlive the service.
class CheckpointService final : public v1::CheckpointService::Service {
 public:
  CheckpointService(Authenticator& authenticator, Checkpoints& checkpoints,
                    SessionReconciler& reconciler)
      : authenticator_(authenticator),
        checkpoints_(checkpoints),
        reconciler_(reconciler) {}

  grpc::Status SaveCheckpoint(grpc::ServerContext* context,
                              const v1::SaveCheckpointRequest* request,
                              v1::SaveCheckpointResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Respond(reconciler_.Save(caller->tenant, *request,
                                    [&] { return context->IsCancelled(); }),
                   *response->mutable_checkpoint());
  }

  grpc::Status ListCheckpoints(grpc::ServerContext* context,
                               const v1::ListCheckpointsRequest* request,
                               v1::ListCheckpointsResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    *response = checkpoints_.List(caller->tenant, *request);
    return grpc::Status::OK;
  }

  grpc::Status DeleteCheckpoint(grpc::ServerContext* context,
                                const v1::DeleteCheckpointRequest* request,
                                v1::DeleteCheckpointResponse*) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return ToGrpc(checkpoints_.Delete(caller->tenant, request->name()));
  }

 private:
  Authenticator& authenticator_;
  Checkpoints& checkpoints_;
  SessionReconciler& reconciler_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_CHECKPOINT_SERVICE_H_
