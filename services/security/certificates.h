#ifndef FARSHORE_SERVICES_SECURITY_CERTIFICATES_H_
#define FARSHORE_SERVICES_SECURITY_CERTIFICATES_H_

// A small cluster's own certificate authority.

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/address.h"

namespace farshore {

// Writes ca.crt and ca.key into `folder`, unless they are there.
absl::Status EnsureAuthority(const std::filesystem::path& folder);

// Writes `server`'s certificate, key and CA certificate. The certificate covers
// kServerName and `hosts`, which are names or IP addresses. An existing key is
// kept, so that renewal changes only one file.
absl::Status IssueCertificate(const std::filesystem::path& authority,
                              const Exposure& server,
                              const std::vector<std::string>& hosts, int days);

// The hosts that the server's certificate covers. Empty if there is none.
absl::StatusOr<std::vector<std::string>> CertifiedHosts(const Exposure& server);

// When the server's certificate expires. Fails if it does not match the key.
absl::StatusOr<absl::Time> CheckCertificate(const Exposure& server);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SECURITY_CERTIFICATES_H_
