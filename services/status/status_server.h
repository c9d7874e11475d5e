#ifndef FARSHORE_SERVICES_STATUS_STATUS_SERVER_H_
#define FARSHORE_SERVICES_STATUS_STATUS_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "rpc/address.h"
#include "services/scheduler/scheduler_server.h"
#include "services/security/authenticator.h"

namespace farshore {

// Serves a scheduler's status page and metrics over HTTP, until it is
// destroyed.
class StatusServer {
 public:
  // `authenticator` and `scheduler` must outlive the server.
  static absl::StatusOr<std::unique_ptr<StatusServer>> Start(
      const std::string& listen, const Exposure& exposure,
      Authenticator& authenticator, SchedulerServer& scheduler);
  virtual ~StatusServer() = default;

  // The listening address, with the port that was actually bound.
  virtual const Address& address() const = 0;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_STATUS_STATUS_SERVER_H_
