#ifndef FARSHORE_CLI_JOBFILE_JOB_OUTPUTS_H_
#define FARSHORE_CLI_JOBFILE_JOB_OUTPUTS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"
#include "cli/jobfile/formats/npy.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// How a task's output becomes a file. The output's name and note hold all that
// is needed, so it can be fetched without the job file.

// Refuses a name that is not a file under the output folder.
absl::StatusOr<std::filesystem::path> OutputPath(const std::string& name);

std::string OutputNote(const Layout& layout, const NpyFormat& npy);

// Writes the bytes under `folder`, in the form that the output's name and note
// ask for, and returns the file's path.
absl::StatusOr<std::filesystem::path> WriteOutput(
    const v1::TaskOutput& output, std::string bytes,
    const std::filesystem::path& folder);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_JOB_OUTPUTS_H_
