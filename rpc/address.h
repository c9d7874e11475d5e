#ifndef FARSHORE_RPC_ADDRESS_H_
#define FARSHORE_RPC_ADDRESS_H_

#include <netdb.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace farshore {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7433";

// HOST:PORT, with an IPv6 host in brackets.
struct Address {
  std::string host;
  uint16_t port = 0;

  static absl::StatusOr<Address> Parse(std::string_view text);
  std::string ToString() const;

  // Decided from the text alone, without a DNS lookup.
  bool loopback() const;
  bool wildcard() const { return host == "0.0.0.0" || host == "[::]"; }
  // Where this machine reaches a server that listens here.
  Address Local() const { return {wildcard() ? "localhost" : host, port}; }
};

using ResolvedAddress = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;
absl::StatusOr<ResolvedAddress> Resolve(const Address& address);

// A server may listen beyond loopback only with TLS, or if `insecure`.
struct Exposure {
  // Allows any address, without TLS or tokens.
  bool insecure = false;
  // A folder with tls.crt, tls.key and ca.crt, or empty. A server with TLS also
  // requires tokens.
  std::filesystem::path tls;

  std::filesystem::path certificate() const { return tls / "tls.crt"; }
  std::filesystem::path key() const { return tls / "tls.key"; }
  std::filesystem::path authorities() const { return tls / "ca.crt"; }
};

// Parses a server's address, and checks that listening there is allowed and
// possible. The server libraries would fail without saying why.
absl::StatusOr<Address> ListeningAddress(std::string_view text,
                                         const Exposure& exposure);

// Where others reach a server. `advertise` is HOST[:PORT], or empty.
absl::StatusOr<Address> AdvertisedAddress(const std::string& advertise,
                                          const Address& listening);

std::string HostName();

}  // namespace farshore

#endif  // FARSHORE_RPC_ADDRESS_H_
