#ifndef FARSHORE_CLI_JOBFILE_LAUNCH_STEPS_H_
#define FARSHORE_CLI_JOBFILE_LAUNCH_STEPS_H_

// The steps `run` and `time` of a job file, all but the program that they name.

#include "absl/status/status.h"
#include "cli/jobfile/tensor_steps.h"
#include "cli/jobfile/values/yaml_value.h"
#include "farshore/v1/task.pb.h"

namespace farshore::cli {

absl::Status ReadLaunch(const YamlValue& step, const NamedBuffers& buffers,
                        v1::ProgramExec& launch);
absl::Status ReadTimeStep(const YamlValue& step, const NamedBuffers& buffers,
                          v1::TimeStep& time);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_LAUNCH_STEPS_H_
