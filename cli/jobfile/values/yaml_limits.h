#ifndef FARSHORE_CLI_JOBFILE_VALUES_YAML_LIMITS_H_
#define FARSHORE_CLI_JOBFILE_VALUES_YAML_LIMITS_H_

#include <optional>
#include <string>

#include "yaml-cpp/mark.h"

namespace farshore::cli {

struct YamlLimitError {
  YAML::Mark mark;
  std::string message;
};

// Finds the first place where `text` exceeds a job file's limits on nesting and
// size, counting each alias at its expanded size. It expands no alias, and
// builds no document. Throws YAML::Exception if `text` is not YAML.
std::optional<YamlLimitError> CheckYamlLimits(const std::string& text);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_VALUES_YAML_LIMITS_H_
