#ifndef FARSHORE_CLI_JOBFILE_SWEEP_VALUES_H_
#define FARSHORE_CLI_JOBFILE_SWEEP_VALUES_H_

// The values of one variable of `for_each`: a list, a range, files, or rows.

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/jobfile/inputs/job_inputs.h"
#include "cli/jobfile/values/yaml_value.h"

namespace farshore::cli {

struct SweepValue {
  // For a task's name.
  std::string shown;
  // Pairs of a suffix to the variable's name and its text. The file a.npy gives
  // {"", "a.npy"}, {".stem", "a"} and so on.
  std::vector<std::pair<std::string, std::string>> parts;
  // Why no task can run with this value.
  absl::Status error;
};

struct SweepValues {
  size_t size = 0;
  std::function<SweepValue(size_t)> at;
};

absl::StatusOr<SweepValues> ReadSweepValues(const YamlValue& variable,
                                            JobInputs& inputs);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_SWEEP_VALUES_H_
