#ifndef FARSHORE_CLI_JOBFILE_INPUTS_INPUT_KEYS_H_
#define FARSHORE_CLI_JOBFILE_INPUTS_INPUT_KEYS_H_

// The keys of a job file that say how to read a file.

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/jobfile/inputs/input_file.h"
#include "cli/jobfile/values/yaml_value.h"

namespace farshore::cli {

// From the key `format` of `value`, or else from the ending of `name`.
absl::StatusOr<FileFormat> ReadFileFormat(const YamlValue& value,
                                          const std::string& name);

absl::StatusOr<CsvDialect> ReadCsvDialect(const YamlValue& value);

// `value` has the key `file`. A table's cells are read as `dtype`, or else as
// float64.
absl::StatusOr<InputFile> ReadInputFile(const YamlValue& value,
                                        const std::optional<Dtype>& dtype);

// The dtype under that key of `value`, if there is one.
absl::StatusOr<std::optional<Dtype>> ReadDtype(const YamlValue& value);

// Whether `value` names a file that differs from task to task.
bool HasVaryingFile(const YamlValue& value);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_INPUTS_INPUT_KEYS_H_
