#ifndef FARSHORE_SERVICES_RPC_SERVER_H_
#define FARSHORE_SERVICES_RPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/server.h"
#include "services/address.h"
#include "services/event_loop.h"

namespace farshore {

// A gRPC server with health and reflection. Streams of batches run on its event
// loop, and every other call on a thread of its own.
class RpcServer {
 public:
  // `services` must outlive the server, and `listed` names those that are for
  // clients. Without `insecure`, `address` has to be a loopback one.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      const std::string& address, bool insecure,
      const std::vector<grpc::Service*>& services,
      std::vector<std::string> listed);
  // Cancels the calls that are left, and waits for their handlers.
  ~RpcServer();

  // With the port that it got.
  const Address& address() const { return address_; }
  EventLoop& loop() { return *loop_; }

 private:
  RpcServer() = default;

  Address address_;
  std::vector<std::unique_ptr<grpc::Service>> standard_services_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<EventLoop> loop_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_RPC_SERVER_H_
