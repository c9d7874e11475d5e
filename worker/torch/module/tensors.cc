#include "worker/torch/module/tensors.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "worker/torch/module/heap.h"

namespace farshore::pytorch {
namespace {

c10::Allocator* DeviceAllocator() {
  static c10::Allocator* const kAllocator =
      c10::GetAllocator(Heap::Get().device().type());
  return kAllocator;
}

at::Tensor TensorOver(const c10::Storage& storage, c10::ScalarType dtype) {
  return at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage),
      c10::DispatchKeySet(Heap::Get().device().is_cuda()
                              ? c10::DispatchKey::CUDA
                              : c10::DispatchKey::CPU),
      c10::scalarTypeToTypeMeta(dtype));
}

}  // namespace

c10::ScalarType DtypeNamed(const std::string& name) {
  static const auto* const kDtypes = [] {
    auto* dtypes = new std::unordered_map<std::string, c10::ScalarType>;
    for (int i = 0; i < static_cast<int>(c10::ScalarType::Undefined); ++i) {
      const auto dtype = static_cast<c10::ScalarType>(i);
      if (!c10::isQIntType(dtype)) {
        dtypes->emplace(c10::getDtypeNames(dtype).first, dtype);
      }
    }
    return dtypes;
  }();
  const auto found = kDtypes->find(name);
  TORCH_CHECK_TYPE(found != kDtypes->end(), "the worker has no dtype ", name);
  return found->second;
}

Layout LayoutOf(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {.dtype = std::string(c10::getDtypeNames(tensor.scalar_type()).first),
          .sizes = tensor.sizes().vec(),
          .strides = tensor.strides().vec(),
          .conjugate = tensor.is_conj(),
          .negative = tensor.is_neg()};
}

TensorMaker::TensorMaker(Layout layout) : layout_(std::move(layout)) {
  if (!defined()) return;
  dtype_ = DtypeNamed(layout_.dtype);
  const auto negative = [](int64_t value) { return value < 0; };
  TORCH_CHECK_VALUE(std::ranges::none_of(layout_.sizes, negative) &&
                        std::ranges::none_of(layout_.strides, negative),
                    "a tensor has a negative size or stride");
  const size_t element = c10::elementSize(dtype_);
  extent_ = layout_.on_host ? at::detail::computeStorageNbytesContiguous(
                                  layout_.sizes, element)
                            : at::detail::computeStorageNbytes(
                                  layout_.sizes, layout_.strides, element);
}

bool TensorMaker::dense() const {
  return at::detail::empty_strided_meta(layout_.sizes, layout_.strides, dtype_)
      .is_non_overlapping_and_dense();
}

at::Tensor TensorMaker::Over(const c10::Storage& storage,
                             uint64_t offset) const {
  const size_t element = c10::elementSize(dtype_);
  TORCH_CHECK_INDEX(
      offset % element == 0 &&
          (extent_ == 0 || (offset <= storage.nbytes() &&
                            extent_ <= storage.nbytes() - offset)),
      "a tensor of ", extent_, " bytes at offset ", offset,
      " is misaligned, or outside its buffer of ", storage.nbytes(), " bytes");
  at::Tensor tensor = TensorOver(storage, dtype_);
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  impl.set_sizes_and_strides(layout_.sizes, layout_.strides,
                             static_cast<int64_t>(offset / element));
  if (layout_.conjugate) impl._set_conj(true);
  if (layout_.negative) impl._set_neg(true);
  if (layout_.requires_grad) impl.set_requires_grad(true);
  return tensor;
}

at::Tensor TensorMaker::OnHost(std::string_view bytes) const {
  TORCH_CHECK_VALUE(bytes.size() == extent_, "a tensor of ", extent_,
                    " bytes was given ", bytes.size());
  at::Tensor tensor = at::detail::empty_cpu(layout_.sizes, dtype_);
  std::ranges::copy(bytes, static_cast<char*>(tensor.mutable_data_ptr()));
  if (layout_.wrapped_number) {
    tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  }
  return tensor;
}

bool TensorMaker::Describes(const at::Tensor& tensor) const {
  if (tensor.scalar_type() != dtype_ || !tensor.sizes().equals(layout_.sizes) ||
      tensor.is_conj() != layout_.conjugate ||
      tensor.is_neg() != layout_.negative) {
    return false;
  }
  const c10::IntArrayRef strides = tensor.strides();
  for (size_t i = 0; i < strides.size() && extent_ > 0; ++i) {
    if (layout_.sizes[i] > 1 && strides[i] != layout_.strides[i]) return false;
  }
  return true;
}

void TensorMaker::CheckShapeOf(const at::Tensor& tensor) const {
  TORCH_CHECK(
      tensor.scalar_type() == dtype_ && tensor.sizes().equals(layout_.sizes),
      "the client expected a result of ", dtype_,
      c10::IntArrayRef(layout_.sizes), ", and the worker's is ",
      tensor.scalar_type(), tensor.sizes());
}

c10::Storage NewStorage(uint64_t size) {
  return {c10::Storage::use_byte_size_t(), size,
          Heap::Get().AllocateOwned(size), DeviceAllocator(),
          /*resizable=*/true};
}

c10::Storage BorrowedStorage(char* data, uint64_t size, bool resizable) {
  return {c10::Storage::use_byte_size_t(), size,
          c10::DataPtr(data, Heap::Get().device()), DeviceAllocator(),
          resizable};
}

at::Tensor BytesOf(const c10::Storage& storage, uint64_t size) {
  at::Tensor bytes = TensorOver(storage, c10::kByte);
  bytes.unsafeGetTensorImpl()->set_sizes_contiguous(
      {static_cast<int64_t>(size)});
  return bytes;
}

}  // namespace farshore::pytorch
