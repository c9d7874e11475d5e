#include "bench/loopback.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "rpc/address.h"

namespace farshore::bench {

namespace {

UniqueFd WithoutDelay(UniqueFd socket) {
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

}  // namespace

absl::StatusOr<Listener> Listener::Open() {
  UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in local{.sin_family = AF_INET,
                    .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* name = reinterpret_cast<sockaddr*>(&local);
  socklen_t size = sizeof local;
  if (!fd || bind(fd.get(), name, size) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), name, &size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen on loopback");
  }
  return Listener(std::move(fd), ntohs(local.sin_port));
}

std::string Listener::address() const {
  return absl::StrCat("127.0.0.1:", port_);
}

UniqueFd Listener::Accept() const {
  return WithoutDelay(UniqueFd(static_cast<int>(TEMP_FAILURE_RETRY(
      accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)))));
}

void Listener::Shutdown() const { shutdown(socket_.get(), SHUT_RDWR); }

absl::StatusOr<UniqueFd> ConnectTo(const std::string& address) {
  ABSL_ASSIGN_OR_RETURN(const Address parsed, Address::Parse(address));
  ABSL_ASSIGN_OR_RETURN(const ResolvedAddress found, Resolve(parsed));
  for (const addrinfo* it = found.get(); it; it = it->ai_next) {
    UniqueFd fd(socket(it->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd && connect(fd.get(), it->ai_addr, it->ai_addrlen) == 0) {
      return WithoutDelay(std::move(fd));
    }
  }
  return absl::ErrnoToStatus(errno,
                             absl::StrCat("cannot connect to ", address));
}

bool SendAll(int socket, std::string_view data) {
  while (!data.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(
        send(socket, data.data(), data.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    data.remove_prefix(sent);
  }
  return true;
}

bool ReceiveAll(int socket, std::span<char> into) {
  return ReadUpTo(socket, into).value_or(0) == into.size();
}

}  // namespace farshore::bench
