#ifndef FARSHORE_CLI_JOBFILE_SWEEP_H_
#define FARSHORE_CLI_JOBFILE_SWEEP_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/jobfile/inputs/job_inputs.h"
#include "cli/jobfile/sweep_values.h"
#include "cli/jobfile/values/scope.h"
#include "cli/jobfile/values/yaml_value.h"

namespace farshore::cli {

// The combinations of a `for_each`. Its last variable changes fastest.
class Sweep {
 public:
  struct Combination {
    // Such as "n=3 file=a.npy".
    std::string name;
    // Why its task cannot run.
    absl::Status error;
  };

  // Without `for_each` there is one combination, with no variables. Fails,
  // without expanding any, if there would be more than `most`.
  static absl::StatusOr<Sweep> Read(const std::optional<YamlValue>& for_each,
                                    JobInputs& inputs, size_t most);

  size_t size() const { return size_; }
  // Sets the variables.
  Combination Assign(size_t combination, Variables& variables) const;

 private:
  struct Variable {
    std::string name;
    SweepValues values;
  };

  absl::Status Add(const YamlValue& entry, JobInputs& inputs, size_t most);

  std::vector<Variable> variables_;
  size_t size_ = 1;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_SWEEP_H_
