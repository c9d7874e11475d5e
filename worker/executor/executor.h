#ifndef FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_
#define FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_

#include <string>

#include "farshore/v1/device.pb.h"

namespace farshore {

struct ExecutorOptions {
  v1::Api api = v1::API_UNSPECIFIED;
  int device_index = 0;
  // See internal::v1::TorchEnvironment. Empty for a session without PyTorch.
  std::string torch_module;
};

// Opens a device and runs the worker's commands on it, using the descriptors in
// channel.h. Exits the process when the worker hangs up: the driver then frees
// everything, whereas an orderly teardown could wait for an endless kernel.
[[noreturn]] void ServeWorker(const ExecutorOptions& options);

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_EXECUTOR_H_
