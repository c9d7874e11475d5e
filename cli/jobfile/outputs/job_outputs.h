#ifndef FARSHORE_CLI_JOBFILE_OUTPUTS_JOB_OUTPUTS_H_
#define FARSHORE_CLI_JOBFILE_OUTPUTS_JOB_OUTPUTS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cli/jobfile/formats/file_format.h"
#include "cli/jobfile/formats/jpeg.h"
#include "cli/jobfile/formats/npy.h"
#include "cli/jobfile/formats/stream.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// How a task's outputs become files. An output's name and note hold all that is
// needed, so it can be fetched without the job file.

// Refuses a name that is not a file under the output folder.
absl::StatusOr<std::filesystem::path> OutputPath(const std::string& name);
// Refuses a name whose ending was clearly meant to pick a format, and does not.
absl::Status CheckOutputEnding(const std::filesystem::path& path);

struct OutputForm {
  FileFormat format = FileFormat::kRaw;
  NpyFormat npy;
  int quality = kDefaultJpegQuality;
  // The array's name in an archive.
  std::string key;
};

std::string OutputNote(const Layout& layout, const OutputForm& form);

struct NotedOutput {
  // Nothing if the note is another client's own.
  std::optional<Layout> layout;
  OutputForm form;
  // The note names the format, as a job file's do. Otherwise `form.format` is
  // raw, and the caller has to choose.
  bool has_format = false;
};

absl::StatusOr<NotedOutput> ReadOutputNote(const std::string& json);

// A file to write. Only an archive has more than one array.
struct OutputFile {
  struct Part {
    v1::Content content;
    NotedOutput noted;
  };

  // Roughly the most memory that writing it takes.
  uint64_t Footprint() const;

  // Under the output folder.
  std::filesystem::path path;
  std::vector<Part> parts;
};

// Passes the bytes of a content to the sink.
using ContentReader =
    absl::FunctionRef<absl::Status(const v1::Content&, PieceSink)>;

// Replaces the file whole, or not at all. Raw bytes, archives and little-endian
// .npy files are written as they arrive.
absl::Status WriteOutput(const OutputFile& file, ContentReader read,
                         const std::filesystem::path& folder);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_OUTPUTS_JOB_OUTPUTS_H_
