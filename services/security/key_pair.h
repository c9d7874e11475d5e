#ifndef FARSHORE_SERVICES_SECURITY_KEY_PAIR_H_
#define FARSHORE_SERVICES_SECURITY_KEY_PAIR_H_

#include <openssl/types.h>

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/threads/ticker.h"
#include "rpc/address.h"

namespace farshore {

// A server's certificate chain and private key, as PEM.
struct KeyPair {
  static absl::StatusOr<KeyPair> Read(const Exposure& server);
  absl::Status Present(SSL& connection) const;
  bool operator==(const KeyPair&) const = default;

  std::string chain;
  std::string key;
};

// Reloads a server's certificate and key when their files change. While the
// files are unusable, the last good pair stays in use.
class KeyPairWatcher {
 public:
  // Calls `use` at once, and later on another thread with each new pair.
  absl::Status Start(Exposure server, std::function<void(const KeyPair&)> use);

 private:
  Ticker ticker_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SECURITY_KEY_PAIR_H_
