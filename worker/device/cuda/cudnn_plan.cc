#include "worker/device/cuda/cudnn_plan.h"

#include <algorithm>

#include "absl/status/status_macros.h"

namespace farshore::cudnn {
namespace {

using internal::v1::Convolution;

constexpr Attribute<int> kComputeType = {100, Type::kDataType};
constexpr Attribute<int> kConvolutionMode = {101, Type::kConvolutionMode};
constexpr Attribute<int64_t> kDilations = {102, Type::kInt64};
constexpr Attribute<int64_t> kFilterStrides = {103, Type::kInt64};
constexpr Attribute<int64_t> kPostPaddings = {104, Type::kInt64};
constexpr Attribute<int64_t> kPrePaddings = {105, Type::kInt64};
constexpr Attribute<int64_t> kSpatialDimensions = {106, Type::kInt64};
constexpr Attribute<int> kHeuristicsMode = {200, Type::kHeuristicsMode};
constexpr Attribute<void*> kHeuristicsGraph = {201, Type::kDescriptor};
constexpr Attribute<void*> kHeuristicsResults = {202, Type::kDescriptor};
constexpr Attribute<void*> kConfigEngine = {300, Type::kDescriptor};
constexpr Attribute<void*> kPlanHandle = {400, Type::kHandle};
constexpr Attribute<void*> kPlanConfig = {401, Type::kDescriptor};
constexpr Attribute<int64_t> kPlanWorkspaceSize = {402, Type::kInt64};
constexpr Attribute<void*> kGraphHandle = {800, Type::kHandle};
constexpr Attribute<void*> kGraphOperations = {801, Type::kDescriptor};
constexpr Attribute<int64_t> kTensorAlignment = {900, Type::kInt64};
constexpr Attribute<int> kTensorDataType = {901, Type::kDataType};
constexpr Attribute<int64_t> kTensorDimensions = {902, Type::kInt64};
constexpr Attribute<int64_t> kTensorStrides = {903, Type::kInt64};
constexpr Attribute<int64_t> kTensorId = {906, Type::kInt64};
constexpr Attribute<int64_t> kPackIds = {1000, Type::kInt64};
constexpr Attribute<CUdeviceptr> kPackPointers = {1001, Type::kPointer};
constexpr Attribute<CUdeviceptr> kPackWorkspace = {1003, Type::kPointer};
constexpr Attribute<int64_t> kEngineIndex = {1301, Type::kInt64};
constexpr Attribute<int> kEngineNumericalNotes = {1303, Type::kNumericalNote};
constexpr Attribute<int> kEngineBehaviorNotes = {1305, Type::kBehaviorNote};

constexpr int kCrossCorrelation = 1;
constexpr int kHeuristicsModeA = 3;
constexpr int kTensorCoreNote = 0;
constexpr int kStrictNanNote = 9;
constexpr int kRuntimeCompilationNote = 0;
// cuDNN's reference implementation, far slower than Farshore's own kernel.
constexpr int64_t kReferenceEngine = 0;

constexpr int kMostEngines = 128;
constexpr int kMostNotes = 32;
constexpr PerTensor<int64_t> kTensorIds = {1, 2, 3};

// The kind of an operation, and the names of its attributes.
struct Operation {
  Kind kind;
  int alpha;
  int beta;
  int convolution;
  PerTensor<int> tensors;
};

Operation OperationFor(Convolution::Result result) {
  switch (result) {
    case Convolution::RESULT_IMAGES:
      return {Kind::kBackwardData, 706, 707, 708, {710, 709, 711}};
    case Convolution::RESULT_FILTER:
      return {Kind::kBackwardFilter, 712, 713, 714, {716, 715, 717}};
    default:
      return {Kind::kForward, 700, 701, 702, {704, 703, 705}};
  }
}

// As in cudnnDataType_t.
int DataTypeOf(v1::Dtype dtype) {
  switch (dtype) {
    case v1::DTYPE_FLOAT64:
      return 1;
    case v1::DTYPE_FLOAT16:
      return 2;
    case v1::DTYPE_BFLOAT16:
      return 9;
    default:
      return 0;
  }
}

// `shape` has the channels last, and cuDNN lists them second.
absl::StatusOr<Descriptor> MakeTensor(const Backend& backend, v1::Dtype dtype,
                                      std::span<const int64_t> shape,
                                      int64_t id, int64_t alignment) {
  const int64_t row = shape[2] * shape[3];
  return backend.Make(
      Kind::kTensor,
      {{kTensorId, id},
       {kTensorAlignment, alignment},
       {kTensorDataType, DataTypeOf(dtype)},
       {kTensorDimensions, std::array{shape[0], shape[3], shape[1], shape[2]}},
       {kTensorStrides,
        std::array<int64_t, 4>{shape[1] * row, 1, row, shape[3]}}});
}

// Returns the operation graph last, after what it is made of.
absl::StatusOr<std::vector<Descriptor>> MakeGraph(
    const Backend& backend, void* handle, const Convolution& c,
    const PerTensor<int64_t>& alignments) {
  std::vector<Descriptor> parts;
  const auto keep =
      [&](absl::StatusOr<Descriptor> made) -> absl::StatusOr<void*> {
    ABSL_RETURN_IF_ERROR(made.status());
    return parts.emplace_back(*std::move(made)).get();
  };
  PerTensor<void*> tensors{};
  for (size_t i = 0;
       const auto* shape : {&c.images(), &c.filter(), &c.output()}) {
    ABSL_ASSIGN_OR_RETURN(
        tensors[i], keep(MakeTensor(backend, c.dtype(), *shape, kTensorIds[i],
                                    alignments[i])));
    ++i;
  }
  const bool doubles = c.dtype() == v1::DTYPE_FLOAT64;
  ABSL_ASSIGN_OR_RETURN(
      void* const window,
      keep(backend.Make(
          Kind::kConvolution,
          {{kComputeType, DataTypeOf(doubles ? c.dtype() : v1::DTYPE_FLOAT32)},
           {kConvolutionMode, kCrossCorrelation},
           {kSpatialDimensions, 2},
           {kDilations, c.dilations()},
           {kFilterStrides, c.strides()},
           {kPrePaddings, c.padding_before()},
           {kPostPaddings, c.padding_after()}})));

  static constexpr std::array<float, 2> kSingles = {0, 1};
  static constexpr std::array<double, 2> kDoubles = {0, 1};
  const auto number = [&](int name, int value) {
    return doubles
               ? Setting(Attribute<double>{name, Type::kDouble},
                         kDoubles[value])
               : Setting(Attribute<float>{name, Type::kFloat}, kSingles[value]);
  };
  const auto part = [](int name) {
    return Attribute<void*>{name, Type::kDescriptor};
  };
  const Operation names = OperationFor(c.result());
  ABSL_ASSIGN_OR_RETURN(
      void* const operation,
      keep(backend.Make(names.kind, {number(names.alpha, 1),
                                     number(names.beta, 0),
                                     {part(names.convolution), window},
                                     {part(names.tensors[0]), tensors[0]},
                                     {part(names.tensors[1]), tensors[1]},
                                     {part(names.tensors[2]), tensors[2]}})));
  ABSL_RETURN_IF_ERROR(
      keep(backend.Make(Kind::kOperationGraph, {{kGraphHandle, handle},
                                                {kGraphOperations, operation}}))
          .status());
  return parts;
}

absl::StatusOr<bool> IsAllowed(const Backend& backend, const Descriptor& config,
                               v1::Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Descriptor> engines,
      backend.GetDescriptors(config, kConfigEngine, Kind::kEngine, 1));
  const Descriptor& engine = engines.at(0);
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> index,
                        backend.Get(engine, kEngineIndex, 1));
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> numerical,
                        backend.Get(engine, kEngineNumericalNotes, kMostNotes));
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> behavior,
                        backend.Get(engine, kEngineBehaviorNotes, kMostNotes));
  // The other notes mean atomics, narrower inputs or sums, or a transform (FFT
  // or Winograd) that is inexact on small integers and spreads a NaN. Tensor
  // cores round float32 to TF32.
  const auto is_harmless = [&](int note) {
    return note == kStrictNanNote ||
           (note == kTensorCoreNote && dtype != v1::DTYPE_FLOAT32);
  };
  // Compiling would make the choice depend on which NVRTC cuDNN finds.
  return index.at(0) != kReferenceEngine &&
         std::ranges::all_of(numerical, is_harmless) &&
         std::ranges::count(behavior, kRuntimeCompilationNote) == 0;
}

}  // namespace

absl::StatusOr<Plan> Plan::Choose(const Backend& backend, void* handle,
                                  const Convolution& convolution,
                                  const PerTensor<int64_t>& alignments) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Descriptor> parts,
                        MakeGraph(backend, handle, convolution, alignments));
  ABSL_ASSIGN_OR_RETURN(const Descriptor heuristics,
                        backend.Make(Kind::kHeuristics,
                                     {{kHeuristicsMode, kHeuristicsModeA},
                                      {kHeuristicsGraph, parts.back().get()}}));
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Descriptor> configs,
      backend.GetDescriptors(heuristics, kHeuristicsResults,
                             Kind::kEngineConfig, kMostEngines));
  for (Descriptor& config : configs) {
    ABSL_ASSIGN_OR_RETURN(const bool allowed,
                          IsAllowed(backend, config, convolution.dtype()));
    if (!allowed) continue;
    absl::StatusOr<Descriptor> made = backend.Make(
        Kind::kPlan, {{kPlanHandle, handle}, {kPlanConfig, config.get()}});
    if (absl::IsUnimplemented(made.status())) continue;
    ABSL_RETURN_IF_ERROR(made.status());
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> size,
                          backend.Get(*made, kPlanWorkspaceSize, 1));
    if (std::cmp_greater(size.at(0), convolution.max_workspace())) continue;
    Plan plan(backend, handle, *std::move(made), size[0]);
    parts.push_back(std::move(config));
    plan.parts_ = std::move(parts);
    return plan;
  }
  return absl::UnimplementedError("cuDNN has no suitable engine");
}

absl::Status Plan::Run(const PerTensor<CUdeviceptr>& tensors,
                       CUdeviceptr workspace) const {
  ABSL_ASSIGN_OR_RETURN(
      const Descriptor pack,
      backend_->Make(Kind::kVariantPack, {{kPackIds, kTensorIds},
                                          {kPackPointers, tensors},
                                          {kPackWorkspace, workspace}}));
  return backend_->Execute(handle_, plan_, pack);
}

}  // namespace farshore::cudnn
