#ifndef FARSHORE_CLI_JOBFILE_FORMATS_PICTURE_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_PICTURE_H_

// What PNG and JPEG have in common.

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

// Decodes a PNG or a JPEG, by its first bytes: many are saved under the other's
// ending.
absl::StatusOr<Array> DecodePicture(std::string_view file);

// Call it before allocating what a header claims. `most_pixels` is what the
// file's bytes could encode at best.
absl::Status CheckClaimedPicture(const Layout& layout, uint64_t most_pixels);

// The channels of height × width, perhaps × channels, or 0 for any other shape
// or for a side outside 1 to `longest_side`.
uint64_t ChannelsOfPicture(const Layout& layout, uint64_t longest_side);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_PICTURE_H_
