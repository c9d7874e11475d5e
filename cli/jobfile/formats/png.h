#ifndef FARSHORE_CLI_JOBFILE_FORMATS_PNG_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_PNG_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

// Gives uint8 or uint16, shaped height × width × channels. A palette becomes
// RGB, a transparent colour becomes alpha, and grey of under 8 bits is scaled
// to
// 8. No gamma or colour profile is applied.
absl::StatusOr<Array> DecodePng(std::string_view file);

absl::Status CheckFitsPng(const Layout& layout);
absl::StatusOr<std::string> EncodePng(const Array& array);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_PNG_H_
