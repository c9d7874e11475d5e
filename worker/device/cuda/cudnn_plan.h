#ifndef FARSHORE_WORKER_DEVICE_CUDA_CUDNN_PLAN_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CUDNN_PLAN_H_

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "farshore/internal/v1/lowered.pb.h"
#include "worker/device/cuda/cudnn_backend.h"

namespace farshore::cudnn {

// For the images, the filter and the output.
template <typename T>
using PerTensor = std::array<T, 3>;

// An engine of cuDNN that is ready to run one convolution.
class Plan {
 public:
  // Takes the first engine that cuDNN's heuristics name, among those that are
  // deterministic and keep the dtype's precision. Nothing is timed, so the same
  // arguments give the same engine on the same kind of device. Unimplemented if
  // there is none. `backend` must outlive the plan.
  static absl::StatusOr<Plan> Choose(
      const Backend& backend, void* handle,
      const internal::v1::Convolution& convolution,
      const PerTensor<int64_t>& alignments);

  uint64_t workspace_size() const { return workspace_size_; }

  // Queues the convolution.
  absl::Status Run(const PerTensor<CUdeviceptr>& tensors,
                   CUdeviceptr workspace) const;

 private:
  Plan(const Backend& backend, void* handle, Descriptor plan,
       uint64_t workspace_size)
      : backend_(&backend),
        handle_(handle),
        plan_(std::move(plan)),
        workspace_size_(workspace_size) {}

  const Backend* backend_;
  void* handle_;
  // What `plan_` was made from, which cuDNN may still refer to.
  std::vector<Descriptor> parts_;
  Descriptor plan_;
  uint64_t workspace_size_;
};

}  // namespace farshore::cudnn

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CUDNN_PLAN_H_
