#include "csrc/layout.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace farshore::extension {
namespace {

// By ScalarType.
const std::vector<std::string>& DtypeNames() {
  static const auto* const kNames = [] {
    auto* names = new std::vector<std::string>;
    for (int i = 0; i < static_cast<int>(c10::ScalarType::Undefined); ++i) {
      names->emplace_back(
          c10::getDtypeNames(static_cast<c10::ScalarType>(i)).first);
    }
    return names;
  }();
  return *kNames;
}

void WriteFields(Writer& out, c10::ScalarType dtype, c10::IntArrayRef sizes,
                 c10::IntArrayRef strides, bool conjugate, bool negative) {
  out.Bytes(field::kTensorDtype, NameOf(dtype));
  out.Packed(field::kTensorSizes, sizes);
  out.Packed(field::kTensorStrides, strides);
  out.Flag(field::kTensorConjugate, conjugate);
  out.Flag(field::kTensorNegative, negative);
}

}  // namespace

std::string_view NameOf(c10::ScalarType dtype) {
  return DtypeNames().at(static_cast<size_t>(dtype));
}

size_t ExtentOf(const at::Tensor& tensor) {
  return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                          tensor.element_size());
}

Layout Layout::Of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  TORCH_CHECK(tensor.layout() == c10::kStrided && !tensor.is_quantized(),
              "only dense tensors have a layout");
  return {tensor.scalar_type(),
          c10::DimVector(tensor.sizes()),
          c10::DimVector(tensor.strides()),
          tensor.is_conj(),
          tensor.is_neg(),
          ExtentOf(tensor)};
}

Layout Layout::Parse(std::string_view message) {
  Layout layout;
  for (Reader in(message); in.Next();) {
    if (in.field() == field::kTensorDtype) {
      const auto found = std::ranges::find(DtypeNames(), in.bytes());
      TORCH_CHECK_TYPE(found != DtypeNames().end(),
                       "this PyTorch has no dtype ", in.bytes());
      layout.dtype = static_cast<c10::ScalarType>(found - DtypeNames().begin());
    } else if (in.field() == field::kTensorConjugate) {
      layout.conjugate = true;
    } else if (in.field() == field::kTensorNegative) {
      layout.negative = true;
    } else {
      auto& values =
          in.field() == field::kTensorSizes ? layout.sizes : layout.strides;
      for (Reader packed(in.bytes()); !packed.done();) {
        values.push_back(static_cast<int64_t>(packed.Raw()));
      }
    }
  }
  if (layout.defined()) {
    layout.bytes = at::detail::computeStorageNbytes(
        layout.sizes, layout.strides, c10::elementSize(layout.dtype));
  }
  return layout;
}

void Layout::Write(const at::Tensor& tensor, Writer& out) {
  if (!tensor.defined()) return;
  WriteFields(out, tensor.scalar_type(), tensor.sizes(), tensor.strides(),
              tensor.is_conj(), tensor.is_neg());
}

void Layout::Write(Writer& out) const {
  if (defined()) WriteFields(out, dtype, sizes, strides, conjugate, negative);
}

at::Tensor Layout::Over(c10::Storage storage, int64_t offset) const {
  const c10::DispatchKeySet keys(
      c10::computeDispatchKey(dtype, c10::kStrided, storage.device()));
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), keys, c10::scalarTypeToTypeMeta(dtype));
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  impl.set_sizes_and_strides(sizes, strides, offset);
  if (conjugate) impl._set_conj(true);
  if (negative) impl._set_neg(true);
  return tensor;
}

at::Tensor Layout::Empty(c10::Device device) const {
  const c10::DeviceGuard guard(device);
  return Over({c10::Storage::use_byte_size_t(), bytes,
               c10::GetAllocator(device.type()), /*resizable=*/true});
}

}  // namespace farshore::extension
