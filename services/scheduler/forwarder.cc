#include "services/scheduler/forwarder.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "protocol/limits.h"

namespace farshore {

namespace {

void Enable(const UniqueFd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

UniqueFd ConnectToServer(const Address& server) {
  const absl::StatusOr<ResolvedAddress> found = Resolve(server);
  for (const addrinfo* it = found.ok() ? found->get() : nullptr; it;
       it = it->ai_next) {
    UniqueFd link(socket(it->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    // The send timeout limits connect(), and is cleared afterwards.
    timeval limit{.tv_sec = 1};
    setsockopt(link.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    if (connect(link.get(), it->ai_addr, it->ai_addrlen) != 0) continue;
    limit = {};
    setsockopt(link.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    return link;
  }
  return {};
}

// Copies bytes until either socket closes, and then shuts both down.
void CopyUntilClosed(int from, int to) {
  std::vector<char> buffer(256 * kKiB);
  for (ssize_t size = 0;
       (size = recv(from, buffer.data(), buffer.size(), 0)) > 0 &&
       send(to, buffer.data(), size, MSG_NOSIGNAL) == size;) {
  }
  shutdown(from, SHUT_RDWR);
  shutdown(to, SHUT_RDWR);
}

}  // namespace

class Forwarder::Connection {
 public:
  Connection(UniqueFd client, const Address& server)
      : client_(std::move(client)), thread_([this, server] { Run(server); }) {}
  ~Connection() { Cut(); }

  bool done() const { return done_; }

  void Cut() {
    const absl::MutexLock lock(mu_);
    shutdown(client_.get(), SHUT_RDWR);
    shutdown(server_.get(), SHUT_RDWR);
  }

 private:
  void Run(const Address& address) {
    UniqueFd link = ConnectToServer(address);
    Enable(link, IPPROTO_TCP, TCP_NODELAY);
    Enable(client_, IPPROTO_TCP, TCP_NODELAY);
    const int server = link.get();
    mu_.lock();
    server_ = std::move(link);
    mu_.unlock();
    {
      const std::jthread back(CopyUntilClosed, server, client_.get());
      CopyUntilClosed(client_.get(), server);
    }
    done_ = true;
  }

  const UniqueFd client_;
  absl::Mutex mu_;
  UniqueFd server_ ABSL_GUARDED_BY(mu_);
  std::atomic<bool> done_ = false;
  std::jthread thread_;
};

absl::StatusOr<std::unique_ptr<Forwarder>> Forwarder::Start(
    const Address& listen) {
  ABSL_ASSIGN_OR_RETURN(const ResolvedAddress found, Resolve(listen));
  for (const addrinfo* it = found.get(); it; it = it->ai_next) {
    UniqueFd listener(socket(it->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    Enable(listener, SOL_SOCKET, SO_REUSEADDR);
    // IPv4 and IPv6 addresses have the port at the same offset.
    sockaddr_in6 bound{};
    socklen_t size = sizeof bound;
    if (bind(listener.get(), it->ai_addr, it->ai_addrlen) == 0 &&
        ::listen(listener.get(), SOMAXCONN) == 0 &&
        getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound),
                    &size) == 0) {
      return absl::WrapUnique(
          new Forwarder(std::move(listener), ntohs(bound.sin6_port)));
    }
  }
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", listen.ToString()));
}

Forwarder::Forwarder(UniqueFd listener, uint16_t port)
    : listener_(std::move(listener)),
      port_(port),
      acceptor_([this] { AcceptAll(); }) {}

Forwarder::~Forwarder() {
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  SetTarget(std::nullopt);
}

void Forwarder::SetTarget(std::optional<Address> server) {
  const absl::MutexLock lock(mu_);
  if (server && server_ && server->ToString() == server_->ToString()) return;
  server_ = std::move(server);
  for (const auto& connection : connections_) connection->Cut();
  connections_.clear();
}

void Forwarder::AcceptAll() {
  for (;;) {
    UniqueFd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    // EINVAL means that the listener was shut down.
    if (!client && errno == EINVAL) return;
    if (!client) absl::SleepFor(absl::Milliseconds(10));
    const absl::MutexLock lock(mu_);
    connections_.remove_if(
        [](const auto& connection) { return connection->done(); });
    if (client && server_ &&
        std::cmp_less(2 * connections_.size(), kMaxServerThreads)) {
      connections_.push_back(
          std::make_unique<Connection>(std::move(client), *server_));
    }
  }
}

}  // namespace farshore
