#include "cli/jobfile/formats/picture.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "cli/jobfile/file_limits.h"
#include "cli/jobfile/formats/jpeg.h"
#include "cli/jobfile/formats/png.h"
#include "cli/jobfile/formats/signature.h"
#include "common/status.h"
#include "common/text.h"

namespace farshore::cli {

absl::StatusOr<Array> DecodePicture(std::string_view file) {
  if (file.starts_with("\x89PNG")) return DecodePng(file);
  if (file.starts_with("\xFF\xD8")) return DecodeJpeg(file);
  if (file.empty()) return FormatError("the file is empty");
  ABSL_RETURN_IF_ERROR(
      InContext("its name is misleading",
                FormatOfSignature(file.substr(0, kSignatureBytes)).status()));
  return FormatError("this is neither a PNG nor a JPEG: it starts with ",
                     Quoted(file.substr(0, 16)));
}

absl::Status CheckClaimedPicture(const Layout& layout, uint64_t most_pixels) {
  if (layout.Bytes().value_or(UINT64_MAX) > kMaxDecodedBytes) {
    return FormatError("the picture is ", layout.ToString(),
                       ", and the limit is ", FormatBytes(kMaxDecodedBytes));
  }
  if (layout.shape[0] * layout.shape[1] > most_pixels) {
    return FormatError("the file is cut off: it is too short for ",
                       layout.ToString());
  }
  return absl::OkStatus();
}

uint64_t ChannelsOfPicture(const Layout& layout, uint64_t longest_side) {
  const std::vector<uint64_t>& shape = layout.shape;
  if (shape.size() < 2 || shape.size() > 3 ||
      std::min(shape[0], shape[1]) == 0 ||
      std::max(shape[0], shape[1]) > longest_side) {
    return 0;
  }
  return shape.size() == 3 ? shape[2] : 1;
}

}  // namespace farshore::cli
