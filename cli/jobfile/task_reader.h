#ifndef FARSHORE_CLI_JOBFILE_TASK_READER_H_
#define FARSHORE_CLI_JOBFILE_TASK_READER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/jobfile/job_inputs.h"
#include "cli/jobfile/yaml_value.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// What the tasks of one job file share, as they are read one after another.
struct JobReadState {
  struct Output {
    std::string stage;
    v1::OutputOfTask place;
    Layout layout;
  };

  JobInputs& inputs;
  // How many tasks have been read.
  uint32_t tasks = 0;
  // By path.
  absl::flat_hash_map<std::string, Output> outputs;
  absl::flat_hash_set<std::string> output_folders;
  // Output paths, by stage name and buffer name.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>>
      outputs_of_buffer;
  // The top-level programs that a step has named.
  std::set<std::string> shared_programs_used;
};

// Reads the job's next task from `stage`. A stage with a name takes the device,
// the timeout and the programs of `root` too. Each label is a FILE:LINE.
absl::StatusOr<v1::Task> ReadTask(const YamlValue& root, const YamlValue& stage,
                                  const std::string& stage_name,
                                  JobReadState& job);
absl::StatusOr<v1::TaskProgram> ReadProgram(const YamlValue& value,
                                            JobInputs& inputs);

// The values that name the stages whose outputs `stage` takes.
absl::StatusOr<std::vector<YamlValue>> SourcesOfStage(const YamlValue& stage);

// From 1 millisecond to `most`.
absl::StatusOr<absl::Duration> ReadDuration(const YamlValue& value,
                                            absl::Duration most);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_TASK_READER_H_
