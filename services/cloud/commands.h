#ifndef FARSHORE_SERVICES_CLOUD_COMMANDS_H_
#define FARSHORE_SERVICES_CLOUD_COMMANDS_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace farshore::cloud {

// The commands of the CLOUD protocol. Their string views point into the request
// body.

// An entry point, and the digest of its source.
using ProgramKey = std::pair<std::string_view, std::string_view>;

struct BufferAlloc {
  int64_t buffer = 0;
  uint64_t size = 0;
  bool host = false;
};
struct BufferFree {
  int64_t buffer = 0;
};
struct CopyIn {
  int64_t buffer = 0;
  std::string_view data;
};
struct CopyOut {
  int64_t buffer = 0;
};
struct ProgramAlloc {
  ProgramKey program;
  std::string_view source;
};
struct ProgramFree {
  ProgramKey program;
};
struct ProgramExec {
  ProgramKey program;
  std::vector<int64_t> buffers;
  std::vector<int64_t> values;
  // `groups` and `threads` have three dimensions each.
  std::vector<int64_t> groups;
  std::vector<int64_t> threads;
  bool wait = false;
};

using Command = std::variant<BufferAlloc, BufferFree, CopyIn, CopyOut,
                             ProgramAlloc, ProgramFree, ProgramExec>;

// Reads the body of POST /batch, and verifies each record. InvalidArgument says
// what is wrong with it.
absl::StatusOr<std::vector<Command>> ParseCommands(std::string_view body);

}  // namespace farshore::cloud

#endif  // FARSHORE_SERVICES_CLOUD_COMMANDS_H_
