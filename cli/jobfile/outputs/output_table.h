#ifndef FARSHORE_CLI_JOBFILE_OUTPUTS_OUTPUT_TABLE_H_
#define FARSHORE_CLI_JOBFILE_OUTPUTS_OUTPUT_TABLE_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"
#include "cli/jobfile/values/yaml_value.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// The outputs of the tasks that have been read, for later stages to take.
class OutputTable {
 public:
  struct Output {
    std::string buffer;
    // Empty if it depends on a faulty buffer.
    std::string path;
    // Its name in an archive. Empty in any other file.
    std::string key;
    v1::OutputOfTask place;
    // Nothing if its task will not run.
    std::optional<Layout> layout;
  };

  // Refuses a path that another output has, as its file or as a folder. Only
  // the outputs of one task can share an archive.
  absl::Status Add(const std::string& stage, const Output& output);
  // Any name among the outputs of such a stage may be missing for that reason.
  void MarkIncomplete(const std::string& stage) { incomplete_.insert(stage); }

  // The outputs that the keys `from`, `output`, `key` and `all` of `value`
  // name.
  absl::StatusOr<std::vector<const Output*>> Find(const YamlValue& value) const;

 private:
  struct File {
    std::string stage;
    std::vector<Output> arrays;
  };

  absl::StatusOr<const Output*> FindFile(const YamlValue& value,
                                         const std::string& stage) const;

  // By path.
  absl::flat_hash_map<std::string, File> files_;
  absl::flat_hash_set<std::string> folders_;
  // By stage and buffer.
  std::map<std::pair<std::string, std::string>, std::vector<Output>> of_buffer_;
  std::set<std::string> incomplete_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_OUTPUTS_OUTPUT_TABLE_H_
