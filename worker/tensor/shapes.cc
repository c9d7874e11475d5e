// Operations that share their input's memory, or have no input.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "protocol/limits.h"
#include "worker/tensor/operation.h"
#include "worker/tensor/patterns.h"

namespace farshore::tensor {
namespace {

absl::Status PlanIdentity(Call& call) {
  return call.ShareInput(call.input().shape);
}

absl::Status PlanEnsureShape(Call& call) {
  const Tensor wanted{call.DtypeOr(call.input().dtype), call.Ints("shape")};
  if (wanted.dtype != call.input().dtype ||
      wanted.shape != call.input().shape) {
    return InvalidOp("it has to be ", wanted.ToString());
  }
  return PlanIdentity(call);
}

absl::Status PlanReshape(Call& call) {
  Shape shape = call.Ints("shape");
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const int64_t rest = CheckShape(shape).ok() ? Elements(shape) : 0;
    if (rest == 0 || call.input().elements() % rest != 0) {
      return InvalidOp("no size for -1 gives the shape ",
                       Show(call.Ints("shape")), " ", call.input().elements(),
                       " elements");
    }
    *open = call.input().elements() / rest;
  }
  return call.ShareInput(shape);
}

absl::Status PlanExpandDims(Call& call) {
  Shape shape = call.input().shape;
  ABSL_ASSIGN_OR_RETURN(const int axis, call.Axis(call.input().rank() + 1));
  shape.insert(shape.begin() + axis, 1);
  return call.ShareInput(shape);
}

absl::Status PlanSqueeze(Call& call) {
  const Tensor& x = call.input();
  ABSL_ASSIGN_OR_RETURN(const Shape mask,
                        AxisMask(call.Ints("axis"), x.rank()));
  Shape shape;
  for (int axis = 0; const int64_t size : x.shape) {
    if (mask[axis] && size != 1) {
      return InvalidOp("axis ", axis, " has the size ", size, ", and not 1");
    }
    if (size != 1 || (call.Has("axis") && !mask[axis])) shape.push_back(size);
    ++axis;
  }
  return call.ShareInput(shape);
}

// Int32, unless an attribute needs more.
Dtype IntegerDtype(const Call& call) {
  return std::ranges::all_of(call.op().attrs(),
                             [](const auto& attr) {
                               return attr.first == "shape" ||
                                      std::in_range<int32_t>(attr.second.i());
                             })
             ? v1::DTYPE_INT32
             : v1::DTYPE_INT64;
}

absl::Status PlanFill(Call& call) {
  const v1::Attr& value = call.op().attrs().at("value");
  const Dtype dtype = call.DtypeOr(value.has_f()   ? v1::DTYPE_FLOAT32
                                   : value.has_b() ? v1::DTYPE_BOOL
                                                   : IntegerDtype(call));
  ABSL_ASSIGN_OR_RETURN(const Tensor y,
                        call.NewOutput(dtype, call.Ints("shape")));
  ABSL_ASSIGN_OR_RETURN(const Number number, call.NumIn(dtype, "value"));
  Fill(call.step(), y, number);
  return absl::OkStatus();
}

absl::Status PlanRange(Call& call) {
  const bool whole = std::ranges::none_of(
      call.op().attrs(), [](const auto& attr) { return attr.second.has_f(); });
  const Dtype dtype =
      call.DtypeOr(whole ? IntegerDtype(call) : v1::DTYPE_FLOAT32);
  const double delta = call.Real("delta", 1);
  // A long double holds any int64 exactly.
  const long double count =
      whole
          ? (static_cast<long double>(call.Int("limit")) - call.Int("start")) /
                call.Int("delta", 1)
          : (call.Real("limit") - call.Real("start")) / delta;
  if (delta == 0 || !(count <= kMaxElements)) {
    return InvalidOp("from ", call.Real("start"), " to ", call.Real("limit"),
                     " by ", delta, " has no end, or overflows");
  }
  ABSL_ASSIGN_OR_RETURN(
      const Tensor y,
      call.NewOutput(dtype,
                     {static_cast<int64_t>(std::ceil(std::max(count, 0.0L)))}));
  const Dtype exact = whole ? v1::DTYPE_INT64
                      : HasFeature(call.device(), "float64")
                          ? v1::DTYPE_FLOAT64
                          : v1::DTYPE_FLOAT32;
  Map(Kernel(call.step())
          .Define("T", TraitsOf(exact).type)
          .Value("start", exact, call.Num("start"))
          .Value("delta", exact, call.Num("delta", int64_t{1})),
      y, {}, Convert("add(start, multiply(T(i), delta))", exact, dtype));
  return absl::OkStatus();
}

constexpr Category kAnything = Category::kString;

// clang-format off
constexpr auto kShapes = std::to_array<Operation>({
    {"Identity", "x", "", "x, sharing its memory", PlanIdentity, kAnything},
    {"EnsureShape", "x", "shape:ints dtype:dtype?", "Identity, which fails unless x has this shape and dtype", PlanEnsureShape, kAnything},
    {"Reshape", "x", "shape:ints", "x in another shape, sharing its memory. One size may be -1", PlanReshape, kAnything},
    {"ExpandDims", "x", "axis:int?", "Reshape, with a new axis (0) of size 1", PlanExpandDims, kAnything},
    {"Squeeze", "x", "axis:ints?", "Reshape, without these axes of size 1, or all such", PlanSqueeze, kAnything},
    {"Fill", "", "shape:ints value:number dtype:dtype?", "one value everywhere", PlanFill},
    {"Range", "", "start:number? limit:number delta:number? dtype:dtype?", "from `start` (0) by `delta` (1), up to but not `limit`", PlanRange},
});
// clang-format on

}  // namespace

std::span<const Operation> ShapeOperations() { return kShapes; }

}  // namespace farshore::tensor
