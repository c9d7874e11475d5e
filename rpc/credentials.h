#ifndef FARSHORE_RPC_CREDENTIALS_H_
#define FARSHORE_RPC_CREDENTIALS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace farshore {

// Every server's certificate has this name. Workers come and go, so their
// certificates are checked against the name, and not against their addresses.
inline constexpr char kServerName[] = "server.farshore.internal";

// A caller's token, and how the caller verifies the server's certificate.
struct Credentials {
  // Reads the given files. An empty `token_file` falls back to FARSHORE_TOKEN
  // and then FARSHORE_TOKEN_FILE, and an empty `ca_file` to FARSHORE_CA.
  static absl::StatusOr<Credentials> Load(
      const std::filesystem::path& token_file = {},
      const std::filesystem::path& ca_file = {});

  // Having a token implies TLS, so a token never travels in the clear.
  bool tls() const { return !token.empty() || !authorities.empty(); }

  Credentials ForAnyServer() const { return {token, authorities, kServerName}; }

  std::string token;
  // Certificates, as PEM. Empty: the system's.
  std::string authorities;
  // What the server's certificate must name. Empty: the address's host.
  std::string server_name;
};

absl::StatusOr<std::string> ReadToken(const std::filesystem::path& file);
absl::StatusOr<std::string> ReadAuthorities(const std::filesystem::path& file);

}  // namespace farshore

#endif  // FARSHORE_RPC_CREDENTIALS_H_
