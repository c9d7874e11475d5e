#ifndef FARSHORE_CLI_JOBFILE_FORMATS_JPEG_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_JPEG_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

inline constexpr int kDefaultJpegQuality = 95;

// Gives uint8, shaped height × width × 1 (grey) or 3 (RGB), and turned upright
// as its EXIF orientation says. Damage that libjpeg would paint over is an
// error.
absl::StatusOr<Array> DecodeJpeg(std::string_view file);

absl::Status CheckFitsJpeg(const Layout& layout);
// `quality` is from 1 to 100. Colour is not subsampled.
absl::StatusOr<std::string> EncodeJpeg(const Array& array,
                                       int quality = kDefaultJpegQuality);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_JPEG_H_
