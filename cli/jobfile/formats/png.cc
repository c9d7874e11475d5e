#include "cli/jobfile/formats/png.h"

#include <png.h>

#include <array>
#include <csetjmp>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "cli/jobfile/formats/picture.h"

namespace farshore::cli {

namespace {

// libpng's own default limit.
constexpr uint64_t kLongestPngSide = 1'000'000;

[[noreturn]] void OnPngError(png_structp png, png_const_charp message) {
  *static_cast<std::string*>(png_get_error_ptr(png)) = message;
  png_longjmp(png, 1);
}

void OnPngWarning(png_structp, png_const_charp) {}

// An error jumps out of `calls`, which therefore must own nothing.
absl::Status CallLibpng(png_structp png, absl::FunctionRef<void()> calls) {
  // NOLINTNEXTLINE(cert-err52-cpp, modernize-avoid-setjmp-longjmp)
  if (setjmp(png_jmpbuf(png)) != 0) {
    return FormatError("bad PNG: ",
                       *static_cast<std::string*>(png_get_error_ptr(png)));
  }
  calls();
  return absl::OkStatus();
}

void ReadPngBytes(png_structp png, png_bytep into, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < size) png_error(png, "the file is cut off");
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(into), size));
}

void WritePngBytes(png_structp png, png_bytep bytes, size_t size) {
  static_cast<std::string*>(png_get_io_ptr(png))
      ->append(reinterpret_cast<const char*>(bytes), size);
}

}  // namespace

absl::StatusOr<Array> DecodePng(std::string_view file) {
  // Deflate shrinks its input 1,032 times at best.
  const uint64_t most_bits = uint64_t{8} * 1032 * file.size();
  std::string error;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &error,
                                           OnPngError, OnPngWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup release = [&] {
    png_destroy_read_struct(&png, &info, nullptr);
  };
  if (!info) return absl::ResourceExhaustedError("cannot start libpng");
  int pixel_bits = 0;
  int passes = 0;
  ABSL_RETURN_IF_ERROR(CallLibpng(png, [&] {
    png_set_read_fn(png, &file, ReadPngBytes);
    // Skips every optional chunk but tRNS.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    // For a clearer message than libpng's, below.
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    if (png_get_image_width(png, info) > kLongestPngSide ||
        png_get_image_height(png, info) > kLongestPngSide) {
      png_error(png, "a side is past the limit of 1,000,000 pixels");
    }
    pixel_bits = png_get_bit_depth(png, info) * png_get_channels(png, info);
    png_set_expand(png);
    png_set_swap(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  }));
  Array array{{png_get_bit_depth(png, info) == 16 ? kUint16 : kUint8,
               {png_get_image_height(png, info), png_get_image_width(png, info),
                png_get_channels(png, info)}}};
  ABSL_RETURN_IF_ERROR(
      CheckClaimedPicture(array.layout, most_bits / pixel_bits));
  array.data.resize(*array.layout.Bytes());
  const size_t row = png_get_rowbytes(png, info);
  ABSL_RETURN_IF_ERROR(CallLibpng(png, [&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t at = 0; at < array.data.size(); at += row) {
        png_read_row(png, reinterpret_cast<png_bytep>(&array.data[at]),
                     nullptr);
      }
    }
  }));
  return array;
}

absl::Status CheckFitsPng(const Layout& layout) {
  const uint64_t channels = ChannelsOfPicture(layout, kLongestPngSide);
  if ((layout.dtype == kUint8 || layout.dtype == kUint16) && channels >= 1 &&
      channels <= 4) {
    return absl::OkStatus();
  }
  return FormatError(
      "a PNG takes uint8 or uint16 [height, width, 1 to 4 channels], and the "
      "buffer is ",
      layout.ToString());
}

absl::StatusOr<std::string> EncodePng(const Array& array) {
  const Layout& layout = array.layout;
  ABSL_RETURN_IF_ERROR(CheckFitsPng(layout));
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
  std::string error;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &error,
                                            OnPngError, OnPngWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup release = [&] { png_destroy_write_struct(&png, &info); };
  if (!info) return absl::ResourceExhaustedError("cannot start libpng");
  std::string file;
  ABSL_RETURN_IF_ERROR(CallLibpng(png, [&] {
    png_set_write_fn(png, &file, WritePngBytes, [](png_structp) {});
    png_set_IHDR(png, info, layout.shape[1], layout.shape[0],
                 8 * layout.dtype.size,
                 kColourTypes[ChannelsOfPicture(layout, kLongestPngSide) - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_set_swap(png);
    const size_t row = array.data.size() / layout.shape[0];
    for (size_t at = 0; at < array.data.size(); at += row) {
      png_write_row(png, reinterpret_cast<png_const_bytep>(&array.data[at]));
    }
    png_write_end(png, nullptr);
  }));
  return file;
}

}  // namespace farshore::cli
