#include "cli/jobfile/outputs/job_outputs.h"

#include <algorithm>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "cli/jobfile/formats/csv_array.h"
#include "cli/jobfile/formats/npz.h"
#include "cli/jobfile/formats/png.h"
#include "cli/jobfile/formats/safetensors.h"
#include "common/os/file.h"
#include "common/status.h"
#include "common/text.h"
#include "farshore/internal/v1/reports.pb.h"
#include "google/protobuf/json/json.h"
#include "protocol/limits.h"
#include "re2/re2.h"

namespace farshore::cli {

namespace {

constexpr uint32_t kNoteFormat = 1;

absl::Status NoteMismatch() {
  return FormatError("its note does not describe its bytes");
}

// Whether the file is written piece by piece.
bool IsStreamed(const NotedOutput& noted) {
  const FileFormat format = noted.form.format;
  return format == FileFormat::kRaw || IsArchive(format) ||
         (format == FileFormat::kNpy && noted.layout &&
          noted.form.npy.byte_order == std::endian::little);
}

absl::Status SendPart(const OutputFile::Part& part, ContentReader read,
                      PieceSink sink) {
  uint64_t size = 0;
  ABSL_RETURN_IF_ERROR(read(part.content, [&](std::string_view piece) {
    size += piece.size();
    return sink(piece);
  }));
  const std::optional<Layout>& layout = part.noted.layout;
  return !layout || layout->Bytes() == size ? absl::OkStatus() : NoteMismatch();
}

absl::StatusOr<std::string> EncodeWhole(const OutputFile::Part& part,
                                        ContentReader read) {
  Array array;
  ABSL_RETURN_IF_ERROR(SendPart(part, read, [&](std::string_view piece) {
    array.data += piece;
    return absl::OkStatus();
  }));
  array.layout =
      part.noted.layout.value_or(Layout{kUint8, {array.data.size()}});
  const OutputForm& form = part.noted.form;
  if (form.format == FileFormat::kPng) return EncodePng(array);
  if (form.format == FileFormat::kJpeg) return EncodeJpeg(array, form.quality);
  if (form.format == FileFormat::kCsv) return EncodeCsv(array, ',');
  if (form.format == FileFormat::kTsv) return EncodeCsv(array, '\t');
  return EncodeNpy(std::move(array), form.npy);
}

std::vector<NamedArray> ArraysOfArchive(const OutputFile& file,
                                        ContentReader read) {
  std::vector<NamedArray> arrays;
  arrays.reserve(file.parts.size());
  for (const OutputFile::Part& part : file.parts) {
    arrays.push_back(
        {part.noted.form.key, *part.noted.layout,
         [&part, read](PieceSink sink) { return SendPart(part, read, sink); }});
  }
  return arrays;
}

absl::Status SendFile(const OutputFile& file, ContentReader read,
                      PieceSink sink) {
  const OutputFile::Part& part = file.parts.at(0);
  const OutputForm& form = part.noted.form;
  if (!IsStreamed(part.noted)) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, EncodeWhole(part, read));
    return sink(bytes);
  }
  if (form.format == FileFormat::kSafetensors) {
    return WriteSafetensors(ArraysOfArchive(file, read), sink);
  }
  if (form.format == FileFormat::kNpy) {
    ABSL_RETURN_IF_ERROR(sink(NpyHeader(*part.noted.layout, form.npy)));
  }
  return SendPart(part, read, sink);
}

std::string DescribeStray(std::string_view text) {
  static constexpr LazyRE2 kCurly = {"[\u2018-\u201F]"};
  if (text.starts_with("\u00A0")) return "a no-break space";
  if (RE2::PartialMatch(text, *kCurly)) return "a curly quote";
  return absl::StrCat("\"", absl::CHexEscape(text), "\"");
}

}  // namespace

absl::StatusOr<std::filesystem::path> OutputPath(const std::string& name) {
  std::filesystem::path path = std::filesystem::path(name).lexically_normal();
  if (path.is_absolute() || !path.has_filename() || path == "." ||
      *path.begin() == ".." || absl::StrContains(name, '\0')) {
    return FormatError("the output ", Quoted(name),
                       " is not a file under the output folder");
  }
  return path;
}

absl::Status CheckOutputEnding(const std::filesystem::path& path) {
  static constexpr LazyRE2 kParts = {
      R"((?s)(.*)(\.[[:alnum:]]+)([[:^alnum:]]*))"};
  std::string stem;
  std::string ending;
  std::string stray;
  if (!RE2::FullMatch(path.filename().native(), *kParts, &stem, &ending,
                      &stray) ||
      !HasKnownEnding("x" + ending) || (!stem.empty() && stray.empty())) {
    return absl::OkStatus();
  }
  return FormatError("the output ", Quoted(path.native()), " has ",
                     stray.empty()
                         ? "no name before its ending; is a variable empty?"
                         : DescribeStray(stray) + " after its ending");
}

std::string OutputNote(const Layout& layout, const OutputForm& form) {
  internal::v1::OutputNote note;
  note.set_format(kNoteFormat);
  note.set_dtype(layout.dtype.name);
  note.mutable_shape()->Add(layout.shape.begin(), layout.shape.end());
  note.set_big_endian(form.npy.byte_order == std::endian::big);
  if (form.npy.version != 1) note.set_npy_version(form.npy.version);
  note.set_file_format(FormatName(form.format));
  if (form.format == FileFormat::kJpeg) note.set_quality(form.quality);
  note.set_key(CleanText(form.key, kMaxTaskNameBytes));
  std::string json;
  ABSL_CHECK_OK(google::protobuf::json::MessageToJsonString(note, &json));
  return json;
}

absl::StatusOr<NotedOutput> ReadOutputNote(const std::string& json) {
  internal::v1::OutputNote note;
  NotedOutput noted;
  if (!google::protobuf::json::JsonStringToMessage(json, &note).ok() ||
      note.format() != kNoteFormat) {
    return noted;
  }
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, Dtype::Named(note.dtype()));
  noted.layout = {dtype, {note.shape().begin(), note.shape().end()}};
  if (!noted.layout->Bytes() || note.npy_version() > 3 ||
      note.quality() > 100) {
    return NoteMismatch();
  }
  OutputForm& form = noted.form;
  form.npy = {note.big_endian() ? std::endian::big : std::endian::little,
              std::max(static_cast<int>(note.npy_version()), 1)};
  if (note.quality() > 0) form.quality = static_cast<int>(note.quality());
  form.key = note.key();
  noted.has_format = !note.file_format().empty();
  if (noted.has_format) {
    ABSL_ASSIGN_OR_RETURN(form.format, FormatNamed(note.file_format()));
  }
  return noted;
}

uint64_t OutputFile::Footprint() const {
  // A download fetches several chunks ahead.
  constexpr uint64_t kStreamBytes = 32 * kChunkBytes;
  uint64_t most = 0;
  for (const auto& [content, noted] : parts) {
    const uint64_t unnoted = content.has_manifest() ? kGiB : kChunkBytes;
    const uint64_t size = noted.layout ? *noted.layout->Bytes() : unnoted;
    // The array, and then the file beside it.
    most = std::max(most, IsStreamed(noted) ? std::min(size, kStreamBytes)
                                            : 2 * std::min(size, kGiB));
  }
  return most;
}

absl::Status WriteOutput(const OutputFile& file, ContentReader read,
                         const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / file.path;
  if (file.parts.at(0).noted.form.format == FileFormat::kNpz) {
    return InContext(path.native(),
                     WriteNpz(ArraysOfArchive(file, read), path));
  }
  return WriteFile(path, [&](int fd) {
    return InContext(path.native(),
                     SendFile(file, read, [&](std::string_view piece) {
                       return WriteAll(fd, piece);
                     }));
  });
}

}  // namespace farshore::cli
