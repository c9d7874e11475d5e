#ifndef FARSHORE_CLI_JOBFILE_FILE_LIMITS_H_
#define FARSHORE_CLI_JOBFILE_FILE_LIMITS_H_

// Limits on the files that a job file names. docs/limits.md lists them.

#include <cstddef>
#include <cstdint>

#include "protocol/limits.h"

namespace farshore::cli {

inline constexpr size_t kMaxGlobAlternatives = 1024;
// A compressed input that has to be in memory whole, such as a picture.
inline constexpr uint64_t kMaxDecodedBytes = kGiB;
inline constexpr int kMaxJpegScans = 500;
inline constexpr uint64_t kMaxSafetensorsHeaderBytes = 16 * kMiB;
inline constexpr size_t kMaxInputErrorBytes = 4 * kKiB;

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FILE_LIMITS_H_
