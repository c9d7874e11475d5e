#include "cli/jobfile/job_outputs.h"

#include <utility>

#include "absl/log/absl_check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/jobfile/formats/png.h"
#include "cli/jobfile/job_inputs.h"
#include "common/os/file.h"
#include "common/status.h"
#include "common/text.h"
#include "farshore/internal/v1/reports.pb.h"
#include "google/protobuf/json/json.h"

namespace farshore::cli {

namespace {

constexpr uint32_t kNoteFormat = 1;

absl::StatusOr<std::string> Encode(const v1::TaskOutput& output,
                                   std::string bytes) {
  const std::string extension = Extension(output.name());
  if (extension != ".npy" && extension != ".png") return bytes;
  internal::v1::OutputNote note;
  // Another client's note may be in any format, so treat its output as raw
  // bytes.
  if (!google::protobuf::json::JsonStringToMessage(output.note(), &note).ok() ||
      note.format() != kNoteFormat) {
    note.Clear();
    note.set_dtype(kUint8.name);
    note.add_shape(bytes.size());
  }
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, Dtype::Named(note.dtype()));
  Array array{{dtype, {note.shape().begin(), note.shape().end()}},
              std::move(bytes)};
  if (array.layout.Bytes() != array.data.size() || note.npy_version() > 3) {
    return absl::InvalidArgumentError("its note does not describe its bytes");
  }
  if (extension == ".png") return EncodePng(array);
  return EncodeNpy(std::move(array),
                   {note.big_endian() ? std::endian::big : std::endian::little,
                    std::max(static_cast<int>(note.npy_version()), 1)});
}

}  // namespace

absl::StatusOr<std::filesystem::path> OutputPath(const std::string& name) {
  std::filesystem::path path = std::filesystem::path(name).lexically_normal();
  if (path.is_absolute() || !path.has_filename() || path == "." ||
      *path.begin() == ".." || absl::StrContains(name, '\0')) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the output ", Quoted(name), " is not a file under the output folder"));
  }
  return path;
}

std::string OutputNote(const Layout& layout, const NpyFormat& npy) {
  internal::v1::OutputNote note;
  note.set_format(kNoteFormat);
  note.set_dtype(layout.dtype.name);
  note.mutable_shape()->Add(layout.shape.begin(), layout.shape.end());
  note.set_big_endian(npy.byte_order == std::endian::big);
  if (npy.version != 1) note.set_npy_version(npy.version);
  std::string json;
  ABSL_CHECK_OK(google::protobuf::json::MessageToJsonString(note, &json));
  return json;
}

absl::StatusOr<std::filesystem::path> WriteOutput(
    const v1::TaskOutput& output, std::string bytes,
    const std::filesystem::path& folder) {
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path,
                        OutputPath(output.name()));
  const absl::StatusOr<std::string> contents = Encode(output, std::move(bytes));
  ABSL_RETURN_IF_ERROR(InContext(output.name(), contents.status()));
  ABSL_RETURN_IF_ERROR(WriteFile(folder / path, *contents));
  return folder / path;
}

}  // namespace farshore::cli
