#ifndef FARSHORE_CLI_JOBFILE_FORMATS_SIGNATURE_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_SIGNATURE_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/file_format.h"

namespace farshore::cli {

inline constexpr size_t kSignatureBytes = 512;

// By up to kSignatureBytes from a file's start. No signature means raw bytes. A
// well-known format that is not among ours is refused by name.
absl::StatusOr<FileFormat> FormatOfSignature(std::string_view start);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_SIGNATURE_H_
