#ifndef FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_
#define FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "rpc/call_group.h"
#include "rpc/endpoint.h"
#include "scheduler/workers/worker_link.h"

namespace farshore {

// The scheduler's gRPC connection to one worker.
class WorkerConnection final : public WorkerLink {
 public:
  // With `authorities`, it uses TLS, and the worker's secret is its token. If
  // there is a `tunnel`, `address` is its entrance.
  WorkerConnection(std::string address, std::string secret,
                   const std::string& authorities, std::shared_ptr<void> tunnel)
      : tunnel_(std::move(tunnel)),
        endpoint_(std::move(address),
                  authorities.empty()
                      ? Credentials()
                      : Credentials{secret, authorities, kServerName}),
        secret_(std::move(secret)) {}

  // One call to a worker. Abandon cancels it. The connection must outlive it.
  class Call {
   public:
    Call(WorkerConnection& worker, const std::string& credential,
         std::unique_ptr<grpc::ClientContext> context =
             std::make_unique<grpc::ClientContext>());
    // Forwards the client's call `first_leg`, and is cancelled with it. Keeps
    // the connection alive. `replica.link` must be a WorkerConnection, as it
    // always is in a server.
    Call(const Replica& replica, const grpc::ServerContext& first_leg);

    Endpoint& endpoint() const { return worker_.endpoint_; }
    grpc::ClientContext* context() const { return context_.get(); }
    // Translates the call's `status` into the status for the client.
    absl::Status Outcome(const grpc::Status& status) const;

   private:
    std::shared_ptr<WorkerLink> keep_alive_;
    WorkerConnection& worker_;
    const std::unique_ptr<grpc::ClientContext> context_;
    const CallGroup::Member member_;
  };

  // FailedPrecondition if no worker answers at the address, and AlreadyExists
  // if another one does.
  absl::Status Connect();

  absl::Status Ping() override;
  absl::Status StartSession(
      const internal::v1::StartSessionRequest& request) override;
  absl::StatusOr<internal::v1::Checkpoint> SaveSession(
      const internal::v1::SaveSessionRequest& request) override;
  absl::Status SetSequenceState(
      const internal::v1::SetSequenceStateRequest& request) override;
  absl::Status EndSession(
      const internal::v1::EndSessionRequest& request) override;
  std::unique_ptr<SessionLink> Attach(
      const internal::v1::SessionSpec& spec) override;
  bool Refuses() override;
  void Abandon() override { calls_.Cancel(); }

 private:
  const std::shared_ptr<void> tunnel_;
  CallGroup calls_;
  Endpoint endpoint_;
  const std::string secret_;
};

// Forwards a client's unary call to `replica`, or returns the lookup's error.
template <typename Stub, typename Request, typename Response>
absl::Status Forward(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                  const Request&, Response*),
                     const absl::StatusOr<Replica>& replica,
                     const grpc::ServerContext& context, const Request& request,
                     Response* response) {
  if (!replica.ok()) return replica.status();
  const WorkerConnection::Call call(*replica, context);
  Stub worker(call.endpoint().control());
  return call.Outcome((worker.*method)(call.context(), request, response));
}

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_
