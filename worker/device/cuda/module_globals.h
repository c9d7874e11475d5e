#ifndef FARSHORE_WORKER_DEVICE_CUDA_MODULE_GLOBALS_H_
#define FARSHORE_WORKER_DEVICE_CUDA_MODULE_GLOBALS_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "worker/device/cuda/driver.h"

namespace farshore {

// The names of a module's variables in global memory, which the driver has no
// call to list. `code` is PTX or a checked cubin, and the driver has loaded it.
// Variables that are initialised with an address, such as virtual tables, are
// left out: only the loader can set them correctly.
absl::StatusOr<std::set<std::string>> WritableGlobals(const CudaDriver& cu,
                                                      const std::string& code);

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_MODULE_GLOBALS_H_
