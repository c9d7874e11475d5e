#ifndef FARSHORE_WORKER_TENSOR_STEP_H_
#define FARSHORE_WORKER_TENSOR_STEP_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "farshore/internal/v1/lowered.pb.h"
#include "worker/tensor/tensor.h"

namespace farshore::tensor {

// The sources of kernels, by their checksums.
using KernelSources = absl::flat_hash_map<uint64_t, std::string>;

// What the steps of one batch share.
struct Lowering {
  const v1::Device& device;
  // Returns a memory key that the session has never used.
  absl::AnyInvocable<uint64_t()> new_key;
  KernelSources kernels;
  size_t launches = 0;
};

// Builds what an executor does for one operation, or for several fused ones.
class Step {
 public:
  // `lowering` and `step` must outlive this object.
  Step(Lowering& lowering, internal::v1::LoweredStep& step)
      : lowering_(lowering), step_(step) {}

  const v1::Device& device() const { return lowering_.device; }

  // Allocates memory that the step frees at its end, unless Keep is called. The
  // contents are undefined unless `zeroed`. Finish reports a size that is past
  // the device's limit.
  Tensor Scratch(Dtype dtype, Shape shape, bool zeroed = false);
  void Keep(const Tensor& tensor);

  // Returns the key of an address for a kernel's `report(address, value)`,
  // which fails the step with `message`, where "{}" stands for the value. The
  // executor has to wait for such a step, so the device idles briefly.
  uint64_t AddCheck(std::string_view message);

  // The reference stays valid as more launches are added.
  internal::v1::LoweredLaunch& AddLaunch();
  int launches() const { return step_.launches_size(); }
  // Returns the name by which a launch refers to the kernel.
  uint64_t AddKernel(const std::string& source);

  absl::Status Finish() const;

 private:
  Lowering& lowering_;
  internal::v1::LoweredStep& step_;
  absl::Status status_;
};

// For planning without a device: it has every dtype, and room for anything.
const v1::Device& UnlimitedDevice();

// Whether `device` can hold such a tensor.
absl::Status CheckTensor(const v1::Device& device, Dtype dtype,
                         Dimensions shape);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_STEP_H_
