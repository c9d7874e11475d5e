#ifndef FARSHORE_TORCH_CSRC_KERNEL_H_
#define FARSHORE_TORCH_CSRC_KERNEL_H_

#include <ATen/core/dispatch/Dispatcher.h>

namespace farshore::extension {

// The boxed kernel of every operator that the worker runs. It records the call,
// and waits only if the results cannot be known otherwise.
void RunRemotely(const c10::OperatorHandle& handle, c10::Stack* stack);

// Registers RunRemotely for an operator, such as "aten::add.Tensor", that would
// otherwise fall apart into others. Does nothing for one that has a kernel.
void SendWhole(const std::string& name);

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_KERNEL_H_
