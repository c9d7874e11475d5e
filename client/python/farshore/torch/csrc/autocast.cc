// CUDA's rules of autocast, from the installed PyTorch's own lists. One boxed
// kernel for each rule compiles far faster than its typed wrappers.

#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include <span>
#include <string>

#include "csrc/layout.h"

namespace farshore::extension {
namespace {

enum class Rule : uint8_t {
  kLowerPrecision,
  kFloat32,
  kFloat32Result,
  kPromote
};

c10::IValue CastValue(const c10::IValue& value, c10::ScalarType dtype) {
  if (value.isTensor())
    return at::autocast::cached_cast(dtype, value.toTensor(), kDeviceType);
  if (!value.isTensorList()) return value;
  return at::autocast::cached_cast(
      dtype, at::TensorList(value.toTensorVector()), kDeviceType);
}

c10::ScalarType Widest(c10::ArrayRef<c10::IValue> values,
                       c10::ScalarType dtype) {
  for (const c10::IValue& value : values) {
    if (value.isTensorList()) dtype = Widest(value.toListRef(), dtype);
    if (value.isTensor() && value.toTensor().defined()) {
      dtype = at::autocast::prioritize(dtype, value.toTensor(), kDeviceType);
    }
  }
  return dtype;
}

template <Rule kRule>
void Autocast(const c10::OperatorHandle& op, c10::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard below(
      c10::DispatchKey::AutocastPrivateUse1);
  const size_t count = op.schema().arguments().size();
  const std::span values(stack->end() - static_cast<int64_t>(count), count);
  if (kRule == Rule::kFloat32Result) {
    c10::IValue& dtype =
        values[op.schema().argumentIndexWithName("dtype").value()];
    if (dtype.isNone() &&
        at::autocast::is_eligible(values[0].toTensor(), kDeviceType)) {
      dtype = c10::kFloat;
    }
  } else {
    c10::ScalarType dtype = kRule == Rule::kFloat32
                                ? c10::kFloat
                                : at::autocast::get_autocast_dtype(kDeviceType);
    if (kRule == Rule::kPromote)
      dtype = Widest(torch::jit::last(*stack, count), dtype);
    for (c10::IValue& value : values) value = CastValue(value, dtype);
  }
  op.callBoxed(stack);
}

void RefuseAutocast(const c10::OperatorHandle& /*op*/, c10::Stack* /*stack*/) {
  TORCH_CHECK(
      false,
      "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are "
      "unsafe to "
      "autocast. Use binary_cross_entropy_with_logits or BCEWithLogitsLoss.");
}

template <Rule kRule>
void AddRule(torch::Library& library, std::string name) {
  // The lists give an overload as "name, overload".
  if (const size_t comma = name.find(", "); comma != std::string::npos)
    name.replace(comma, 2, ".");
  library.impl(name.c_str(),
               torch::CppFunction::makeFromBoxedFunction<&Autocast<kRule>>());
}

}  // namespace

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
#define FARSHORE_LOWER(...) AddRule<Rule::kLowerPrecision>(m, #__VA_ARGS__);
#define FARSHORE_FLOAT32(...) AddRule<Rule::kFloat32>(m, #__VA_ARGS__);
#define FARSHORE_FLOAT32_RESULT(...) \
  AddRule<Rule::kFloat32Result>(m, #__VA_ARGS__);
#define FARSHORE_PROMOTE(...) AddRule<Rule::kPromote>(m, #__VA_ARGS__);
  AT_FORALL_LOWER_PRECISION_FP(FARSHORE_LOWER)
  AT_FORALL_FP32(FARSHORE_FLOAT32)
  AT_FORALL_FP32_SET_OPT_DTYPE(FARSHORE_FLOAT32_RESULT)
  AT_FORALL_PROMOTE(FARSHORE_PROMOTE)
  // CUDA calls an overload with a dtype for these, which gives the same values.
  FARSHORE_FLOAT32(norm, Scalar)
  FARSHORE_FLOAT32(norm, ScalarOpt_dim)
  m.impl("binary_cross_entropy",
         torch::CppFunction::makeFromBoxedFunction<&RefuseAutocast>());
}

}  // namespace farshore::extension
