#ifndef FARSHORE_CLI_JOBFILE_TENSOR_STEPS_H_
#define FARSHORE_CLI_JOBFILE_TENSOR_STEPS_H_

// The steps `op` and `reduce` of a job file.

#include "cli/jobfile/formats/array.h"
#include "cli/jobfile/values/scope.h"
#include "cli/jobfile/values/yaml_value.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

// A KnockOnError if the buffer is faulty.
absl::StatusOr<const NamedBuffer*> BufferNamedBy(const YamlValue& value,
                                                 const NamedBuffers& buffers);

// Cannot fail: v1::Dtype has every dtype that a job file can name.
v1::Dtype ProtoDtype(const Dtype& dtype);

// Adds one or more steps to `task`, and a buffer for each output whose name is
// new.
absl::Status AddOpStep(const YamlValue& step, NamedBuffers& buffers,
                       v1::Task& task);
absl::StatusOr<v1::Reduce> ReadReduceStep(const YamlValue& step,
                                          const NamedBuffers& buffers);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_TENSOR_STEPS_H_
