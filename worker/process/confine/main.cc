// farshore-confine: restricts itself, and then becomes another program.
//
//   [--read PATH | --device PATH | --write FOLDER]... -- PROGRAM [ARGUMENT]...

#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <string_view>

#include "absl/status/status_macros.h"
#include "worker/process/confine/restrict.h"

namespace farshore::confine {
namespace {

// Returns only on failure.
absl::Status ConfineAndRun(char** arguments) {
  FileGrants grants;
  for (; arguments[0] && arguments[1]; arguments += 2) {
    const std::string_view flag = arguments[0];
    if (flag == "--read") {
      grants.readable.emplace_back(arguments[1]);
    } else if (flag == "--device") {
      grants.devices.emplace_back(arguments[1]);
    } else if (flag == "--write") {
      grants.writable.emplace_back(arguments[1]);
    } else if (flag == "--") {
      ABSL_RETURN_IF_ERROR(RestrictFiles(grants));
      if (HasSeccomp()) ABSL_RETURN_IF_ERROR(RestrictSystemCalls());
      execv(arguments[1], arguments + 1);
      return absl::ErrnoToStatus(errno, arguments[1]);
    } else {
      break;
    }
  }
  return absl::InvalidArgumentError(
      "it is started by `farshore worker`, not by hand");
}

}  // namespace
}  // namespace farshore::confine

int main(int /*argc*/, char** argv) {
  const absl::Status failure = farshore::confine::ConfineAndRun(argv + 1);
  std::cerr << "farshore-confine: " << failure.message() << "\n";
  return 2;
}
