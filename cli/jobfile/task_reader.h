#ifndef FARSHORE_CLI_JOBFILE_TASK_READER_H_
#define FARSHORE_CLI_JOBFILE_TASK_READER_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/jobfile/buffer_reader.h"
#include "cli/jobfile/inputs/job_inputs.h"
#include "cli/jobfile/outputs/output_table.h"
#include "cli/jobfile/values/scope.h"
#include "cli/jobfile/values/yaml_value.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// What the tasks of one job file share, as they are read one after another.
struct JobReadState {
  JobInputs& inputs;
  OutputTable outputs;
  // The top-level programs that a step has named.
  std::set<std::string> shared_programs_used;
};

// One task, as far as it could be read.
struct TaskDraft {
  struct Output {
    // FILE:LINE
    std::string where;
    // Without its `place`.
    OutputTable::Output entry;
  };

  // Whole only if `mistakes` is OK. Each label is a FILE:LINE.
  v1::Task task;
  // A KnockOnError if only `inputs` has problems.
  absl::Status mistakes;
  InputFindings inputs;
  std::vector<Output> outputs;
};

// Reads a task from `stage`, and adds its buffers to `scope`, which both values
// are With. A stage that is not `root` takes its device, timeout and programs.
TaskDraft ReadTask(const YamlValue& root, const YamlValue& stage, bool is_root,
                   Scope& scope, JobReadState& job);
absl::StatusOr<v1::TaskProgram> ReadProgram(const YamlValue& value,
                                            JobInputs& inputs);

// The values that name the stages whose outputs `stage` takes.
absl::StatusOr<std::vector<YamlValue>> SourcesOfStage(const YamlValue& stage);

// From 1 millisecond to `most`.
absl::StatusOr<absl::Duration> ReadDuration(const YamlValue& value,
                                            absl::Duration most);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_TASK_READER_H_
