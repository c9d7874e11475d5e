#ifndef FARSHORE_CLI_JOBFILE_TENSOR_STEPS_H_
#define FARSHORE_CLI_JOBFILE_TENSOR_STEPS_H_

// The steps `op` and `reduce` of a job file.

#include <cstdint>
#include <map>
#include <string>

#include "cli/jobfile/formats/array.h"
#include "cli/jobfile/yaml_value.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

struct NamedBuffer {
  uint32_t number = 0;
  Layout layout;
};
// A task's buffers so far.
using NamedBuffers = std::map<std::string, NamedBuffer>;

absl::StatusOr<const NamedBuffer*> BufferNamedBy(const YamlValue& value,
                                                 const NamedBuffers& buffers);

// Cannot fail: v1::Dtype has every dtype that a job file can name.
v1::Dtype ProtoDtype(const Dtype& dtype);

// Adds a buffer to `task` for each output whose name is new.
absl::StatusOr<v1::OpStep> ReadOpStep(const YamlValue& step,
                                      NamedBuffers& buffers, v1::Task& task);
absl::StatusOr<v1::Reduce> ReadReduceStep(const YamlValue& step,
                                          const NamedBuffers& buffers);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_TENSOR_STEPS_H_
