#ifndef FARSHORE_SCHEDULER_JOBS_TASK_OPS_H_
#define FARSHORE_SCHEDULER_JOBS_TASK_OPS_H_

// Lowers the parts of a task to session operations. Buffers keep the task's
// numbers. `programs` maps each of the task's programs to its session handle.

#include <cstdint>
#include <span>

#include "farshore/v1/ops.pb.h"
#include "scheduler/jobs/task.h"

namespace farshore {

using Ops = google::protobuf::RepeatedPtrField<v1::Op>;

// Allocates and fills `ready.task.buffers(index)`.
void AddBuffer(const ReadyTask& ready, int index, Ops& ops);
v1::ProgramExec& AddLaunch(const v1::ProgramExec& launch,
                           std::span<const uint32_t> programs, Ops& ops);
// For a step that neither times nor compares.
void AddStep(const v1::Task& task, const v1::TaskStep& step,
             std::span<const uint32_t> programs, Ops& ops);
// Reads a buffer back: inline if small, else into the blob store.
void AddRead(const v1::Task& task, uint32_t buffer, Ops& ops);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_TASK_OPS_H_
