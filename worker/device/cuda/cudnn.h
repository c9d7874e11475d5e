#ifndef FARSHORE_WORKER_DEVICE_CUDA_CUDNN_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CUDNN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "worker/device/cuda/cudnn_plan.h"
#include "worker/device/device.h"

namespace farshore {

// Convolutions on one stream. It lasts as long as the process.
class Cudnn {
 public:
  // Such as "cuDNN 9.19.0", or empty if none that suits `card` is installed.
  // Creates no context.
  static std::string Version(CudaCard card);

  // The first convolution loads the library.
  Cudnn(CudaCard card, CUstream stream) : card_(card), stream_(stream) {}
  Cudnn(const Cudnn&) = delete;
  Cudnn& operator=(const Cudnn&) = delete;

  // As in Device. The stream's context must be current on the calling thread.
  absl::StatusOr<bool> Convolve(const internal::v1::Convolution& convolution,
                                const std::array<Range, 3>& tensors,
                                Device::Workspace workspace);

 private:
  // A serialized convolution, and its tensors' alignments.
  using Key = std::pair<std::string, cudnn::PerTensor<int64_t>>;

  absl::Status Start();
  // Null if cuDNN has no plan. The pointer is good until the next call.
  absl::StatusOr<const cudnn::Plan*> FindPlan(
      const internal::v1::Convolution& convolution,
      const cudnn::PerTensor<int64_t>& alignments);

  CudaCard card_;
  CUstream stream_;
  std::optional<cudnn::Backend> backend_;
  void* handle_ = nullptr;
  absl::flat_hash_map<Key, std::optional<cudnn::Plan>> plans_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CUDNN_H_
