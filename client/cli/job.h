#ifndef FARSHORE_CLIENT_CLI_JOB_H_
#define FARSHORE_CLIENT_CLI_JOB_H_

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/job_inputs.h"
#include "common/limits.h"
#include "farshore/v1/job_service.pb.h"

namespace farshore::cli {

// A job file, checked. docs/jobs.md has the format.
struct Job {
  // One task that only launches, of a file that asks nothing of JobService.
  struct Plain {
    v1::Task task;
    // The program's name, for each step.
    std::vector<std::string> step_names;
  };

  JobInputs inputs;
  // All but the tasks.
  v1::SubmitJobRequest request;
  // A serialised v1::TaskList. Empty if `plain` is set.
  std::string tasks;
  std::optional<Plain> plain;
  bool has_outputs = false;
};

struct JobOptions {
  // Narrows the devices of every task.
  v1::DeviceSelector device;
  // Whether the result may be `plain`.
  bool may_be_plain = true;
  JobFiles files = JobFiles::Real();
  size_t most_tasks = kMaxTasks;
};

absl::StatusOr<Job> LoadJob(const std::filesystem::path& path,
                            const JobOptions& options = {});
// The same for a file at `path` that holds `text`.
absl::StatusOr<Job> ParseJob(const std::string& text,
                             const std::filesystem::path& path,
                             const JobOptions& options);

}  // namespace farshore::cli

#endif  // FARSHORE_CLIENT_CLI_JOB_H_
