#include "worker/tensor/step.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "common/hash/checksum.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore::tensor {
namespace {

absl::Status CheckBytes(const v1::Device& device, const Tensor& tensor) {
  const uint64_t limit = device.limits().max_buffer_size();
  if (tensor.bytes() <= limit) return absl::OkStatus();
  return Failure(
      v1::ERROR_REASON_OUT_OF_MEMORY, "out of memory: ", tensor.ToString(),
      " takes ", FormatBytes(tensor.bytes()),
      ", and this device's limit for one buffer is ", FormatBytes(limit));
}

}  // namespace

Tensor Step::Scratch(Dtype dtype, Shape shape, bool zeroed) {
  Tensor tensor{dtype, std::move(shape), lowering_.new_key()};
  status_.Update(CheckBytes(device(), tensor));
  internal::v1::LoweredStep::Allocation& allocation = *step_.add_allocations();
  allocation.set_key(tensor.key);
  allocation.set_size(tensor.bytes());
  allocation.set_zeroed(zeroed);
  step_.add_frees(tensor.key);
  return tensor;
}

void Step::Keep(const Tensor& tensor) {
  auto& frees = *step_.mutable_frees();
  frees.erase(std::remove(frees.begin(), frees.end(), tensor.key), frees.end());
}

uint64_t Step::AddCheck(std::string_view message) {
  internal::v1::ValueCheck& check = *step_.add_checks();
  check.set_key(Scratch(v1::DTYPE_INT64, {2}, /*zeroed=*/true).key);
  check.set_message(message);
  return check.key();
}

internal::v1::LoweredLaunch& Step::AddLaunch() {
  ++lowering_.launches;
  return *step_.add_launches();
}

uint64_t Step::AddKernel(const std::string& source) {
  const uint64_t name = Checksum::Of(source);
  lowering_.kernels.try_emplace(name, source);
  return name;
}

absl::Status Step::Finish() const {
  if (lowering_.launches <= kMaxTensorLaunches) return status_;
  return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED,
                 "the batch's tensor operations come to more than ",
                 kMaxTensorLaunches, " launches; split it");
}

const v1::Device& UnlimitedDevice() {
  static const absl::NoDestructor<v1::Device> kDevice([] {
    v1::Device device;
    device.set_api(v1::API_VULKAN);
    device.mutable_limits()->set_max_buffer_size(UINT64_MAX);
    device.mutable_limits()->set_max_threads_per_group(1024);
    for (const DtypeTraits& traits : AllDtypes()) {
      device.add_features(traits.feature);
    }
    return device;
  }());
  return *kDevice;
}

absl::Status CheckTensor(const v1::Device& device, Dtype dtype,
                         Dimensions shape) {
  ABSL_RETURN_IF_ERROR(CheckDtype(device, dtype));
  ABSL_RETURN_IF_ERROR(CheckShape(shape));
  return CheckBytes(device, {dtype, Joined({shape})});
}

}  // namespace farshore::tensor
