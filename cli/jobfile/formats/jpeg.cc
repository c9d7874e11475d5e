#include "cli/jobfile/formats/jpeg.h"

// clang-format off: libjpeg's headers need these before them, in this order.
#include <cstddef>
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <libexif/exif-data.h>

#include <array>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "cli/jobfile/file_limits.h"
#include "cli/jobfile/formats/picture.h"

namespace farshore::cli {

namespace {

// Turns libjpeg's errors, and its warnings of lost data, into a status.
class JpegErrors : public jpeg_error_mgr {
 public:
  JpegErrors() {
    jpeg_std_error(this);
    error_exit = Fail;
    emit_message = Warn;
  }

  // An error jumps out of `calls`, which therefore must own nothing.
  absl::Status Call(absl::FunctionRef<void()> calls) {
    // NOLINTNEXTLINE(cert-err52-cpp, modernize-avoid-setjmp-longjmp)
    if (setjmp(jump_) != 0) return FormatError("bad JPEG: ", message_.data());
    calls();
    return absl::OkStatus();
  }

 private:
  [[noreturn]] static void Fail(j_common_ptr codec) {
    auto& self = *static_cast<JpegErrors*>(codec->err);
    self.format_message(codec, self.message_.data());
    // NOLINTNEXTLINE(cert-err52-cpp, modernize-avoid-setjmp-longjmp)
    std::longjmp(self.jump_, 1);
  }

  static void Warn(j_common_ptr codec, int level) {
    // Some cameras pad a scan. Many spare bytes mean that decoding lost its
    // way.
    constexpr int kMostPadding = 16;
    const int code = codec->err->msg_code;
    const bool harmless =
        level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL ||
        code == JWRN_ADOBE_XFORM ||
        (code == JWRN_EXTRANEOUS_DATA &&
         (codec->err->msg_parm.i[0] <= kMostPadding ||
          reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number == 0));
    if (!harmless) Fail(codec);
  }

  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

// From 1 to 8, where 1 is upright.
int ExifOrientation(const jpeg_decompress_struct& jpeg) {
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker;
       marker = marker->next) {
    const std::string_view bytes(reinterpret_cast<const char*>(marker->data),
                                 marker->data_length);
    if (!bytes.starts_with("Exif")) continue;
    const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
        exif_data_new_from_data(marker->data, marker->data_length),
        exif_data_unref);
    const ExifEntry* entry = exif
                                 ? exif_content_get_entry(exif->ifd[EXIF_IFD_0],
                                                          EXIF_TAG_ORIENTATION)
                                 : nullptr;
    if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) break;
    const int value =
        exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
    return value >= 1 && value <= 8 ? value : 1;
  }
  return 1;
}

Array Upright(Array stored, int orientation) {
  if (orientation == 1) return stored;
  const size_t height = stored.layout.shape[0];
  const size_t width = stored.layout.shape[1];
  const size_t channels = stored.layout.shape[2];
  // The stored picture is mirrored first, and then perhaps transposed.
  const bool transpose = orientation >= 5;
  const bool mirror_x =
      orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirror_y = orientation == 3 || orientation == 4 ||
                        orientation == 6 || orientation == 7;
  Array upright{stored.layout, std::string(stored.data.size(), '\0')};
  if (transpose) std::swap(upright.layout.shape[0], upright.layout.shape[1]);
  for (size_t y = 0; y < height; ++y) {
    const size_t row = mirror_y ? height - 1 - y : y;
    for (size_t x = 0; x < width; ++x) {
      const size_t column = mirror_x ? width - 1 - x : x;
      const size_t to =
          transpose ? (column * height) + row : (row * width) + column;
      std::memcpy(&upright.data[to * channels],
                  &stored.data[((y * width) + x) * channels], channels);
    }
  }
  return upright;
}

// Each scan of a progressive file passes over the whole picture.
absl::Status ConsumeScans(jpeg_decompress_struct& jpeg, JpegErrors& errors) {
  ABSL_RETURN_IF_ERROR(errors.Call([&] {
    while (jpeg.input_scan_number <= kMaxJpegScans &&
           jpeg_consume_input(&jpeg) != JPEG_REACHED_EOI) {
    }
  }));
  if (jpeg.input_scan_number > kMaxJpegScans) {
    return FormatError("the JPEG has more than ", kMaxJpegScans, " scans");
  }
  return errors.Call([&] { jpeg_start_output(&jpeg, jpeg.input_scan_number); });
}

}  // namespace

absl::StatusOr<Array> DecodeJpeg(std::string_view file) {
  JpegErrors errors;
  jpeg_decompress_struct jpeg{.err = &errors};
  const absl::Cleanup release = [&] { jpeg_destroy_decompress(&jpeg); };
  ABSL_RETURN_IF_ERROR(errors.Call([&] {
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()),
                 file.size());
    jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg, TRUE);
    jpeg.buffered_image = jpeg_has_multiple_scans(&jpeg);
  }));
  if (jpeg.out_color_space != JCS_GRAYSCALE &&
      jpeg.out_color_space != JCS_RGB) {
    return FormatError("the JPEG is CMYK, or otherwise neither grey nor RGB");
  }
  Array array{{kUint8,
               {jpeg.image_height, jpeg.image_width,
                static_cast<uint64_t>(jpeg.num_components)}}};
  // Huffman codes spend at least a bit on each block of 64 pixels.
  ABSL_RETURN_IF_ERROR(CheckClaimedPicture(
      array.layout, jpeg.arith_code ? UINT64_MAX : 8 * 64 * file.size()));
  const int orientation = ExifOrientation(jpeg);

  ABSL_RETURN_IF_ERROR(errors.Call([&] { jpeg_start_decompress(&jpeg); }));
  if (jpeg.buffered_image) ABSL_RETURN_IF_ERROR(ConsumeScans(jpeg, errors));
  array.data.resize(*array.layout.Bytes());
  ABSL_RETURN_IF_ERROR(errors.Call([&] {
    const size_t row_bytes = array.data.size() / jpeg.output_height;
    while (jpeg.output_scanline < jpeg.output_height) {
      auto* row = reinterpret_cast<JSAMPROW>(
          &array.data[jpeg.output_scanline * row_bytes]);
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
    if (jpeg.buffered_image) jpeg_finish_output(&jpeg);
    jpeg_finish_decompress(&jpeg);
  }));
  return Upright(std::move(array), orientation);
}

absl::Status CheckFitsJpeg(const Layout& layout) {
  const uint64_t channels = ChannelsOfPicture(layout, JPEG_MAX_DIMENSION);
  if (layout.dtype == kUint8 && (channels == 1 || channels == 3)) {
    return absl::OkStatus();
  }
  return FormatError(
      "a JPEG takes uint8 [height, width, 1 or 3 channels] with sides of up "
      "to ",
      JPEG_MAX_DIMENSION, ", and the buffer is ", layout.ToString());
}

absl::StatusOr<std::string> EncodeJpeg(const Array& array, int quality) {
  ABSL_RETURN_IF_ERROR(CheckFitsJpeg(array.layout));
  JpegErrors errors;
  jpeg_compress_struct jpeg{.err = &errors};
  unsigned char* file = nullptr;
  size_t size = 0;
  const absl::Cleanup release = [&] {
    jpeg_destroy_compress(&jpeg);
    std::free(file);
  };
  ABSL_RETURN_IF_ERROR(errors.Call([&] {
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &file, &size);
    jpeg.image_height = array.layout.shape[0];
    jpeg.image_width = array.layout.shape[1];
    jpeg.input_components =
        static_cast<int>(ChannelsOfPicture(array.layout, JPEG_MAX_DIMENSION));
    jpeg.in_color_space = jpeg.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, quality, TRUE);
    jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&jpeg, TRUE);
    const size_t row_bytes = array.data.size() / jpeg.image_height;
    while (jpeg.next_scanline < jpeg.image_height) {
      // libjpeg only reads it.
      auto* row = reinterpret_cast<JSAMPROW>(
          const_cast<char*>(&array.data[jpeg.next_scanline * row_bytes]));
      jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
  }));
  return std::string(reinterpret_cast<const char*>(file), size);
}

}  // namespace farshore::cli
