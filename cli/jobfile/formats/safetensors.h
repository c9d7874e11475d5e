#ifndef FARSHORE_CLI_JOBFILE_FORMATS_SAFETENSORS_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_SAFETENSORS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/stream.h"
#include "common/os/file.h"

namespace farshore::cli {

// The header's one entry that is no tensor.
inline constexpr std::string_view kMetadataKey = "__metadata__";

// One tensor of a file of `size` bytes. See ChooseArray for `key`. Devices have
// no bfloat16 here, so BF16 widens to float32, which loses nothing.
absl::StatusOr<ArrayStream> OpenSafetensors(UniqueFd file, uint64_t size,
                                            std::string_view key);

absl::Status CheckFitsSafetensors(const Layout& layout);
absl::Status WriteSafetensors(std::span<const NamedArray> arrays,
                              PieceSink sink);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_SAFETENSORS_H_
