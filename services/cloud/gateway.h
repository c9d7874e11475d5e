#ifndef FARSHORE_SERVICES_CLOUD_GATEWAY_H_
#define FARSHORE_SERVICES_CLOUD_GATEWAY_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/address.h"
#include "rpc/credentials.h"

namespace farshore::cloud {

// Serves the CLOUD protocol of tinygrad 0.10 and jsgrad over HTTP, as a client
// of a cluster. It stops, and closes its sessions, when it is destroyed.
class Gateway {
 public:
  struct Options {
    std::string listen;
    Exposure exposure;
    // The credentials with which the gateway calls the cluster.
    Credentials credentials;
    // If set, maps each request's Authorization header to the token to use.
    std::function<absl::StatusOr<std::string>(std::string_view)> log_in;
    // "cuda", "vulkan", or a part of a device's name. Empty: any.
    std::string device;
    // How long a session lasts without a request.
    absl::Duration idle = absl::Minutes(30);
    // The CORS origins that may call the gateway. "*" allows any.
    std::vector<std::string> origins;
  };

  static absl::StatusOr<std::unique_ptr<Gateway>> Start(
      Options options, const Address& scheduler);
  virtual ~Gateway() = default;

  // The listening address, with the port that was actually bound.
  virtual const Address& address() const = 0;
};

}  // namespace farshore::cloud

#endif  // FARSHORE_SERVICES_CLOUD_GATEWAY_H_
