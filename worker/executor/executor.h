#ifndef FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_
#define FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/device/device.h"

namespace farshore {

// Opens a device and runs the worker's commands on it, over the descriptors of
// channel.h. It ends the process when the worker hangs up: the driver frees all
// at once, where tearing down in order could wait for an endless kernel.
[[noreturn]] void ServeWorker(
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<Device>>()> open);

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_
