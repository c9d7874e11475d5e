#ifndef FARSHORE_WORKER_TORCH_ENVIRONMENT_H_
#define FARSHORE_WORKER_TORCH_ENVIRONMENT_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/executor.pb.h"
#include "worker/process/inventory.h"

namespace farshore {

// Finds the PyTorch of a Python environment, given its folder or its
// interpreter. Builds the executors' module for it, unless that is cached,
// which blocks for about a minute.
absl::StatusOr<internal::v1::TorchEnvironment> PrepareTorch(
    const std::filesystem::path& environment);

// Sets `pytorch` on the devices that offer it: CUDA's, if it is a build for
// CUDA, and Vulkan's, where it runs on the CPU, unless the same GPU has it
// through CUDA.
void OfferTorch(const internal::v1::TorchEnvironment& torch,
                std::vector<LocalDevice>& devices);

}  // namespace farshore

#endif  // FARSHORE_WORKER_TORCH_ENVIRONMENT_H_
