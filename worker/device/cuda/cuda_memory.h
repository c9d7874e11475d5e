#ifndef FARSHORE_WORKER_DEVICE_CUDA_CUDA_MEMORY_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CUDA_MEMORY_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "worker/device/cuda/driver.h"
#include "worker/device/device.h"

namespace farshore {

// By itself, it stands for memory that the driver owns.
class CudaBuffer : public Buffer {
 public:
  explicit CudaBuffer(CUdeviceptr address) : address_(address) {}

  static CUdeviceptr AddressOf(const Range& range) {
    return static_cast<const CudaBuffer*>(range.buffer)->address_ +
           range.offset;
  }

 protected:
  CUdeviceptr address() const { return address_; }

 private:
  CUdeviceptr address_;
};

// Where a device's buffers come from. All work on them is on one stream. It
// must outlive them.
class CudaAllocator {
 public:
  virtual ~CudaAllocator() = default;

  // As in Device.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Allocate(
      const BufferRequest& request) = 0;
  virtual void Trim() = 0;
};

// It needs no context.
bool HasFixedAddresses(const CudaDriver& cu, CUdevice device);

// Allocates from a range of addresses that is the same in every executor. The
// device HasFixedAddresses.
std::unique_ptr<CudaAllocator> NewFixedAllocator(const CudaDriver& cu,
                                                 CUdevice device,
                                                 CUstream stream);

// Leaves addresses to the driver, for a virtual GPU that has no other way.
std::unique_ptr<CudaAllocator> NewDriverAllocator(const CudaDriver& cu);

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CUDA_MEMORY_H_
