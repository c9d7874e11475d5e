#ifndef FARSHORE_CLI_JOBFILE_JOB_H_
#define FARSHORE_CLI_JOBFILE_JOB_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/jobfile/job_inputs.h"
#include "farshore/v1/job_service.pb.h"
#include "protocol/limits.h"

namespace farshore::cli {

// A job file, checked. docs/jobs.md has the format.
struct Job {
  JobInputs inputs;
  // Everything except the tasks.
  v1::SubmitJobRequest request;
  // A serialised v1::TaskList.
  std::string tasks;
  // The program of each timed launch. Only a job of one task times launches.
  std::vector<std::string> timed_programs;
  bool has_outputs = false;
};

struct JobOptions {
  // Narrows the devices of every task.
  v1::DeviceSelector device;
  JobFiles files = JobFiles::Real();
  size_t most_tasks = kMaxTasks;
};

absl::StatusOr<Job> LoadJob(const std::filesystem::path& path,
                            const JobOptions& options = {});
// Like LoadJob, with the file's contents given as `text`.
absl::StatusOr<Job> ParseJob(const std::string& text,
                             const std::filesystem::path& path,
                             const JobOptions& options);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_JOB_H_
