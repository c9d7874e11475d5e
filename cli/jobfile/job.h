#ifndef FARSHORE_CLI_JOBFILE_JOB_H_
#define FARSHORE_CLI_JOBFILE_JOB_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "cli/jobfile/inputs/job_inputs.h"
#include "farshore/internal/v1/reports.pb.h"
#include "farshore/v1/job_service.pb.h"
#include "protocol/limits.h"

namespace farshore::cli {

// In a dry run, the `error` of a task that only a mistake keeps from running.
inline constexpr std::string_view kSeeMistakes = "the job file has a mistake";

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
  uint64_t output_bytes = 0;
  // The tasks and the mistakes, for a dry run.
  internal::v1::DryRunReport plan;
};

struct JobOptions {
  // Narrows the devices of every task.
  v1::DeviceSelector device;
  JobFiles files = JobFiles::Real();
  // The output folder, and the ranking's file. No input may be replaced there.
  std::optional<std::filesystem::path> out;
  std::filesystem::path ranking;
  size_t most_tasks = kMaxTasks;
  // Reads every task whatever the mistakes, and returns them in `Job::plan`.
  // Such a job is not to be submitted.
  bool dry_run = false;
  // Is told how many of a stage's tasks have been read, of how many.
  std::function<void(size_t, size_t)> progress;
};

// An error has each mistake on a line of its own.
absl::StatusOr<Job> LoadJob(const std::filesystem::path& path,
                            const JobOptions& options = {});
// Like LoadJob, with the file's contents given as `text`.
absl::StatusOr<Job> ParseJob(const std::string& text,
                             const std::filesystem::path& path,
                             const JobOptions& options);

// Errors, by the blob that each is about.
using BlobErrors = absl::flat_hash_map<std::string, absl::Status>;

// Makes the tasks that need any of these blobs fail as unreadable.
void FailTasksThatNeed(const BlobErrors& unreadable, Job& job);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_JOB_H_
