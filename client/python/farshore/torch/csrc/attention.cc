// scaled_dot_product_attention chooses its kernel by device, so the worker has
// to choose. Without gradients it gets the whole operator. Otherwise autograd
// needs to know the kernel, and the worker is asked once for each kind of call.

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/constant_pad_nd.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "csrc/allocator.h"
#include "csrc/arguments.h"
#include "csrc/kernel.h"

namespace farshore::extension {
namespace {

// Kernels differ in which lengths they take only by these classes.
int64_t RepresentativeOf(const c10::SymInt& size) {
  const int64_t known = size.maybe_as_int().value_or(-1);
  if (known == 0 || known == 1) return known;
  return known % 64 == 0 ? 64 : 63;
}

// Stands for a tensor of any length, or one that is only being traced. It takes
// the memory of one row.
at::Tensor StandIn(const at::Tensor& tensor, c10::DimVector sizes) {
  Layout layout{.dtype = tensor.scalar_type(), .sizes = std::move(sizes)};
  layout.strides.resize(layout.sizes.size());
  if (!layout.sizes.empty()) {
    layout.strides.back() = tensor.sym_stride(-1).maybe_as_int() == 1 ? 1 : 2;
    layout.bytes = 2 * layout.sizes.back() * tensor.element_size();
  }
  at::Tensor stand_in = layout.Over(
      NewStorage(Session::At(tensor.device().index()), layout.bytes + 8));
  stand_in.unsafeGetTensorImpl()->set_requires_grad(
      tensor.requires_grad() && c10::GradMode::is_enabled());
  return stand_in;
}

int64_t ChooseKernel(const at::Tensor& query, const at::Tensor& key,
                     const at::Tensor& value,
                     const std::optional<at::Tensor>& mask, double dropout,
                     bool causal, std::optional<double> /*scale*/,
                     bool grouped) {
  constexpr int64_t kMath = 0;
  const bool has_mask = mask && mask->defined();
  if (query.dim() != 4 || key.dim() != 4 || value.dim() != 4 ||
      (has_mask && mask->dim() > 4)) {
    return kMath;
  }
  // Equal sizes stay equal, and different ones different.
  const auto differs = [](const c10::SymInt& a, const c10::SymInt& b) {
    return !TORCH_GUARD_OR_FALSE(a.sym_eq(b));
  };
  const auto reduced = [&](const c10::SymInt& size, int dim) {
    const int64_t representative = RepresentativeOf(size);
    return representative +
           (representative > 1 && differs(size, query.sym_size(dim)) ? 64 : 0);
  };
  const auto stand_in = [&](const at::Tensor& tensor) {
    return StandIn(tensor, {reduced(tensor.sym_size(0), 0),
                            tensor.sym_size(1).guard_int(__FILE__, __LINE__),
                            reduced(tensor.sym_size(2), 2),
                            tensor.sym_size(3).guard_int(__FILE__, __LINE__)});
  };
  c10::Stack stack{
      stand_in(query),         stand_in(key), stand_in(value), c10::IValue(),
      dropout > 0 ? 0.5 : 0.0, causal,        c10::IValue(),   grouped};
  if (has_mask) {
    c10::DimVector sizes(stack[0].toTensor().sizes().slice(4 - mask->dim()));
    if (!sizes.empty()) sizes.back() = stack[1].toTensor().size(2);
    for (int64_t i = 0; i < mask->dim(); ++i) {
      if (mask->sym_size(i).maybe_as_int() == 1) sizes[i] = 1;
    }
    stack[3] = StandIn(*mask, sizes);
  }

  static const c10::OperatorHandle kChoice =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::_fused_sdp_choice",
                                                     "");
  using Question =
      std::tuple<int, std::string, bool, decltype(Settings::values)>;
  static auto* const kAnswers = new std::map<Question, int64_t>;
  const Question question{query.device().index(),
                          Arguments(Operator::Of(kChoice), stack).signature(),
                          dropout > 0, Settings::Current().values};
  if (const std::lock_guard lock(GlobalMutex()); kAnswers->contains(question)) {
    return kAnswers->at(question);
  }
  RunRemotely(kChoice, &stack);
  const std::lock_guard lock(GlobalMutex());
  return (*kAnswers)[question] = stack[0].toInt();
}

void Attention(const c10::OperatorHandle& op, c10::Stack* stack) {
  const auto is_tracked = [](const c10::IValue& value) {
    if (!value.isTensor() || !value.toTensor().defined()) return false;
    const at::Tensor& tensor = value.toTensor();
    return (tensor.requires_grad() && c10::GradMode::is_enabled()) ||
           at::isTensorSubclassLike(tensor) ||
           tensor._fw_grad(/*level=*/0).defined();
  };
  if (std::ranges::any_of(
          torch::jit::last(*stack, op.schema().arguments().size()),
          is_tracked)) {
    op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd,
                               *stack);
  } else {
    RunRemotely(op, stack);
  }
}

// For flash attention on any device but CUDA, PyTorch calls the CPU's operator.
// A worker on CUDA needs CUDA's, whose heads are multiples of 8.
template <bool kAutograd>
void FlashAttention(const c10::OperatorHandle& op, c10::Stack* stack) {
  const auto values = torch::jit::last(*stack, op.schema().arguments().size());
  if (!Session::At(DeviceOf(values)).options().cuda) {
    return kAutograd
               ? op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack)
               : RunRemotely(op, stack);
  }
  TORCH_CHECK(values[5].isNone() || !values[5].toTensor().defined(),
              "flash attention on CUDA takes no mask");
  const int64_t head =
      values[0].toTensor().sym_size(-1).guard_int(__FILE__, __LINE__);
  const int64_t padding = -head & 7;
  const auto padded = [&](int i) {
    const at::Tensor& tensor = values[i].toTensor();
    return padding == 0 ? tensor : at::constant_pad_nd(tensor, {0, padding});
  };
  const auto results = at::_scaled_dot_product_flash_attention(
      padded(0), padded(1), padded(2), values[3].toDouble(), values[4].toBool(),
      false, values[6].toOptional<double>().value_or(1 / std::sqrt(head)));
  const at::Tensor& output = std::get<0>(results);
  torch::jit::drop(*stack, values.size());
  torch::jit::push(*stack, padding == 0 ? output : output.slice(-1, 0, head),
                   std::get<1>(results));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(
      &ChooseKernel);
  m.impl("scaled_dot_product_attention",
         torch::CppFunction::makeFromBoxedFunction<&Attention>());
  m.impl("_scaled_dot_product_flash_attention_for_cpu",
         torch::CppFunction::makeFromBoxedFunction<&FlashAttention<false>>());
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("scaled_dot_product_attention",
         torch::CppFunction::makeFromBoxedFunction<&Attention>());
  m.impl("_scaled_dot_product_flash_attention_for_cpu",
         torch::CppFunction::makeFromBoxedFunction<&FlashAttention<true>>());
}

}  // namespace farshore::extension
