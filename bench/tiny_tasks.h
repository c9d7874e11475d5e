#ifndef FARSHORE_BENCH_TINY_TASKS_H_
#define FARSHORE_BENCH_TINY_TASKS_H_

#include <cstdint>

#include "absl/status/status_macros.h"
#include "bench/sampling.h"
#include "client/cpp/client.h"
#include "common/hash/random.h"

namespace farshore::bench {

// Submits `count` tasks that each add 1 to another integer, waits for them, and
// checks every result. None is in the result cache, and all go there.
inline absl::Status RunTinyTasks(const client::Client& client,
                                 const v1::Device& device, uint32_t count) {
  const CounterKernel kernel = CounterKernelFor(device.api());
  v1::Task task;
  task.mutable_device()->set_api(device.api());
  task.mutable_device()->set_name(device.name());
  v1::ProgramAlloc& source = *task.add_programs()->add_sources();
  source.set_language(kernel.language);
  source.set_entry(kernel.entry);
  ABSL_ASSIGN_OR_RETURN(*source.mutable_content(),
                        client.blobs().Upload(std::string_view(kernel.source)));
  v1::ProgramExec& launch = *task.add_steps()->mutable_run();
  launch.set_program(1);
  launch.add_args()->set_buffer(1);
  task.add_outputs()->set_buffer(1);
  const std::string salt = RandomHex(4);
  const auto bytes_of = [&](uint32_t n) {
    return absl::StrCat(client::Bytes(std::vector{n}).view(), salt);
  };
  v1::TaskBuffer& buffer = *task.add_buffers();
  buffer.set_size(bytes_of(0).size());

  v1::SubmitJobRequest request;
  for (uint32_t n = 0; n < count; ++n) {
    buffer.mutable_data()->mutable_content()->set_data(bytes_of(n));
    *request.add_tasks() = task;
  }
  const client::Jobs jobs = client.jobs();
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, jobs.Submit(std::move(request)));
  ABSL_RETURN_IF_ERROR(jobs.Wait(job.job_id()).status());
  ABSL_ASSIGN_OR_RETURN(const auto results, jobs.Results(job.job_id()));
  for (uint32_t n = 0; n < count; ++n) {
    const v1::TaskResult& result = results.at(n);
    if (result.outputs().empty() ||
        result.outputs(0).content().data() != bytes_of(n + 1)) {
      return absl::DataLossError(
          absl::StrCat("task ", n, " has no right result: ", result.message()));
    }
  }
  return jobs.Release(job.job_id()).status();
}

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_TINY_TASKS_H_
