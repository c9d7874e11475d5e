#ifndef FARSHORE_SERVICES_SERVER_STANDARD_SERVICES_H_
#define FARSHORE_SERVICES_SERVER_STANDARD_SERVICES_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "grpcpp/impl/service_type.h"
#include "services/security/authenticator.h"

namespace farshore {

// Health and reflection, for a server that offers the services with these
// names.
//
// gRPC has both, and neither will do. Its health service uses the callback API,
// whose threads would take the sockets away from the event loop. Its reflection
// leaves out fields' JSON names, so grpcurl would print "session_id" where
// every other tool has "sessionId".
std::vector<std::unique_ptr<grpc::Service>> StandardServices(
    std::vector<std::string> names, std::function<bool()> serving,
    Authenticator& authenticator);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SERVER_STANDARD_SERVICES_H_
