#ifndef FARSHORE_CLI_JOBFILE_OUTPUTS_OUTPUT_NAMER_H_
#define FARSHORE_CLI_JOBFILE_OUTPUTS_OUTPUT_NAMER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "cli/jobfile/outputs/job_outputs.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// Chooses the files of a job's outputs. Those of a job file have theirs
// already. One from a client library goes to a file that keeps its task's name,
// its dtype and its shape, as docs/jobs.md describes.
class OutputNamer {
 public:
  // Counts the names that tasks share. Call it with every result first, unless
  // the job is from a job file.
  void Survey(const v1::TaskResult& result);

  // No two outputs get the same file. Refuses a task that uses a name twice.
  absl::StatusOr<std::vector<OutputFile>> FilesOf(const v1::TaskResult& result);

 private:
  std::string TaskPath(const v1::TaskResult& result) const;
  // Also sets `noted.form`.
  absl::StatusOr<std::string> PathOf(const v1::TaskResult& result, int index,
                                     NotedOutput& noted) const;
  bool IsFree(const std::filesystem::path& path, bool generated) const;
  // Takes `wanted`, or else the like with "~2" and so on in its first part. A
  // `generated` path gives way to the name that an output was given.
  std::filesystem::path Claim(const std::filesystem::path& wanted,
                              bool generated);

  // How many tasks have each name, and an output of each name.
  absl::flat_hash_map<std::string, uint32_t> task_names_;
  absl::flat_hash_map<std::string, uint32_t> output_names_;
  absl::flat_hash_set<std::string> files_;
  absl::flat_hash_set<std::string> folders_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_OUTPUTS_OUTPUT_NAMER_H_
