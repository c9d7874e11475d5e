#ifndef FARSHORE_CLI_JOBFILE_BUFFER_READER_H_
#define FARSHORE_CLI_JOBFILE_BUFFER_READER_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/jobfile/inputs/job_inputs.h"
#include "cli/jobfile/outputs/output_table.h"
#include "cli/jobfile/values/scope.h"
#include "cli/jobfile/values/yaml_value.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// What one task's inputs turned out to be.
struct InputFindings {
  // The layouts of the files that differ from task to task. Empty if none does.
  std::string varying_layouts;
  // Why such files could not be read.
  absl::Status unreadable;
  // An output that the task takes from a task that will not run.
  std::optional<v1::OutputOfTask> missing_output;
};

// Reads the buffers of one task, and the references that it compares them with.
// A problem that goes into `findings` is returned only as a KnockOnError.
class BufferReader {
 public:
  BufferReader(JobInputs& inputs, const OutputTable& outputs,
               const NamedBuffers& buffers, InputFindings& findings)
      : inputs_(inputs),
        outputs_(outputs),
        buffers_(buffers),
        findings_(findings) {}

  absl::StatusOr<Layout> ReadBuffer(const YamlValue& value,
                                    v1::TaskBuffer& buffer);
  // `with` has to fit the buffer `name`.
  absl::StatusOr<v1::TaskData> ReadReference(const YamlValue& with,
                                             const std::string& name,
                                             const Layout& layout);

 private:
  struct Data {
    v1::TaskData data;
    Layout layout;
    // The bytes come from a file that declares no dtype.
    bool raw = false;
  };

  // Nothing if `value` has no source. Numbers in text are read as `dtype`.
  absl::StatusOr<std::optional<Data>> ReadData(
      const YamlValue& value, const std::optional<Dtype>& dtype);
  absl::StatusOr<Data> ReadFileData(const YamlValue& value,
                                    const std::optional<Dtype>& dtype);
  absl::StatusOr<Data> ReadStageData(const YamlValue& value);
  static absl::Status CheckFits(const YamlValue& value, const std::string& name,
                                const Layout& layout, const Data& data);

  JobInputs& inputs_;
  const OutputTable& outputs_;
  const NamedBuffers& buffers_;
  InputFindings& findings_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_BUFFER_READER_H_
