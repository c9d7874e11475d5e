#include "cli/jobfile/formats/signature.h"

#include <array>
#include <deque>

#include "absl/base/no_destructor.h"
#include "re2/re2.h"

namespace farshore::cli {

namespace {

struct Signature {
  // One of our own formats has the name that FormatNamed takes.
  std::string_view format;
  std::string_view pattern;
};

// Each fixes about four bytes or more, so raw numbers hardly ever match. The
// first match counts.
constexpr auto kSignatures = std::to_array<Signature>({
    {"png", R"(\x89PNG\r\n\x1A\n)"},
    {"jpeg", R"(\xFF\xD8\xFF[\xC0-\xC4\xDB\xDD\xE0-\xEF\xFE])"},
    {"npy", R"(\x93NUMPY)"},
    {"npz", R"(PK\x03\x04.{26}[^\x00-\x1F]*\.npy)"},
    {"safetensors", R"(.{4}\x00{4}\{\s*".*(dtype|__metadata__))"},
    {"GIF", "GIF8[79]a"},
    {"BMP", R"(BM.{4}\x00{4}.{4}[\x0C\x28\x34\x38\x6C\x7C]\x00{3})"},
    {"TIFF", R"(II[*+]\x00|MM\x00[*+])"},
    {"WebP", "RIFF.{4}WEBP"},
    {"AVIF", ".{4}ftypavi[fs]"},
    {"HEIC", ".{4}ftyp(hei|hev|mif1)"},
    {"JPEG 2000", R"(\x00{3}\x0CjP  |\xFF\x4F\xFF\x51)"},
    {"JPEG XL", R"(\x00{3}\x0CJXL )"},
    {"OpenEXR", R"(v/1\x01\x02)"},
    {"Radiance HDR", R"(#\?(RADIANCE|RGBE))"},
    {"Netpbm", R"(P[1-6Ff]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s)"},
    {"QOI", "qoif"},
    {"Photoshop", R"(8BPS\x00)"},
    {"texture container", R"(DDS \x7C|\xABKTX )"},
    {"DICOM", ".{128}DICM"},
    {"NIfTI", R"(.{344}n\+1\x00|.{4}n\+2\x00)"},
    {"NRRD", "NRRD000"},
    {"FITS", "SIMPLE  ="},
    {"WAV", "RIFF.{4}WAVE"},
    {"audio", R"(fLaC|OggS\x00|ID3[\x02-\x04]\x00|FORM.{4}AIF)"},
    {"video", R"(.{4}ftyp|RIFF.{4}AVI |\x1A\x45\xDF\xA3|YUV4MPEG2)"},
    {"3D model", R"(glTF\x02|ply\r?\nformat)"},
    {"HDF5", R"(\x89HDF\r\n\x1A\n)"},
    {"NetCDF", R"(CDF[\x01\x02\x05])"},
    {"MATLAB", R"(MATLAB \d\.\d MAT)"},
    {"GGUF", "GGUF"},
    {"Parquet", "PAR1"},
    {"Arrow", "ARROW1"},
    {"SQLite", "SQLite format 3"},
    {"XML", R"(<\?xml )"},
    {"PDF", "%PDF-"},
    {"office document", R"(\xD0\xCF\x11\xE0\xA1\xB1)"},
    {"ZIP", R"(PK\x03\x04)"},
    {"gzip", R"(\x1F\x8B\x08[\x00-\x1F].{4}[\x00\x02\x04][\x00-\x0D\xFF])"},
    {"archive",
     R"(BZh\d1AY&SY|\xFD7zXZ\x00|\x28\xB5\x2F\xFD|7z\xBC\xAF|Rar!\x1A|.{257}ustar)"},
});

std::deque<RE2> CompileSignatures() {
  RE2::Options options(RE2::Latin1);
  options.set_dot_nl(true);
  std::deque<RE2> patterns;
  for (const Signature& signature : kSignatures) {
    patterns.emplace_back(signature.pattern, options);
  }
  return patterns;
}

}  // namespace

absl::StatusOr<FileFormat> FormatOfSignature(std::string_view start) {
  static const absl::NoDestructor<std::deque<RE2>> patterns(
      CompileSignatures());
  for (size_t i = 0; i < kSignatures.size(); ++i) {
    if (!RE2::Consume(&start, (*patterns)[i])) continue;
    absl::StatusOr<FileFormat> own = FormatNamed(kSignatures[i].format);
    return own.ok() ? own : ForeignFormatError(kSignatures[i].format);
  }
  return FileFormat::kRaw;
}

}  // namespace farshore::cli
