#ifndef FARSHORE_CLI_JOBFILE_SWEEP_H_
#define FARSHORE_CLI_JOBFILE_SWEEP_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/jobfile/job_inputs.h"
#include "cli/jobfile/yaml_value.h"

namespace farshore::cli {

// The combinations of a `for_each`. Its last variable changes fastest.
class Sweep {
 public:
  // Without `for_each` there is one combination, with no variables. Fails,
  // without expanding any, if there would be more than `most`.
  static absl::StatusOr<Sweep> Read(const std::optional<YamlValue>& for_each,
                                    const JobFiles& files,
                                    const std::filesystem::path& folder,
                                    size_t most);

  size_t size() const { return size_; }
  // Sets the variables, and returns a name such as "n=3 file=a.npy".
  std::string Assign(size_t combination, YamlValue::Variables& variables) const;

 private:
  struct Value {
    // For a task's name.
    std::string shown;
    // Pairs of a suffix to the variable's name and its text. The file a.npy
    // gives {"", "a.npy"}, {".stem", "a"} and so on.
    std::vector<std::pair<std::string, std::string>> parts;
  };
  struct Variable {
    std::string name;
    size_t size = 0;
    // Empty for a range.
    std::vector<Value> values;
    int64_t start = 0;
    int64_t step = 1;
  };

  static absl::Status ReadList(const YamlValue& list, Variable& variable);
  static absl::Status ReadRange(const YamlValue& range, Variable& variable);
  static absl::Status ReadGlob(const YamlValue& glob, const JobFiles& files,
                               const std::filesystem::path& folder,
                               Variable& variable);

  std::vector<Variable> variables_;
  size_t size_ = 1;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_SWEEP_H_
