#include "csrc/settings.h"

#include <ATen/Context.h>
#include <c10/core/DefaultDtype.h>

#include <string_view>

namespace farshore::extension {
namespace {

int64_t AttentionOrder() {
  const auto digits_of = [](const auto& order) {
    int64_t digits = 0;
    for (auto backend = order.rbegin(); backend != order.rend(); ++backend) {
      digits = (16 * digits) + static_cast<int64_t>(*backend) + 1;
    }
    return digits;
  };
  static const int64_t kDefault = digits_of(at::Context().sDPPriorityOrder());
  const int64_t digits = digits_of(at::globalContext().sDPPriorityOrder());
  return digits == kDefault ? 0 : digits;
}

template <auto kGetter>
int64_t FromContext() {
  return static_cast<int64_t>((at::globalContext().*kGetter)());
}

template <at::Float32Op kOp>
int64_t AllowsTf32() {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, kOp) ==
         at::Float32Precision::TF32;
}

struct Setting {
  std::string_view name;
  int64_t (*read)();
};

constexpr auto kSettings = std::to_array<Setting>({
    {"attention_order", AttentionOrder},
    {"bf16_reduction", FromContext<&at::Context::allowBF16ReductionCuBLAS>},
    {"cudnn", FromContext<&at::Context::userEnabledCuDNN>},
    {"cudnn_attention", FromContext<&at::Context::userEnabledCuDNNSDP>},
    {"cudnn_benchmark", FromContext<&at::Context::benchmarkCuDNN>},
    {"cudnn_deterministic", FromContext<&at::Context::deterministicCuDNN>},
    {"deterministic", FromContext<&at::Context::deterministicAlgorithms>},
    {"deterministic_warn_only",
     FromContext<&at::Context::deterministicAlgorithmsWarnOnly>},
    {"efficient_attention",
     FromContext<&at::Context::userEnabledMemEfficientSDP>},
    {"flash_attention", FromContext<&at::Context::userEnabledFlashSDP>},
    {"fp16_accumulation",
     FromContext<&at::Context::allowFP16AccumulationCuBLAS>},
    {"fp16_reduction", FromContext<&at::Context::allowFP16ReductionCuBLAS>},
    {"math_attention", FromContext<&at::Context::userEnabledMathSDP>},
    {"math_attention_in_half",
     FromContext<&at::Context::allowFP16BF16ReductionMathSDP>},
    {"mkldnn", FromContext<&at::Context::userEnabledMkldnn>},
    {"tf32_convolution", AllowsTf32<at::Float32Op::CONV>},
    {"tf32_matmul", AllowsTf32<at::Float32Op::MATMUL>},
    {"tf32_rnn", AllowsTf32<at::Float32Op::RNN>},
});
static_assert(kSettings.size() == Settings().values.size());

}  // namespace

Settings Settings::Current() {
  Settings settings{.default_dtype = c10::get_default_dtype_as_scalartype()};
  for (size_t i = 0; i < kSettings.size(); ++i)
    settings.values[i] = kSettings[i].read();
  return settings;
}

void Settings::Write(Writer& out) const {
  const auto write = [&](std::string_view name, int64_t value) {
    out.Message(field::kSettingsValues, [&] {
      out.Bytes(field::kEntryKey, name);
      out.Varint(field::kEntryValue, value);
    });
  };
  for (size_t i = 0; i < kSettings.size(); ++i) {
    write(kSettings[i].name, values[i]);
  }
  write("default_dtype", static_cast<int64_t>(default_dtype));
}

}  // namespace farshore::extension
