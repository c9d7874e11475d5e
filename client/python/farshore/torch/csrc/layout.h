#ifndef FARSHORE_TORCH_CSRC_LAYOUT_H_
#define FARSHORE_TORCH_CSRC_LAYOUT_H_

#include <ATen/core/Tensor.h>

#include <string>
#include <string_view>

#include "csrc/wire.h"

namespace farshore::extension {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

std::string_view NameOf(c10::ScalarType dtype);

// All of a tensor but its storage and its offset. See v1::TorchTensor.
struct Layout {
  static Layout Of(const at::Tensor& tensor);
  static Layout Parse(std::string_view message);
  // Writes the fields of a tensor's TorchTensor.
  static void Write(const at::Tensor& tensor, Writer& out);
  void Write(Writer& out) const;

  bool defined() const { return dtype != c10::ScalarType::Undefined; }
  // `offset` is in elements.
  at::Tensor Over(c10::Storage storage, int64_t offset = 0) const;
  at::Tensor Empty(c10::Device device) const;

  c10::ScalarType dtype = c10::ScalarType::Undefined;
  c10::DimVector sizes;
  c10::DimVector strides;
  bool conjugate = false;
  bool negative = false;
  // From the tensor's start to the end of its last element.
  size_t bytes = 0;
};

size_t ExtentOf(const at::Tensor& tensor);
inline uint64_t OffsetOf(const at::Tensor& tensor) {
  return tensor.storage_offset() * tensor.element_size();
}

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_LAYOUT_H_
