#ifndef FARSHORE_CLI_JOBFILE_INPUTS_GLOB_H_
#define FARSHORE_CLI_JOBFILE_INPUTS_GLOB_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace farshore::cli {

struct Glob {
  // Has *, ?, [...], {a,b} and **, which is any number of folders. No wildcard
  // matches a leading dot.
  std::string pattern;
  bool ignore_case = false;
};

struct GlobMatch {
  std::string path;
  // The length of the pattern's leading folders that have no wildcard.
  size_t base = 0;
  // Unless OK, `path` is a folder that cannot be listed.
  absl::Status error;
};

// The files that match, sorted. A relative pattern and its results are relative
// to `folder`. ** does not enter the folder `skip`. A folder that cannot be
// listed is among the results, so that its files are not silently missing.
absl::StatusOr<std::vector<GlobMatch>> FindFiles(
    const std::filesystem::path& folder, const Glob& glob,
    const std::filesystem::path& skip = {});

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_INPUTS_GLOB_H_
