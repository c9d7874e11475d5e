#ifndef FARSHORE_BENCH_LOOPBACK_H_
#define FARSHORE_BENCH_LOOPBACK_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/os/file.h"

namespace farshore::bench {

// Plain TCP on 127.0.0.1, without Nagle's delay.

class Listener {
 public:
  // On a free port.
  static absl::StatusOr<Listener> Open();

  uint16_t port() const { return port_; }
  std::string address() const;

  // Blocks for a connection. After Shutdown, it returns none.
  UniqueFd Accept() const;
  void Shutdown() const;

 private:
  Listener(UniqueFd socket, uint16_t port)
      : socket_(std::move(socket)), port_(port) {}

  UniqueFd socket_;
  uint16_t port_;
};

absl::StatusOr<UniqueFd> ConnectTo(const std::string& address);

// Each returns false if the connection ends first.
bool SendAll(int socket, std::string_view data);
bool ReceiveAll(int socket, std::span<char> into);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_LOOPBACK_H_
