#include "scheduler/jobs/task_ops.h"

#include <utility>

#include "protocol/limits.h"

namespace farshore {

namespace {

// Releases every tensor that it creates. Outputs pass through a temporary
// buffer, numbered after the task's own buffers.
void AddOpStep(const v1::Task& task, const v1::OpStep& step, Ops& ops) {
  uint32_t tensors = 0;
  v1::TensorOp apply = step.op();
  for (const v1::TensorView& input : step.inputs()) {
    (*ops.Add()->mutable_tensor_view() = input).set_tensor(++tensors);
    apply.add_inputs(tensors);
  }
  for (int i = 0; i < step.outputs_size(); ++i) apply.add_outputs(++tensors);
  *ops.Add()->mutable_tensor_op() = apply;
  const uint32_t spare = task.buffers_size() + 1;
  for (int i = 0; const v1::TensorView& output : step.outputs()) {
    v1::TensorOp& ensure = *ops.Add()->mutable_tensor_op();
    ensure.set_name("EnsureShape");
    ensure.add_inputs(apply.outputs(i++));
    ensure.add_outputs(++tensors);
    auto& attrs = *ensure.mutable_attrs();
    attrs["dtype"].set_dtype(output.dtype());
    *attrs["shape"].mutable_ints()->mutable_values() = output.shape();
    v1::TensorBuffer& bytes = *ops.Add()->mutable_tensor_buffer();
    bytes.set_buffer(spare);
    bytes.set_tensor(tensors);
    v1::BufferCopy& copy = *ops.Add()->mutable_buffer_copy();
    copy.set_source(spare);
    copy.set_destination(output.buffer());
    copy.set_destination_offset(output.offset());
    ops.Add()->mutable_buffer_free()->set_buffer(spare);
  }
  while (tensors > 0)
    ops.Add()->mutable_tensor_release()->set_tensor(tensors--);
}

}  // namespace

void AddBuffer(const ReadyTask& ready, int index, Ops& ops) {
  const v1::TaskBuffer& buffer = ready.task.buffers(index);
  v1::BufferAlloc& alloc = *ops.Add()->mutable_buffer_alloc();
  alloc.set_buffer(index + 1);
  alloc.set_size(buffer.size());
  for (uint64_t offset = 0;
       ReadyTask::Piece& piece : ready.PiecesOf(buffer.data())) {
    v1::CopyIn& copy = *ops.Add()->mutable_copy_in();
    copy.set_buffer(index + 1);
    copy.set_offset(std::exchange(offset, offset + piece.size));
    *copy.mutable_content() = std::move(piece.content);
  }
}

v1::ProgramExec& AddLaunch(const v1::ProgramExec& launch,
                           std::span<const uint32_t> programs, Ops& ops) {
  v1::ProgramExec& exec = *ops.Add()->mutable_program_exec() = launch;
  exec.set_program(programs[launch.program() - 1]);
  return exec;
}

void AddStep(const v1::Task& task, const v1::TaskStep& step,
             std::span<const uint32_t> programs, Ops& ops) {
  if (step.has_op()) {
    AddOpStep(task, step.op(), ops);
  } else if (step.has_reduce()) {
    *ops.Add()->mutable_reduce() = step.reduce();
  } else {
    AddLaunch(step.run(), programs, ops);
  }
}

void AddRead(const v1::Task& task, uint32_t buffer, Ops& ops) {
  v1::CopyOut& copy = *ops.Add()->mutable_copy_out();
  copy.set_buffer(buffer);
  copy.set_to_blob(task.buffers(buffer - 1).size() > kMaxInlineOutputBytes);
}

}  // namespace farshore
