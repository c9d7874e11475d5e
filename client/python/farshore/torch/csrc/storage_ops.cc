// The operators that only make storages and layouts, and so send no call.

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/zeros.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <optional>

#include "csrc/allocator.h"
#include "csrc/arguments.h"

namespace farshore::extension {
namespace {

using std::optional;

constexpr c10::DispatchKeySet kDeviceKeys(c10::DispatchKey::PrivateUse1);

at::Tensor FilledIfAsked(at::Tensor tensor) {
  const at::Context& context = at::globalContext();
  if (context.deterministicAlgorithms() &&
      context.deterministicFillUninitializedMemory()) {
    at::native::fill_empty_deterministic_(tensor);
  }
  return tensor;
}

void CheckNotPinned(optional<bool> pinned) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
}

at::Tensor Empty(c10::IntArrayRef sizes, optional<c10::ScalarType> dtype,
                 optional<c10::Layout> /*layout*/, optional<c10::Device> device,
                 optional<bool> pinned, optional<c10::MemoryFormat> format) {
  CheckNotPinned(pinned);
  const c10::OptionalDeviceGuard guard(device);
  return FilledIfAsked(
      at::detail::empty_generic(sizes, DeviceAllocator(), kDeviceKeys,
                                c10::dtype_or_default(dtype), format));
}

at::Tensor EmptyStrided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                        optional<c10::ScalarType> dtype,
                        optional<c10::Layout> /*layout*/,
                        optional<c10::Device> device, optional<bool> pinned) {
  CheckNotPinned(pinned);
  const c10::OptionalDeviceGuard guard(device);
  return FilledIfAsked(at::detail::empty_strided_generic(
      sizes, strides, DeviceAllocator(), kDeviceKeys,
      c10::dtype_or_default(dtype)));
}

at::Tensor Zeros(c10::IntArrayRef sizes, optional<c10::ScalarType> dtype,
                 optional<c10::Layout> layout, optional<c10::Device> device,
                 optional<bool> pinned) {
  return at::zeros(sizes, dtype, layout, device, pinned);
}

// The CPU's kernel, which must not touch the data.
void RunAsOnCpu(const c10::OperatorHandle& op, c10::Stack* stack) {
  // It refuses a forked process, which would later hang in sharing a view.
  Session::At(
      DeviceOf(torch::jit::last(*stack, op.schema().arguments().size())));
  op.callBoxedForDispatchKey(c10::DispatchKey::CPU, *stack);
}

// Grows a storage for a layout, so that the CPU's kernel will not. Empty
// `strides` are contiguous.
void Fit(const c10::Storage& storage, const at::Tensor& tensor, int64_t offset,
         const std::vector<int64_t>& sizes,
         const std::vector<int64_t>& strides) {
  at::detail::check_size_nonnegative(sizes);
  if (c10::multiply_integers(sizes) == 0 ||
      storage.device_type() != kDeviceType)
    return;
  const size_t size = strides.empty()
                          ? at::detail::computeStorageNbytesContiguous(
                                sizes, tensor.element_size(), offset)
                          : at::detail::computeStorageNbytes(
                                sizes, strides, tensor.element_size(), offset);
  if (size > storage.nbytes()) ResizeStorage(storage, size);
}

void Resize(const c10::OperatorHandle& op, c10::Stack* stack) {
  const auto values = torch::jit::last(*stack, 3);
  const at::Tensor& self = values[0].toTensor();
  const std::vector<int64_t> sizes = values[1].toIntVector();
  if (!self.sizes().equals(sizes) || !values[2].isNone()) {
    Fit(self.storage(), self, self.storage_offset(), sizes, {});
  }
  RunAsOnCpu(op, stack);
}

void SetStorage(const c10::OperatorHandle& op, c10::Stack* stack) {
  const auto values = torch::jit::last(*stack, 5);
  Fit(values[1].toStorage(), values[0].toTensor(), values[2].toInt(),
      values[3].toIntVector(), values[4].toIntVector());
  RunAsOnCpu(op, stack);
}

at::Tensor& SetEmpty(at::Tensor& self) {
  return self.set_(NewStorage(Session::At(self.device().index()), 0), 0, {0},
                   {1});
}

// Lets `parameter.data = parameter.to(device)` work, as it does for CUDA.
// Without that, moving a module would replace its parameters, and untie shared
// ones.
bool CanShallowCopy(const at::Tensor& self, const at::Tensor& from) {
  const auto dense = [](const at::Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_privateuseone()) &&
           tensor.key_set().has(c10::DispatchKey::Dense);
  };
  return self.key_set() == from.key_set() || (dense(self) && dense(from));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  using torch::CppFunction;
  m.impl("empty.memory_format", Empty);
  m.impl("empty_strided", EmptyStrided);
  m.impl("_efficientzerotensor", Zeros);
  m.impl("resize_", CppFunction::makeFromBoxedFunction<&Resize>());
  m.impl("set_.source_Storage_storage_offset",
         CppFunction::makeFromBoxedFunction<&SetStorage>());
  m.impl("set_", SetEmpty);
  m.impl("_has_compatible_shallow_copy_type", CanShallowCopy);
  m.impl("record_stream", [](at::Tensor&, c10::Stream) {});
  for (const char* name :
       {"_reshape_alias", "as_strided", "is_set_to", "set_.source_Storage",
        "set_.source_Tensor", "unfold", "view", "view_as_complex",
        "view_as_real"}) {
    m.impl(name, CppFunction::makeFromBoxedFunction<&RunAsOnCpu>());
  }
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("_has_compatible_shallow_copy_type", CanShallowCopy);
}

}  // namespace farshore::extension
