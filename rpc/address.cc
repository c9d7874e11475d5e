#include "rpc/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/os/file.h"
#include "common/text.h"

namespace farshore {

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  uint32_t port = 0;
  if (colon == std::string_view::npos || host.empty() ||
      (host.find(':') != std::string_view::npos && !host.ends_with(']')) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(text), " is not an address; write HOST:PORT, as in ",
        kDefaultAddress));
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

std::string Address::ToString() const { return absl::StrCat(host, ":", port); }

bool Address::loopback() const {
  in_addr v4{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &v4) == 1 &&
          ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

absl::StatusOr<ResolvedAddress> Resolve(const Address& address) {
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(
          host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
      error != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot look up ", address.host, ": ", gai_strerror(error)));
  }
  return ResolvedAddress(found, freeaddrinfo);
}

namespace {

absl::Status CheckCanListen(const Address& address) {
  ABSL_ASSIGN_OR_RETURN(const ResolvedAddress found, Resolve(address));
  int error = 0;
  bool usable = false;
  // A name may have an address of a family that this machine lacks.
  for (const addrinfo* it = found.get(); it && error != EADDRINUSE;
       it = it->ai_next) {
    const UniqueFd probe(socket(it->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    const bool bound = probe &&
                       setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on,
                                  sizeof on) == 0 &&
                       bind(probe.get(), it->ai_addr, it->ai_addrlen) == 0;
    if (!bound) error = errno;
    usable |= bound;
  }
  return usable && error != EADDRINUSE
             ? absl::OkStatus()
             : absl::ErrnoToStatus(error, absl::StrCat("cannot listen on ",
                                                       address.ToString()));
}

}  // namespace

absl::StatusOr<Address> ListeningAddress(std::string_view text,
                                         const Exposure& exposure) {
  ABSL_ASSIGN_OR_RETURN(Address address, Address::Parse(text));
  if (!exposure.insecure && exposure.tls.empty() && !address.loopback()) {
    return absl::FailedPreconditionError(absl::StrCat(
        text,
        " is not a loopback address, and anyone who reaches it could run code "
        "on this machine; set up --tls and tokens with `farshore credentials`, "
        "or pass --insecure if you trust the whole network"));
  }
  ABSL_RETURN_IF_ERROR(CheckCanListen(address));
  return address;
}

absl::StatusOr<Address> AdvertisedAddress(const std::string& advertise,
                                          const Address& listening) {
  if (advertise.empty()) {
    return listening.wildcard() ? Address{HostName(), listening.port}
                                : listening;
  }
  const bool has_port =
      advertise.find(':') != std::string::npos && !advertise.ends_with(']');
  return Address::Parse(
      has_port ? advertise : absl::StrCat(advertise, ":", listening.port));
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace farshore
