#ifndef FARSHORE_SERVICES_SERVER_RPC_SERVER_H_
#define FARSHORE_SERVICES_SERVER_RPC_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/server.h"
#include "rpc/address.h"
#include "services/security/authenticator.h"
#include "services/security/key_pair.h"
#include "services/server/event_loop.h"

namespace farshore {

// A gRPC server with health and reflection. Streams of batches run on its event
// loop, and every other call on a thread of its own.
class RpcServer {
 public:
  struct Options {
    std::string listen;
    Exposure exposure;
    // The services must outlive the server.
    std::vector<grpc::Service*> services;
    // The names of the public services, for health checks and reflection.
    std::vector<std::string> listed;
    // Whether health checks report SERVING.
    std::function<bool()> serving = [] { return true; };
  };

  // `authenticator` must outlive the server. Each service's handlers consult it
  // themselves.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      Options options, Authenticator& authenticator);
  // Cancels the calls that are left, and waits for their handlers.
  ~RpcServer();

  // The listening address, with the port that was actually bound.
  const Address& address() const { return address_; }
  EventLoop& loop() { return *loop_; }

 private:
  RpcServer() = default;

  Address address_;
  KeyPairWatcher watcher_;
  std::vector<std::unique_ptr<grpc::Service>> standard_services_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<EventLoop> loop_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SERVER_RPC_SERVER_H_
