#ifndef FARSHORE_WORKER_DEVICE_CUDA_CUDA_WORK_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CUDA_WORK_H_

// Turns Work into driver calls, on a live stream or one that is being captured.

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "worker/device/cuda/cuda_memory.h"
#include "worker/device/cuda/driver.h"
#include "worker/device/device.h"

namespace farshore {

// A launch as the driver takes it. It points into itself, and into its Launch.
struct KernelCall {
  CUDA_KERNEL_NODE_PARAMS params{};
  absl::InlinedVector<CUdeviceptr, 16> addresses;
  absl::InlinedVector<void*, 16> pointers;
};

class CudaProgram final : public Program {
 public:
  static absl::StatusOr<std::unique_ptr<Program>> Load(
      const CudaDriver& cu, const internal::v1::CompiledProgram& compiled);

  explicit CudaProgram(const CudaDriver& cu) : cu_(cu) {}
  ~CudaProgram() override;

  const v1::KernelSignature& signature() const override { return signature_; }
  absl::StatusOr<std::vector<Range>> Globals(
      const internal::v1::CompiledProgram& compiled) override;

  // Checks that the kernel has the threads and the shared memory for `launch`,
  // and fills in `call`.
  static absl::Status Prepare(const Launch& launch, KernelCall& call);

 private:
  const CudaDriver& cu_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
  v1::KernelSignature signature_;
  int max_threads_ = 0;
  // How much dynamic shared memory the driver allows the kernel at present.
  int shared_memory_limit_ = 0;
  // Found on first use, since listing them compiles PTX a second time.
  std::optional<std::vector<Range>> globals_;
  std::list<CudaBuffer> global_buffers_;
};

absl::Status Enqueue(const CudaDriver& cu, CUstream stream, const Work& work);

// Captures `work` on the idle stream `capture`, as a graph that runs on
// `stream`.
absl::StatusOr<std::unique_ptr<Graph>> RecordCudaGraph(
    const CudaDriver& cu, CUstream capture, CUstream stream,
    std::span<const Work> work, std::span<const v1::GraphOrder> orders);

// The texture's copies are queued on `stream`.
absl::StatusOr<std::unique_ptr<Texture>> CreateCudaTexture(
    const CudaDriver& cu, CUstream stream, const TextureSpec& spec);

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CUDA_WORK_H_
