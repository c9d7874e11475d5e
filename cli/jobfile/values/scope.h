#ifndef FARSHORE_CLI_JOBFILE_VALUES_SCOPE_H_
#define FARSHORE_CLI_JOBFILE_VALUES_SCOPE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

struct NamedBuffer {
  uint32_t number = 0;
  Layout layout;
  // Its description has a mistake or its file is unreadable, so it has neither
  // a number nor a layout.
  bool faulty = false;
};
// A task's buffers so far.
using NamedBuffers = std::map<std::string, NamedBuffer, std::less<>>;

using Variables = std::map<std::string, std::string, std::less<>>;

// What the names in one task's values stand for: the variables of `for_each`,
// and then the properties of its buffers, such as "photo.width".
struct Scope {
  absl::StatusOr<std::string> Lookup(std::string_view name) const;
  // Replaces each ${NAME} or ${ARITHMETIC}.
  absl::StatusOr<std::string> Substitute(std::string_view text) const;
  // The buffer, if `text` is "BUFFER.shape" or "${BUFFER.shape}".
  const NamedBuffer* OwnerOfShape(std::string_view text) const;

  Variables variables;
  NamedBuffers buffers;
  // Without `for_each` or `stages`, a "${" that uses no buffer is plain text.
  bool has_sweep = false;
  // `for_each` has a mistake, so any name might be one of its variables.
  bool lacks_variables = false;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_VALUES_SCOPE_H_
