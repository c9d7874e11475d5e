#ifndef FARSHORE_CLI_JOBFILE_STAGE_READER_H_
#define FARSHORE_CLI_JOBFILE_STAGE_READER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "cli/jobfile/job.h"
#include "cli/jobfile/outputs/overwrite_check.h"
#include "cli/jobfile/sweep.h"
#include "cli/jobfile/task_reader.h"
#include "cli/jobfile/values/mistakes.h"

namespace farshore::cli {

struct Stage {
  // Empty for a file without stages.
  std::string name;
  YamlValue value;
  // Nothing if `for_each` has a mistake.
  std::optional<Sweep> sweep;
};

// Adds the tasks of a job's stages to the job.
//
// A task fails alone if one of its own files is unreadable, or is the only
// reason that it cannot be described: no task with files of the same layouts
// could be, and one with others could. Such a task is submitted with its
// `input_error`, so that the job records it. Any other problem is a mistake.
class StageReader {
 public:
  StageReader(const YamlValue& root, const JobOptions& options, Job& job,
              Mistakes& mistakes);

  // Stages must come after those whose outputs they take.
  void Read(const Stage& stage);
  // Checks what is known only after the last stage.
  void Finish();

 private:
  // A task that could not be described, and whose own files may be the reason.
  struct Suspect {
    uint32_t index = 0;
    std::string task;
    std::string layouts;
    absl::Status problems;
  };

  bool ShouldStop() const { return !options_.dry_run && !mistakes_.empty(); }
  void ReadAhead(const Stage& stage, size_t first);
  void ReadOne(const Stage& stage, size_t index);
  absl::Status Complete(const Stage& stage, v1::Task& task);
  // What is submitted in place of a task that cannot run.
  v1::Task StandIn(const TaskDraft& draft, const std::string& name);
  void Append(const Stage& stage, v1::Task task);
  void JudgeSuspects();
  // Records for a dry run why a task cannot run.
  void NoteError(uint32_t index, std::string_view error);

  Scope scope_;
  const YamlValue root_;
  const JobOptions& options_;
  Job& job_;
  Mistakes& mistakes_;
  JobReadState state_;
  OverwriteCheck overwrites_;
  uint32_t tasks_ = 0;
  uint32_t runnable_tasks_ = 0;
  // Why tasks fail alone.
  Mistakes failures_;
  // These two are of the current stage.
  std::vector<Suspect> suspects_;
  absl::flat_hash_set<std::string> good_layouts_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_STAGE_READER_H_
