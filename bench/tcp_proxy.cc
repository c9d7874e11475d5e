#include "bench/tcp_proxy.h"

#include <poll.h>
#include <sys/socket.h>

#include <deque>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/units.h"

namespace farshore::bench {

struct TcpProxy::Connection {
  // By direction: where its bytes come from.
  std::array<UniqueFd, 2> sources;
  std::atomic<bool> cut = false;
  std::array<std::jthread, 2> forwarders;

  ~Connection() { Cut(); }

  void Cut() {
    cut = true;
    for (const UniqueFd& socket : sources) shutdown(socket.get(), SHUT_RDWR);
  }
};

absl::StatusOr<std::unique_ptr<TcpProxy>> TcpProxy::Start(
    std::string server, absl::Duration round_trip) {
  ABSL_ASSIGN_OR_RETURN(Listener listener, Listener::Open());
  return absl::WrapUnique(
      new TcpProxy(std::move(listener), std::move(server), round_trip));
}

TcpProxy::TcpProxy(Listener listener, std::string server,
                   absl::Duration round_trip)
    : listener_(std::move(listener)),
      delay_(round_trip / 2),
      server_(std::move(server)),
      acceptor_([this] { AcceptAll(); }) {}

TcpProxy::~TcpProxy() {
  listener_.Shutdown();
  acceptor_.join();
}

void TcpProxy::SetServer(std::string server) {
  const absl::MutexLock lock(mu_);
  server_ = std::move(server);
}

void TcpProxy::Cut() {
  const absl::MutexLock lock(mu_);
  connections_.clear();
}

void TcpProxy::AcceptAll() {
  while (UniqueFd client = listener_.Accept()) {
    const absl::MutexLock lock(mu_);
    absl::StatusOr<UniqueFd> server = ConnectTo(server_);
    if (!server.ok()) continue;
    Connection& connection =
        *connections_.emplace_back(std::make_unique<Connection>());
    connection.sources = {std::move(client), *std::move(server)};
    for (const Direction direction : {kToServer, kToClient}) {
      connection.forwarders[direction] = std::jthread(
          [this, &connection, direction] { Forward(connection, direction); });
    }
  }
}

void TcpProxy::Forward(Connection& connection, Direction direction) {
  constexpr size_t kMaxPackets = 1024;
  constexpr absl::Duration kRecheck = absl::Milliseconds(5);
  const int from = connection.sources[direction].get();
  const int to = connection.sources[1 - direction].get();
  std::deque<std::pair<absl::Time, std::string>> packets;
  std::vector<char> buffer(64 * kKiB);
  for (bool open = true; (open || !packets.empty()) && !connection.cut;) {
    const bool can_send = !packets.empty() && !held_[direction];
    const absl::Duration until_due =
        can_send ? packets.front().first - MonotonicNow() : kRecheck;
    if (until_due <= absl::ZeroDuration()) {
      if (!SendAll(to, packets.front().second)) break;
      packets.pop_front();
      continue;
    }
    pollfd source{.fd = open && packets.size() < kMaxPackets ? from : -1,
                  .events = POLLIN};
    const timespec timeout = absl::ToTimespec(until_due);
    if (ppoll(&source, 1, &timeout, nullptr) <= 0) continue;
    const ssize_t size = recv(from, buffer.data(), buffer.size(), 0);
    open = size > 0;
    if (!open) continue;
    bytes_[direction] += size;
    packets.emplace_back(MonotonicNow() + delay_,
                         std::string(buffer.data(), size));
  }
  connection.Cut();
}

}  // namespace farshore::bench
