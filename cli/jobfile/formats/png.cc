#include "cli/jobfile/formats/png.h"

#include <png.h>

#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace farshore::cli {

namespace {

// libpng's own default limit.
constexpr uint64_t kMaxSide = 1'000'000;

absl::Status ErrorOf(const png_image& image) {
  return absl::InvalidArgumentError(absl::StrCat("bad PNG: ", image.message));
}

// Strips ancillary chunks except tRNS, since libpng's simple reader would
// convert samples according to the gamma and colour chunks. Truncated or
// damaged data is kept, so that libpng reports it.
std::string WithoutOptionalChunks(std::string_view file) {
  constexpr size_t kSignature = 8;
  // A length and a type before the data, and a checksum after it.
  constexpr size_t kFrame = 12;
  std::string kept(file.substr(0, kSignature));
  for (file.remove_prefix(kept.size()); file.size() >= kFrame;) {
    const std::string_view chunk = file.substr(
        0, kFrame +
               png_get_uint_32(reinterpret_cast<png_const_bytep>(file.data())));
    if (!absl::ascii_islower(chunk[4]) || chunk.substr(4, 4) == "tRNS")
      kept += chunk;
    file.remove_prefix(chunk.size());
  }
  return kept.append(file);
}

}  // namespace

absl::StatusOr<Array> DecodePng(std::string_view file) {
  const std::string plain = WithoutOptionalChunks(file);
  png_image image{.version = PNG_IMAGE_VERSION};
  const absl::Cleanup release = [&] { png_image_free(&image); };
  if (!png_image_begin_read_from_memory(&image, plain.data(), plain.size())) {
    return ErrorOf(image);
  }
  if (image.format & PNG_FORMAT_FLAG_LINEAR) {
    return absl::InvalidArgumentError(
        "the PNG has 16 bits a channel, and only 8 are read");
  }
  image.format &= ~PNG_FORMAT_FLAG_COLORMAP;
  Array array{
      {kUint8,
       {image.height, image.width, PNG_IMAGE_PIXEL_CHANNELS(image.format)}}};
  const uint64_t bytes = array.layout.Bytes().value_or(UINT64_MAX);
  if (bytes > UINT32_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("the PNG is over 4 GiB: ", array.layout.ToString()));
  }
  array.data.resize(bytes);
  if (!png_image_finish_read(&image, nullptr, array.data.data(), 0, nullptr)) {
    return ErrorOf(image);
  }
  return array;
}

absl::Status CheckIsPicture(const Layout& layout) {
  const std::vector<uint64_t>& shape = layout.shape;
  const auto within = [](uint64_t extent, uint64_t most) {
    return extent >= 1 && extent <= most;
  };
  if (layout.dtype == kUint8 &&
      (shape.size() == 2 || (shape.size() == 3 && within(shape[2], 4))) &&
      within(shape[0], kMaxSide) && within(shape[1], kMaxSide)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "a PNG takes uint8 [height, width, 1 to 4 channels], and the buffer is ",
      layout.ToString()));
}

absl::StatusOr<std::string> EncodePng(const Array& array) {
  ABSL_RETURN_IF_ERROR(CheckIsPicture(array.layout));
  const std::vector<uint64_t>& shape = array.layout.shape;
  constexpr std::array<png_uint_32, 4> kFormats = {
      PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(shape[1]),
                  .height = static_cast<png_uint_32>(shape[0]),
                  .format = kFormats[shape.size() == 3 ? shape[2] - 1 : 0]};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (!png_image_write_to_memory(&image, file.data(), &size, 0,
                                 array.data.data(), 0, nullptr)) {
    return ErrorOf(image);
  }
  file.resize(size);
  return file;
}

}  // namespace farshore::cli
