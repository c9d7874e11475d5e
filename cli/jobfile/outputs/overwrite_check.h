#ifndef FARSHORE_CLI_JOBFILE_OUTPUTS_OVERWRITE_CHECK_H_
#define FARSHORE_CLI_JOBFILE_OUTPUTS_OVERWRITE_CHECK_H_

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"

namespace farshore::cli {

// Finds the outputs that would replace an input. It compares inodes, so links
// and other spellings of a path do not hide one.
class OverwriteCheck {
 public:
  // `where` is the output's FILE:LINE, or its flag.
  void AddOutput(const std::string& where, const std::filesystem::path& path);

  // Has one line for each `where` that would replace any of `inputs`.
  absl::Status Against(std::span<const std::filesystem::path> inputs) const;

 private:
  // The `where` of each output that exists already.
  std::map<std::pair<dev_t, ino_t>, std::string> existing_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_OUTPUTS_OVERWRITE_CHECK_H_
