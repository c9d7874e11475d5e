#ifndef FARSHORE_SERVICES_WORKER_MEMBERSHIP_H_
#define FARSHORE_SERVICES_WORKER_MEMBERSHIP_H_

#include <atomic>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "farshore/internal/v1/cluster.pb.h"
#include "rpc/endpoint.h"
#include "services/security/authenticator.h"
#include "worker/worker.h"

namespace farshore {

// Keeps a worker registered with its scheduler. Join, Beat and Leave must be
// called from one thread at a time. The other methods are thread-safe.
class Membership {
 public:
  // Join adds the sessions to `registration`. The other arguments must outlive
  // this object. `dial_out` is called, with the reason, if the scheduler cannot
  // use the worker's address.
  Membership(Endpoint& scheduler, Worker& worker, Authenticator& authenticator,
             internal::v1::RegisterRequest registration,
             std::function<absl::Status(std::string_view)> dial_out)
      : scheduler_(scheduler),
        worker_(worker),
        authenticator_(authenticator),
        registration_(std::move(registration)),
        dial_out_(std::move(dial_out)) {}

  absl::Status Join();

  // Reports to the scheduler, joining again if it has forgotten this worker.
  // Sessions go on while the scheduler is away, so failures are only logged.
  // If the scheduler refuses the worker's token, that ends them, for good.
  // Returns how soon to call it again.
  absl::Duration Beat();

  void Leave();
  // How often the scheduler wants a report. Set by Join.
  absl::Duration period() const { return period_; }

  // Later reports ask the scheduler to take the sessions away.
  void AskForDrain() { wants_drain_ = true; }
  // Whether a report with that request has been answered, or has failed.
  bool drain_asked() const { return drain_asked_; }
  bool connected() const { return connected_; }
  // Whether the scheduler has refused the worker's token, since Join.
  bool revoked() const { return revoked_; }

 private:
  // Returns RegisterResponse.unreachable.
  absl::StatusOr<std::string> Register();
  absl::Status Report(bool leaving);

  Endpoint& scheduler_;
  Worker& worker_;
  Authenticator& authenticator_;
  internal::v1::RegisterRequest registration_;
  const std::function<absl::Status(std::string_view)> dial_out_;
  absl::Duration period_;
  // As of the latest heartbeat, the worker drains or has sessions to park.
  bool moving_ = false;
  std::atomic<bool> connected_ = true;
  std::atomic<bool> revoked_ = false;
  std::atomic<bool> wants_drain_ = false;
  std::atomic<bool> drain_asked_ = false;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_MEMBERSHIP_H_
