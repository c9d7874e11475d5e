#ifndef FARSHORE_CLI_JOBFILE_FORMATS_PNG_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_PNG_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

// Gives uint8, shaped height × width × channels.
absl::StatusOr<Array> DecodePng(std::string_view file);

// A picture is uint8, shaped height × width × 1 to 4 channels, or height ×
// width.
absl::Status CheckIsPicture(const Layout& layout);

absl::StatusOr<std::string> EncodePng(const Array& array);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_PNG_H_
