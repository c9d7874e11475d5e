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
    // How it reaches the cluster.
    Credentials credentials;
    // If set, it gets each request's Authorization header, and returns the
    // token to act as.
    std::function<absl::StatusOr<std::string>(std::string_view)> log_in;
    // "cuda", "vulkan", or a part of a device's name. Empty: any.
    std::string device;
    // How long a session lasts without a request.
    absl::Duration idle = absl::Minutes(30);
    // The web pages that may call it. "*" is any.
    std::vector<std::string> origins;
  };

  static absl::StatusOr<std::unique_ptr<Gateway>> Start(
      Options options, const Address& scheduler);
  virtual ~Gateway() = default;

  // With the port that it got.
  virtual const Address& address() const = 0;
};

}  // namespace farshore::cloud

#endif  // FARSHORE_SERVICES_CLOUD_GATEWAY_H_
