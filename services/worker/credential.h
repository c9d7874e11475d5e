#ifndef FARSHORE_SERVICES_WORKER_CREDENTIAL_H_
#define FARSHORE_SERVICES_WORKER_CREDENTIAL_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/hash/random.h"
#include "grpcpp/server_context.h"
#include "rpc/rpc.h"

namespace farshore {

// Unauthenticated unless the call carries `secret`.
inline absl::Status CheckCredential(const grpc::ServerContext& context,
                                    std::string_view secret) {
  const auto& metadata = context.client_metadata();
  const auto given = metadata.find(kCredentialKey);
  if (given != metadata.end() &&
      SecretsEqual({given->second.data(), given->second.size()}, secret)) {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError(
      absl::StrCat("the metadata \"", kCredentialKey,
                   "\" is missing or wrong; send the session's "
                   "direct_credential, or call the scheduler"));
}

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_CREDENTIAL_H_
