#ifndef FARSHORE_CLIENT_CPP_SCHEDULER_CALLS_H_
#define FARSHORE_CLIENT_CPP_SCHEDULER_CALLS_H_

// Calls that only the scheduler can answer.

#include <grpcpp/grpcpp.h>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "client/cpp/backoff.h"
#include "client/cpp/connections.h"
#include "rpc/call_group.h"
#include "rpc/rpc.h"

namespace farshore::client {

// Calls `attempt` until it succeeds, fails permanently, or patience runs out.
// Cancelling `calls` stops it. If the client's and the server's releases are
// incompatible, the error names both.
absl::Status CallScheduler(
    Connections& connections, CallGroup& calls,
    absl::FunctionRef<absl::Status(grpc::ClientContext&, Backoff&)> attempt);

// CallScheduler for a unary call.
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Ask(Connections& connections,
                             grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                          const Request&,
                                                          Response*),
                             const Request& request,
                             CallGroup* calls = nullptr) {
  CallGroup alone;
  Stub stub(connections.scheduler().control());
  Response response;
  ABSL_RETURN_IF_ERROR(CallScheduler(
      connections, calls ? *calls : alone,
      [&](grpc::ClientContext& context, Backoff&) {
        return FromGrpc((stub.*method)(&context, request, &response));
      }));
  return response;
}

// CheckpointService.SaveCheckpoint, made safe to resend.
absl::StatusOr<v1::Checkpoint> AskToSave(Connections& connections,
                                         v1::SaveCheckpointRequest request);

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_SCHEDULER_CALLS_H_
