#ifndef FARSHORE_WORKER_DEVICE_CUDA_CUDA_PROGRAM_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CUDA_PROGRAM_H_

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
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
  std::list<CUtensorMap> tensor_maps;
  absl::InlinedVector<void*, 16> pointers;
};

class CudaProgram final : public Program {
 public:
  static absl::StatusOr<std::unique_ptr<Program>> Load(
      const CudaDriver& cu, CUdevice device,
      const internal::v1::CompiledProgram& compiled);

  CudaProgram(const CudaDriver& cu, CUdevice device)
      : cu_(cu), device_(device) {}
  ~CudaProgram() override;

  const v1::KernelSignature& signature() const override { return signature_; }
  bool prints() const override { return prints_; }
  absl::Status Inspect(const v1::ProgramInspect& op,
                       v1::KernelInfo& info) override;
  absl::StatusOr<std::vector<Range>> Globals(
      const internal::v1::CompiledProgram& compiled) override;

  // Checks that the kernel and the device have room for `launch`, and fills in
  // `call`.
  static absl::Status Prepare(const Launch& launch, KernelCall& call);

 private:
  uint32_t Attribute(CUfunction_attribute which) const;
  absl::StatusOr<std::vector<size_t>> ParameterSizes(
      const internal::v1::CompiledProgram& compiled) const;
  absl::Status AllowSharedMemory(uint32_t bytes);
  absl::StatusOr<int> GroupsPerMultiprocessor(int threads,
                                              uint32_t shared_memory) const;
  absl::Status CheckCooperative(const Launch& launch, int threads) const;
  absl::Status AllowCluster(const Extent& groups, const Extent& cluster);

  const CudaDriver& cu_;
  CUdevice device_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
  v1::KernelSignature signature_;
  bool prints_ = false;
  int max_threads_ = 0;
  // From __cluster_dims__.
  std::optional<Extent> declared_cluster_;
  // How much dynamic shared memory the driver allows the kernel at present.
  uint32_t shared_memory_limit_ = 0;
  // Found on first use, since listing them compiles PTX a second time.
  std::optional<std::vector<Range>> globals_;
  std::list<CudaBuffer> global_buffers_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CUDA_PROGRAM_H_
