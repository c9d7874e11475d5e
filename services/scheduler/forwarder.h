#ifndef FARSHORE_SERVICES_SCHEDULER_FORWARDER_H_
#define FARSHORE_SERVICES_SCHEDULER_FORWARDER_H_

#include <list>
#include <memory>
#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/os/file.h"
#include "rpc/address.h"

namespace farshore {

// A TCP proxy: forwards connections to another server. Thread-safe.
class Forwarder {
 public:
  // Port 0 takes a free one.
  static absl::StatusOr<std::unique_ptr<Forwarder>> Start(
      const Address& listen);
  ~Forwarder();

  uint16_t port() const { return port_; }
  // Sets the target server. Changing it closes all connections. With no target,
  // new connections are closed at once.
  void SetTarget(std::optional<Address> server);

 private:
  class Connection;

  Forwarder(UniqueFd listener, uint16_t port);
  void AcceptAll();

  const UniqueFd listener_;
  const uint16_t port_;
  absl::Mutex mu_;
  std::optional<Address> server_ ABSL_GUARDED_BY(mu_);
  std::list<std::unique_ptr<Connection>> connections_ ABSL_GUARDED_BY(mu_);
  std::thread acceptor_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_FORWARDER_H_
