#ifndef FARSHORE_CLI_JOBFILE_INPUTS_INPUT_FILE_H_
#define FARSHORE_CLI_JOBFILE_INPUTS_INPUT_FILE_H_

#include <compare>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/csv_array.h"
#include "cli/jobfile/formats/file_format.h"
#include "cli/jobfile/formats/stream.h"
#include "cli/jobfile/inputs/glob.h"
#include "common/os/file.h"

namespace farshore::cli {

// The file system calls that reading a job needs, so that tests can fake them.
struct JobFiles {
  // The ** of a glob does not enter `out`, so that no run takes the outputs of
  // the last for inputs.
  static JobFiles Real(const std::filesystem::path& out = {});

  // Thread-safe.
  std::function<absl::StatusOr<UniqueFd>(const std::filesystem::path&)> open;
  // As FindFiles.
  std::function<absl::StatusOr<std::vector<GlobMatch>>(
      const std::filesystem::path& folder, const Glob&)>
      glob;
};

// A file, and how to read an array from it.
struct InputFile {
  // Relative to the job's folder.
  std::string name;
  FileFormat format = FileFormat::kRaw;
  // Nothing names a format, so SettleFormat has to look at the file.
  bool by_signature = false;
  // Which array of an archive.
  std::string key;
  // For a table.
  Dtype dtype = kFloat64;
  CsvOptions csv;

  friend auto operator<=>(const InputFile&, const InputFile&) = default;
};

// Sets `input.format` from the start of `file`, if `input.by_signature`.
absl::Status SettleFormat(UniqueFd& file, InputFile& input);

// Raw bytes are uint8, in one dimension. Pictures and tables are decoded at
// once, and the other formats as the stream is read.
absl::StatusOr<ArrayStream> OpenInput(UniqueFd file, const InputFile& input);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_INPUTS_INPUT_FILE_H_
