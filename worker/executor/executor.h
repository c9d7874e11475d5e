#ifndef FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_
#define FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/device/device.h"

namespace farshore {

// Opens a device and runs the worker's commands on it, using the descriptors in
// channel.h. Exits the process when the worker hangs up: the driver then frees
// everything, whereas an orderly teardown could wait for an endless kernel.
[[noreturn]] void ServeWorker(
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<Device>>()> open);

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_
