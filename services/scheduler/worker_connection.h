#ifndef FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_
#define FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_

#include <string>
#include <utility>

#include "scheduler/scheduler.h"
#include "services/endpoint.h"

namespace farshore {

// The scheduler's way to one worker, over gRPC.
class WorkerConnection final : public WorkerLink {
 public:
  WorkerConnection(std::string address, std::string secret)
      : endpoint_(std::move(address)), secret_(std::move(secret)) {}

  // Every link that a server gives its scheduler is one of these.
  static Endpoint& EndpointOf(const Route& route) {
    return static_cast<WorkerConnection&>(*route.link).endpoint_;
  }

  // FailedPrecondition unless the worker answers at its address.
  absl::Status Connect();

  absl::Status StartSession(const internal::v1::SessionSpec& spec) override;

 private:
  Endpoint endpoint_;
  const std::string secret_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_WORKER_CONNECTION_H_
