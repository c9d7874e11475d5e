#include "worker/torch/module/settings.h"

#include <ATen/Context.h>
#include <c10/core/DefaultDtype.h>

#include <map>
#include <vector>

namespace farshore::pytorch {
namespace {

void SetTf32(at::Context& context, at::Float32Op op, bool allowed) {
  context.setFloat32Precision(
      at::Float32Backend::CUDA, op,
      allowed ? at::Float32Precision::TF32 : at::Float32Precision::IEEE);
}

void SetDefaultDtype(int64_t number) {
  for (const c10::ScalarType dtype :
       {c10::kHalf, c10::kFloat, c10::kDouble, c10::kBFloat16}) {
    if (number == static_cast<int64_t>(dtype)) {
      return c10::set_default_dtype(c10::scalarTypeToTypeMeta(dtype));
    }
  }
  TORCH_CHECK_VALUE(false, "the default dtype cannot be ", number);
}

void SetAttentionOrder(at::Context& context, int64_t digits) {
  // PyTorch adapts its order to the GPU, so note it just before it is replaced.
  static std::vector<int64_t> standard;
  if (digits == 0) {
    if (!standard.empty()) context.setSDPPriorityOrder(standard);
    standard.clear();
    return;
  }
  if (standard.empty()) {
    for (const at::SDPBackend backend : context.sDPPriorityOrder()) {
      standard.push_back(static_cast<int64_t>(backend));
    }
  }
  std::vector<int64_t> order;
  for (; digits > 0; digits /= 16) order.push_back((digits % 16) - 1);
  context.setSDPPriorityOrder(order);
}

}  // namespace

void ApplySetting(const std::string& name, int64_t value) {
  using at::Context;
  static const std::map<std::string, void (Context::*)(bool)> kFlags = {
      {"cudnn", &Context::setUserEnabledCuDNN},
      {"cudnn_attention", &Context::setSDPUseCuDNN},
      {"cudnn_benchmark", &Context::setBenchmarkCuDNN},
      {"cudnn_deterministic", &Context::setDeterministicCuDNN},
      {"efficient_attention", &Context::setSDPUseMemEfficient},
      {"flash_attention", &Context::setSDPUseFlash},
      {"fp16_accumulation", &Context::setAllowFP16AccumulationCuBLAS},
      {"math_attention", &Context::setSDPUseMath},
      {"math_attention_in_half", &Context::setAllowFP16BF16ReductionMathSDP},
      {"mkldnn", &Context::setUserEnabledMkldnn},
      {"tf32_matmul", &Context::setAllowTF32CuBLAS}};
  Context& context = at::globalContext();
  if (const auto flag = kFlags.find(name); flag != kFlags.end()) {
    (context.*flag->second)(value != 0);
  } else if (name == "deterministic") {
    context.setDeterministicAlgorithms(
        value != 0, context.deterministicAlgorithmsWarnOnly());
  } else if (name == "deterministic_warn_only") {
    context.setDeterministicAlgorithms(context.deterministicAlgorithms(),
                                       value != 0);
  } else if (name == "default_dtype") {
    SetDefaultDtype(value);
  } else if (name == "tf32_convolution") {
    SetTf32(context, at::Float32Op::CONV, value != 0);
  } else if (name == "tf32_rnn") {
    SetTf32(context, at::Float32Op::RNN, value != 0);
  } else if (name == "fp16_reduction") {
    context.setAllowFP16ReductionCuBLAS(value == 0, value <= 1);
  } else if (name == "bf16_reduction") {
    context.setAllowBF16ReductionCuBLAS(value == 0, value <= 1);
  } else {
    TORCH_CHECK_VALUE(name == "attention_order", "there is no setting ", name);
    SetAttentionOrder(context, value);
  }
}

}  // namespace farshore::pytorch
