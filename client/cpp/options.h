#ifndef FARSHORE_CLIENT_CPP_OPTIONS_H_
#define FARSHORE_CLIENT_CPP_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "protocol/limits.h"
#include "rpc/credentials.h"

namespace farshore::client {

// How a session's calls travel.
enum class Path : uint8_t {
  // Straight to the worker while it can be reached, else through the scheduler.
  kAuto,
  kDirect,
  kRelay,
};

struct Options {
  Path path = Path::kAuto;
  // How long to keep trying a server that has stopped answering.
  absl::Duration patience = absl::Seconds(30);
  // How long one batch may take. Exceeding it ends a session that is not
  // recoverable. The time of bulk copies does not count.
  absl::Duration timeout = kDefaultTimeout;
  // Memory for copies of the latest uploads, which are sent again if the
  // cluster evicts them.
  uint64_t kept_upload_bytes = 256 * kMiB;
  // Gets what kernels print, during a call of the session, which it must not
  // use. Null: that goes to standard output.
  std::function<void(std::string_view)> output;
  // Unset: loaded from the environment, as by Credentials::Load.
  std::optional<Credentials> credentials;
  // Shown as the owner's host of sessions and jobs. Empty: this machine's name.
  std::string host;
};

// Reports how many bytes of a long transfer are done. Called on the caller's
// thread, several times a second. May be null.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_OPTIONS_H_
