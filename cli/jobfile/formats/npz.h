#ifndef FARSHORE_CLI_JOBFILE_FORMATS_NPZ_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_NPZ_H_

#include <filesystem>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/stream.h"
#include "common/os/file.h"

namespace farshore::cli {

// One array of a file from numpy.savez or savez_compressed. See ChooseArray for
// `key`. A wrong checksum shows when the last bytes are read.
absl::StatusOr<ArrayStream> OpenNpz(UniqueFd file, std::string_view key);

// Replaces `path` whole, or not at all. Does not compress.
absl::Status WriteNpz(std::span<const NamedArray> arrays,
                      const std::filesystem::path& path);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_NPZ_H_
