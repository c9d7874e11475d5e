#ifndef FARSHORE_WORKER_DEVICE_CUDA_CUDA_TEXTURE_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CUDA_TEXTURE_H_

#include <memory>

#include "worker/device/cuda/driver.h"
#include "worker/device/device.h"

namespace farshore {

// The texture's copies are queued on `stream`.
absl::StatusOr<std::unique_ptr<Texture>> CreateCudaTexture(
    const CudaDriver& cu, CUstream stream, const TextureSpec& spec);

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CUDA_TEXTURE_H_
