#ifndef FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_
#define FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_

#include <memory>
#include <string>
#include <utility>

#include "scheduler/scheduler.h"
#include "services/call_group.h"
#include "services/endpoint.h"

namespace farshore {

// The scheduler's way to one worker, over gRPC.
class WorkerConnection final : public WorkerLink {
 public:
  WorkerConnection(std::string address, std::string secret)
      : endpoint_(std::move(address)), secret_(std::move(secret)) {}

  // One call to a worker. It ends when the worker is given up.
  class Call {
   public:
    // Every link that a server gives its scheduler is a WorkerConnection.
    Call(const Route& route, std::unique_ptr<grpc::ClientContext> context);

    Endpoint& endpoint() const { return worker_->endpoint_; }
    grpc::ClientContext* context() const { return context_.get(); }
    // What to tell the client of the call's `status`.
    grpc::Status Outcome(const grpc::Status& status) const {
      return worker_->Outcome(status);
    }

   private:
    const std::shared_ptr<WorkerConnection> worker_;
    const std::unique_ptr<grpc::ClientContext> context_;
    const CallGroup::Member member_;
  };

  // FailedPrecondition unless the worker answers at its address.
  absl::Status Connect();

  absl::Status StartSession(const internal::v1::SessionSpec& spec) override;
  void Abandon() override { calls_.Cancel(); }

 private:
  grpc::Status Outcome(const grpc::Status& status) const;

  CallGroup calls_;
  Endpoint endpoint_;
  const std::string secret_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_
