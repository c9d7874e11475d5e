// What operations on tensors come to. The compilers need no device, so CUDA's
// kernels are compiled without a GPU too.

#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/support/testing.h"
#include "worker/compile/compile.h"
#include "worker/session/check/batch_checker.h"
#include "worker/tensor/dialect.h"

namespace farshore {
namespace {

v1::Device DeviceWith(v1::Api api, const std::vector<std::string>& features) {
  auto device = Parse<v1::Device>(R"(name: "Abacus" limits {
      max_buffer_size: 8000000000 max_threads_per_group: 1024 })");
  device.set_api(api);
  device.mutable_features()->Add(features.begin(), features.end());
  return device;
}

v1::Device CudaDevice() {
  return DeviceWith(v1::API_CUDA, {"int8", "int16", "int64", "float64"});
}

Verdict Lower(const v1::Device& device, const std::string& ops) {
  HandleTable handles;
  return CheckBatch(Parse<v1::SubmitRequest>(ops), {device, {}}, handles);
}

std::string Zeros(int number, std::string_view dtype, std::string_view shape) {
  return absl::StrFormat(
      "ops { tensor_create { tensor: %d dtype: DTYPE_%s shape: [%s] } }",
      number, dtype, shape);
}

// It takes `input`, gives the next number, and releases `input`.
std::string Link(std::string_view name, int input, std::string_view rest = "") {
  return absl::StrFormat(
      "ops { tensor_op { name: '%s' inputs: %d outputs: %d %s } } "
      "ops { tensor_release { tensor: %d } }",
      name, input, input + 1, rest, input);
}

void ExpectAllCompile(const v1::Device& device, const std::string& ops) {
  const Verdict verdict = Lower(device, ops);
  ASSERT_FALSE(verdict.refusal) << verdict.refusal->message();
  ASSERT_THAT(verdict.lowered.kernels, testing::Not(IsEmpty()));
  for (const auto& [name, source] : verdict.lowered.kernels) {
    internal::v1::CompileRequest request =
        tensor::CompileRequestFor(device, source);
    request.set_target("sm_90");
    const auto compiled = Compile(request);
    ASSERT_OK(compiled) << source;
    constexpr uint32_t kFloat64Capability = 10;
    EXPECT_THAT(compiled->shader().capabilities(),
                testing::Not(testing::Contains(kFloat64Capability)));
  }
}

// Every element-wise operation that takes `dtype`, in one chain.
std::string ChainOfAll(const v1::Device& device, std::string_view dtype) {
  std::string ops = Zeros(1, dtype, "3") + Zeros(2, dtype, "2, 1");
  const v1::TensorAbilities abilities = tensor::AbilitiesOf(device);
  int last = 2;
  for (const v1::TensorOpInfo& op : abilities.ops()) {
    const std::string more = op.inputs_size() == 3   ? "inputs: [1, 1]"
                             : op.inputs_size() == 2 ? "inputs: 1"
                                                     : "";
    const std::string link =
        Link(op.name(), last,
             absl::StrCat(more, " attrs { key: 'dtype' value { s: '", dtype,
                          "' } }"));
    if (Lower(device, ops + link).refusal || op.name().starts_with("Arg") ||
        op.name().starts_with("Cum") || op.name() == "Sum" ||
        op.name() == "Prod") {
      continue;
    }
    ops += link;
    ++last;
  }
  EXPECT_GT(last, 15);
  return ops;
}

TEST(Lowering, AChainIsOneLaunchAndOneAllocation) {
  const Verdict verdict =
      Lower(CudaDevice(),
            Zeros(1, "FLOAT32", "5") + Zeros(2, "FLOAT32", "4, 1") +
                Link("Mul", 2, "inputs: 1") + Link("Add", 3, "inputs: 1") +
                Link("Relu", 4) + Link("Tanh", 5));
  ASSERT_EQ(verdict.lowered.steps.size(), 3);
  EXPECT_EQ(verdict.lowered.steps[2].launches_size(), 1);
  EXPECT_EQ(verdict.lowered.steps[2].allocations_size(), 1);
}

TEST(Lowering, ADeviceThatLacksADtypeSaysSo) {
  const v1::Device device = DeviceWith(v1::API_VULKAN, {"int8", "int64"});
  EXPECT_THAT(Lower(device, Zeros(1, "FLOAT64", "")).refusal.value().message(),
              HasSubstr("Abacus has no float64 tensors"));
  EXPECT_THAT(tensor::AbilitiesOf(device).dtypes(),
              testing::Not(testing::Contains(v1::DTYPE_FLOAT64)));
  ExpectAllCompile(device, ChainOfAll(device, "FLOAT32"));
}

TEST(Lowering, CudaCompilesEveryFormula) {
  for (const char* dtype :
       {"INT32", "INT64", "FLOAT16", "FLOAT64", "COMPLEX64"}) {
    ExpectAllCompile(CudaDevice(), ChainOfAll(CudaDevice(), dtype));
  }
}

TEST(Lowering, CudaCompilesACastOfDoublesToHalves) {
  ExpectAllCompile(
      CudaDevice(),
      Zeros(1, "FLOAT64", "3") +
          Link("Cast", 1, "attrs { key: 'dtype' value { s: 'float16' } }"));
}

TEST(Lowering, AStepIsNotCheckedIfNoValueCanFailIt) {
  const auto checks = [](std::string_view dtype, std::string_view rest) {
    const Verdict verdict = Lower(
        CudaDevice(), Zeros(1, dtype, "3") + Zeros(2, "FLOAT32", "256") +
                          Link("Gather", 2, absl::StrCat("inputs: 1 ", rest)));
    return verdict.lowered.steps.at(2).checks_size();
  };
  EXPECT_EQ(checks("INT32", ""), 1);
  EXPECT_EQ(checks("UINT8", ""), 0);
  EXPECT_EQ(checks("INT32",
                   "attrs { key: 'bad_indices_policy' value { s: 'IGNORE' } }"),
            0);
}

TEST(Lowering, CudaRefusesAFloatExpressionForAnIntegerReduction) {
  const Verdict verdict = Lower(CudaDevice(), R"(
      ops { buffer_alloc { buffer: 1 size: 4 } }
      ops { reduce { destination: 1 builtin: 'max' load: '0.5f * texel.r'
                     elements { buffer: 1 dtype: DTYPE_UINT8 } } })");
  ASSERT_EQ(verdict.lowered.kernels.size(), 1);
  internal::v1::CompileRequest request = tensor::CompileRequestFor(
      CudaDevice(), verdict.lowered.kernels.begin()->second);
  request.set_target("sm_90");
  EXPECT_THAT(Compile(request).status().message(),
              HasSubstr("this expression is a float"));
}

TEST(Lowering, BothApisCompileEveryPattern) {
  const auto ints = [](std::string_view name, std::string_view values) {
    return absl::StrFormat(
        "attrs { key: '%s' value { ints { values: [%s] } } }", name, values);
  };
  const std::string window = ints("ksize", "1");
  // The second makes indices of 64 bits.
  for (const auto& [dtype, side] :
       {std::pair("FLOAT32", 2), {"BFLOAT16", 23000}}) {
    const std::string images = absl::StrCat("1, ", side, ", ", side, ", 3");
    std::string ops = Zeros(1, dtype, images) + Zeros(2, dtype, "1, 1, 3, 3") +
                      Zeros(3, "INT32", "1, 1") + Zeros(4, dtype, "3");
    int last = 4;
    for (const auto& [name, rest] :
         std::vector<std::pair<std::string, std::string>>{
             {"Mean", "inputs: 1"},
             {"Mean", "inputs: 3"},
             {"ArgMax", "inputs: 1"},
             {"Cumsum", "inputs: 1 attrs { key: 'axis' value { i: 1 } }"},
             {"LogSoftmax", "inputs: 1"},
             {"TopKV2", "inputs: 2 outputs: 99"},
             {"FusedBatchNorm", "inputs: [1, 4, 4, 4, 4]"},
             {"Transpose", "inputs: 1"},
             {"GatherV2", "inputs: [1, 3]"},
             {"GatherNd", "inputs: [1, 3]"},
             {"TensorScatterAdd", "inputs: [2, 3, 2]"},
             {"TensorScatterUpdate", "inputs: [1, 3, 1]"},
             {"OneHot", "inputs: 3 attrs { key: 'depth' value { i: 2 } }"},
             {"Range", "attrs { key: 'limit' value { f: 2 } }"},
             {"MatMul", "inputs: [1, 2]"},
             {"Conv2DBackpropInput",
              "inputs: [2, 1]" + ints("input_sizes", images)},
             {"DepthwiseConv2dNative", "inputs: [2, 2]"},
             {"AvgPool", "inputs: 1 " + window},
             {"MaxPoolGrad", "inputs: [2, 2]" + window},
             {"ResizeBilinear", "inputs: 1 " + ints("size", "5, 5")},
             {"Where", "inputs: 1"}}) {
      absl::StrAppendFormat(&ops,
                            "ops { tensor_op { name: '%s' outputs: %d %s } }",
                            name, ++last, rest);
    }
    ExpectAllCompile(CudaDevice(), ops);
    ExpectAllCompile(DeviceWith(v1::API_VULKAN, {"int8", "int16", "int64"}),
                     ops);
  }
}

v1::Device WithTensorCores(v1::Device device) {
  device.mutable_limits()->MergeFrom(
      Parse<v1::DeviceLimits>(R"(subgroup_size: 32
      matrix_shapes { dtype: DTYPE_FLOAT16 rows: 16 columns: 16 depth: 16 }
      matrix_shapes { dtype: DTYPE_BFLOAT16 rows: 16 columns: 16 depth: 16 })"));
  return device;
}

TEST(Lowering, Only16BitProductsUseTensorCores) {
  constexpr uint32_t kCooperativeMatrixCapability = 6022;
  constexpr uint64_t kSharedMemoryOfEveryGpu = 32 * kKiB;
  const std::string turned =
      "attrs { key: 'transpose_a' value { b: true } } "
      "attrs { key: 'transpose_b' value { b: true } }";
  const struct {
    const char* dtype;
    const char* shape;
    std::string attributes;
    bool uses;
  } cases[] = {{"FLOAT16", "4096, 4096", "", true},
               {"BFLOAT16", "4096, 4096", turned, true},
               {"FLOAT16", "5, 5", turned, true},
               {"FLOAT32", "4096, 4096", "", false},
               {"UINT32", "4096, 4096", "", false}};
  for (const v1::Api api : {v1::API_CUDA, v1::API_VULKAN}) {
    const v1::Device device =
        WithTensorCores(DeviceWith(api, {"int16", "int64"}));
    for (const auto& [dtype, shape, attributes, uses] : cases) {
      const Verdict verdict =
          Lower(device, Zeros(1, dtype, shape) +
                            Link("MatMul", 1, "inputs: 1 " + attributes));
      ASSERT_EQ(verdict.lowered.kernels.size(), 1);
      internal::v1::CompileRequest request = tensor::CompileRequestFor(
          device, verdict.lowered.kernels.begin()->second);
      request.set_target("sm_80");
      const auto compiled = Compile(request);
      ASSERT_OK(compiled) << request.source();
      EXPECT_EQ(absl::StrContains(compiled->ptx(), "wmma.mma") ||
                    absl::c_linear_search(compiled->shader().capabilities(),
                                          kCooperativeMatrixCapability),
                uses)
          << dtype;
      EXPECT_LE(compiled->shader().shared_memory(), kSharedMemoryOfEveryGpu);
    }
  }
}

TEST(Lowering, VoltasTensorCoresTakeFloat16) {
  const v1::Device device = WithTensorCores(CudaDevice());
  const Verdict verdict = Lower(device, Zeros(1, "FLOAT16", "8, 8, 8, 8") +
                                            Link("Conv2D", 1, "inputs: 1"));
  ASSERT_EQ(verdict.lowered.kernels.size(), 1);
  internal::v1::CompileRequest request = tensor::CompileRequestFor(
      device, verdict.lowered.kernels.begin()->second);
  request.set_target("sm_70");
  request.set_cuda_major(12);
  const auto compiled = Compile(request);
  ASSERT_OK(compiled);
  EXPECT_THAT(compiled->ptx(), HasSubstr("wmma.mma"));
}

// The gradient of a 3 by 3 filter, with stride 2, for images of that height.
internal::v1::LoweredStep FilterGradientForCudnn(int height) {
  v1::Device device = CudaDevice();
  device.add_features("cudnn");
  const Verdict verdict =
      Lower(device, Zeros(1, "FLOAT32", absl::StrCat("2, ", height, ", 9, 3")) +
                        Zeros(2, "FLOAT32", "2, 4, 5, 7") + R"(
      ops { tensor_op { name: 'Conv2DBackpropFilter' inputs: [1, 2] outputs: 3
        attrs { key: 'filter_sizes' value { ints { values: [3, 3, 3, 7] } } }
        attrs { key: 'strides' value { ints { values: 2 } } }
        attrs { key: 'padding' value { s: 'SAME' } } } })");
  return verdict.lowered.steps.at(2);
}

TEST(Lowering, AConvolutionForCudnnHasKernelsAsItsAlternative) {
  const internal::v1::LoweredStep step = FilterGradientForCudnn(/*height=*/7);
  const auto& launches = step.launches();
  // The last launch puts the library's result into the filter's layout.
  ASSERT_EQ(launches.size(), 1 + launches[0].alternatives() + 1);
  EXPECT_GT(launches[0].alternatives(), 0);
  const internal::v1::Convolution& convolution = launches[0].convolution();
  EXPECT_EQ(convolution.result(), internal::v1::Convolution::RESULT_FILTER);
  EXPECT_THAT(convolution.filter(), ElementsAre(7, 3, 3, 3));
  EXPECT_THAT(convolution.padding_before(), ElementsAre(1, 1));
  EXPECT_THAT(convolution.padding_after(), ElementsAre(1, 1));
}

TEST(Lowering, UnevenPaddingIsNotForCudnn) {
  const internal::v1::LoweredStep step = FilterGradientForCudnn(/*height=*/8);
  EXPECT_GT(step.launches_size(), 0);
  for (const internal::v1::LoweredLaunch& launch : step.launches()) {
    EXPECT_FALSE(launch.has_convolution());
  }
}

TEST(Lowering, WhereWidensARowBeforeItMultiplies) {
  v1::Device device = CudaDevice();
  device.mutable_limits()->set_max_buffer_size(32 * kGiB);
  HandleTable handles;
  TensorChecker checker(device, handles, nullptr, /*count=*/kGiB);
  const auto batch = Parse<v1::SubmitRequest>(
      Zeros(1, "BOOL", "1024, 1024, 1024") + Link("Where", 1));
  checker.Begin({.op = 0}, /*lowered=*/true);
  ASSERT_OK(checker.Check(batch.ops(0).tensor_create(), /*content_size=*/0));
  checker.Begin({.op = 1}, /*lowered=*/true);
  ASSERT_OK(checker.Check(batch.ops(1).tensor_op()));
  EXPECT_THAT(std::move(checker).Finish().kernels,
              testing::Contains(testing::Pair(
                  testing::_, HasSubstr("set_y(idx(rows(i)) * 3"))));
}

TEST(Lowering, CudaCompilesEveryKindOfReduction) {
  std::string ops = "ops { buffer_alloc { buffer: 1 size: 4096 } }";
  for (const auto& [format, how] :
       {std::pair("rgba8unorm", "histogram { bins: 7 }"),
        {"rg16float", "builtin: 'min_max'"},
        {"r8sint", "builtin: 'max' partial: true"},
        {"r8uint", "histogram { bins: 7 } load: '0.5 * texel.r'"},
        {"r32sint", "builtin: 'sum' load: 'texel.r % 3'"},
        {"r32uint", "builtin: 'min_max' dtype: DTYPE_INT64"},
        {"rgba32uint", "custom { identity: '0' combine: 'max(a, b)' }"}}) {
    absl::StrAppendFormat(
        &ops,
        "ops { reduce { destination: 1 %s texture { buffer: 1 "
        "format: '%s' width: 3 height: 2 } } }",
        how, format);
  }
  ExpectAllCompile(CudaDevice(), ops);
}

}  // namespace

}  // namespace farshore
