#ifndef FARSHORE_SERVICES_WORKER_MEMBERSHIP_H_
#define FARSHORE_SERVICES_WORKER_MEMBERSHIP_H_

#include <string>

#include "absl/status/status.h"
#include "farshore/internal/v1/cluster.pb.h"
#include "services/endpoint.h"
#include "worker/worker.h"

namespace farshore {

// Keeps a worker in its cluster. Not thread-safe.
class Membership {
 public:
  // `registration` lacks only the sessions. The other two must outlive this.
  Membership(Endpoint& scheduler, Worker& worker,
             internal::v1::RegisterRequest registration)
      : scheduler_(scheduler),
        worker_(worker),
        registration_(std::move(registration)) {}

  absl::Status Join();

  // Reports to the scheduler, joining again if it has forgotten this worker.
  // Sessions go on while the scheduler is away, so failures are only logged.
  void Beat();

  void Leave();

 private:
  absl::Status Report(bool leaving);

  Endpoint& scheduler_;
  Worker& worker_;
  internal::v1::RegisterRequest registration_;
  bool in_touch_ = true;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_MEMBERSHIP_H_
