#include "cli/jobfile/formats/file_format.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/jobfile/formats/csv_array.h"
#include "cli/jobfile/formats/jpeg.h"
#include "cli/jobfile/formats/png.h"
#include "cli/jobfile/formats/safetensors.h"
#include "common/text.h"

namespace farshore::cli {

namespace {

struct FormatEndings {
  std::string_view name;
  std::string_view endings;

  bool Has(std::string_view ending) const {
    for (const std::string_view own : absl::StrSplit(endings, ' ')) {
      if (own == ending) return true;
    }
    return false;
  }
};

// In the order of FileFormat.
constexpr auto kOwnFormats =
    std::to_array<FormatEndings>({{"raw", ".bin .raw"},
                                  {"npy", ".npy"},
                                  {"npz", ".npz"},
                                  {"safetensors", ".safetensors"},
                                  {"png", ".png"},
                                  {"jpeg", ".jpg .jpeg .jpe .jfif"},
                                  {"csv", ".csv"},
                                  {"tsv", ".tsv"}});

// As raw bytes, these would give numbers that mean nothing.
constexpr auto kForeignFormats = std::to_array<FormatEndings>({
    {"GIF", ".gif"},
    {"BMP", ".bmp .dib"},
    {"TIFF", ".tif .tiff"},
    {"WebP", ".webp"},
    {"HEIC", ".heic .heif"},
    {"AVIF", ".avif"},
    {"JPEG 2000", ".jp2 .j2k"},
    {"JPEG XL", ".jxl"},
    {"animated PNG", ".apng"},
    {"OpenEXR", ".exr"},
    {"Radiance HDR", ".hdr"},
    {"Netpbm", ".pbm .pgm .ppm .pnm .pam .pfm"},
    {"TGA", ".tga"},
    {"QOI", ".qoi"},
    {"icon", ".ico"},
    {"Photoshop", ".psd"},
    {"texture container", ".dds .ktx .ktx2"},
    {"camera raw", ".dng .cr2 .cr3 .nef .arw .orf .raf .rw2"},
    {"SVG", ".svg"},
    {"DICOM", ".dcm .dicom"},
    {"NIfTI", ".nii"},
    {"NRRD", ".nrrd"},
    {"MetaImage", ".mha"},
    {"MRC", ".mrc"},
    {"FITS", ".fits .fit"},
    {"WAV", ".wav"},
    {"audio", ".mp3 .flac .ogg .opus .aac .m4a .aif .aiff .wma"},
    {"video", ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .y4m"},
    {"3D model", ".obj .ply .stl .gltf .glb .fbx"},
    {"point cloud", ".pcd .las .xyz"},
    {"GRIB", ".grib"},
    {"HDF5", ".h5 .hdf5 .hdf"},
    {"NetCDF", ".nc"},
    {"MATLAB", ".mat"},
    {"Matrix Market", ".mtx"},
    {"R data", ".rds .rda .rdata"},
    {"PyTorch", ".pt .pth .ckpt"},
    {"pickle", ".pkl .pickle .joblib"},
    {"ONNX", ".onnx"},
    {"TensorFlow", ".pb .tflite .tfrecord .keras"},
    {"GGUF", ".gguf"},
    {"Parquet", ".parquet"},
    {"Arrow", ".arrow .feather"},
    {"Avro", ".avro"},
    {"SQLite", ".sqlite .sqlite3"},
    {"database", ".db"},
    {"ORC", ".orc"},
    {"MessagePack", ".msgpack"},
    {"SPSS", ".sav"},
    {"Stata", ".dta"},
    {"spreadsheet", ".xls .xlsx .xlsm .ods"},
    {"JSON", ".json .jsonl .ndjson"},
    {"YAML", ".yaml .yml"},
    {"TOML", ".toml"},
    {"XML", ".xml"},
    {"HTML", ".html .htm"},
    {"text", ".txt .md .log .tab .asc"},
    {"PDF", ".pdf"},
    {"office document", ".doc .docx .ppt .pptx .odt .rtf"},
    {"ZIP", ".zip"},
    {"gzip", ".gz .tgz"},
    {"archive", ".tar .bz2 .xz .zst .lz4 .7z .rar"},
});

std::string OwnFormatNames() {
  return absl::StrJoin(kOwnFormats, ", ",
                       [](std::string* out, const FormatEndings& format) {
                         *out += format.name;
                       });
}

}  // namespace

std::string_view FormatName(FileFormat format) {
  return kOwnFormats[static_cast<size_t>(format)].name;
}

absl::StatusOr<FileFormat> FormatNamed(std::string_view name) {
  for (size_t i = 0; i < kOwnFormats.size(); ++i) {
    if (kOwnFormats[i].Has(absl::StrCat(".", name))) {
      return static_cast<FileFormat>(i);
    }
  }
  return FormatError("unknown format ", Quoted(name), "; the formats are ",
                     OwnFormatNames());
}

absl::StatusOr<FileFormat> FormatOfFile(const std::filesystem::path& path) {
  const std::string ending = absl::AsciiStrToLower(path.extension().native());
  for (size_t i = 0; i < kOwnFormats.size(); ++i) {
    if (kOwnFormats[i].Has(ending)) return static_cast<FileFormat>(i);
  }
  for (const FormatEndings& format : kForeignFormats) {
    if (format.Has(ending)) return ForeignFormatError(format.name);
  }
  return FileFormat::kRaw;
}

bool HasKnownEnding(const std::filesystem::path& path) {
  const std::string ending = absl::AsciiStrToLower(path.extension().native());
  const auto has = [&](const FormatEndings& format) {
    return format.Has(ending);
  };
  return std::ranges::any_of(kOwnFormats, has) ||
         std::ranges::any_of(kForeignFormats, has);
}

absl::Status ForeignFormatError(std::string_view format) {
  return FormatError(format, " files are neither read nor written; use one of ",
                     OwnFormatNames(),
                     ", or give `format: raw` for the bytes as they are");
}

absl::Status CheckFitsFormat(const Layout& layout, FileFormat format) {
  if (format == FileFormat::kPng) return CheckFitsPng(layout);
  if (format == FileFormat::kJpeg) return CheckFitsJpeg(layout);
  if (format == FileFormat::kSafetensors) return CheckFitsSafetensors(layout);
  return IsTable(format) ? CheckFitsCsv(layout) : absl::OkStatus();
}

}  // namespace farshore::cli
