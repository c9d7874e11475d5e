// Operations whose addresses come from data. An index that is out of range
// fails the operation, unless the call ignores such indices. In either case its
// kernel reads zeros and writes nothing.

#include <array>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "common/text.h"
#include "worker/tensor/operation.h"
#include "worker/tensor/patterns.h"

namespace farshore::tensor {
namespace {

constexpr std::string_view kPolicy = "bad_indices_policy";

// With IGNORE, a negative index is out of range too, as in TensorFlow.
bool IgnoresBadIndices(const Call& call) {
  return call.Text(kPolicy) == "IGNORE";
}

absl::Status CheckIndices(const Call& call, const Tensor& indices) {
  if (!IgnoresBadIndices(call) && call.Text(kPolicy, "ERROR") != "ERROR") {
    return InvalidOp(kPolicy, " is ERROR or IGNORE, and not ",
                     Quoted(call.Text(kPolicy)));
  }
  if (CategoryOf(indices.dtype) == Category::kInteger) return absl::OkStatus();
  return InvalidOp("indices are integers, and not ", NameOf(indices.dtype));
}

// Checks column `column` of the indices against an axis of `size`. Returns the
// amount to add to a negative index.
int64_t CheckAgainstAxis(Call& call, const Tensor& indices, int axis,
                         int64_t size, int64_t column = 0,
                         int64_t columns = 1) {
  if (IgnoresBadIndices(call)) return 0;
  RangeCheck{indices,
             {-size, size - 1},
             absl::StrCat("the index {} is outside axis ", axis,
                          ", whose size is ", size),
             column,
             columns}
      .Run(call.step());
  return size;
}

absl::Status PlanGather(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& indices = call.input(1);
  ABSL_RETURN_IF_ERROR(CheckIndices(call, indices));
  const int64_t batch = call.Int("batch_dims");
  ABSL_ASSIGN_OR_RETURN(const int axis, call.Axis(x.rank(), batch));
  if (batch < 0 || batch > std::min(axis, indices.rank()) ||
      !std::ranges::equal(Before(x.shape, batch),
                          Before(indices.shape, batch))) {
    return InvalidOp("the first ", batch,
                     " dimensions have to be the same, and ",
                     "come before axis ", axis);
  }
  ABSL_ASSIGN_OR_RETURN(
      const Tensor y,
      call.NewOutput(x.dtype,
                     Joined({Before(x.shape, axis), From(indices.shape, batch),
                             From(x.shape, axis + 1)})));
  const int64_t wrap = CheckAgainstAxis(call, indices, axis, x.shape[axis]);
  Kernel(call.step())
      .BindBits("x", x)
      .BindBits("y", y)
      .Bind("indices", indices)
      .Index("wrap", wrap)
      .Index("outers", Elements(Before(x.shape, axis).subspan(batch)))
      .Index("picks", Elements(From(indices.shape, batch)))
      .Index("along", x.shape[axis])
      .Index("inner", Elements(From(x.shape, axis + 1)))
      .ForEach(y.elements(),
               Unravel("i", {"row", "pick", "k"}, {"picks", "inner"}) + R"(
int64_t at = indices(row / outers * picks + pick);
if (at < 0) at += wrap;
set_y(i, at >= 0 && at < along ? x((row * along + idx(at)) * inner + k) : ZERO);)");
  return absl::OkStatus();
}

// Rows of indices, each of which names a slice of a tensor.
struct Slices {
  // For each row, the slice's number or -1, as int64.
  Tensor targets;
  // The shape of all the slices together.
  Shape shape;
  int64_t slice_elements;
};

absl::StatusOr<Slices> SlicesOf(Call& call, const Tensor& indices,
                                const Shape& whole) {
  Step& step = call.step();
  ABSL_RETURN_IF_ERROR(CheckIndices(call, indices));
  ABSL_RETURN_IF_ERROR(CheckShape(whole));
  if (indices.rank() == 0 ||
      std::cmp_greater(indices.shape.back(), whole.size())) {
    return InvalidOp("the indices' last axis has to hold coordinates in ",
                     Show(whole));
  }
  const int64_t depth = indices.shape.back();
  const Dimensions rows = Before(indices.shape, indices.rank() - 1);
  Slices slices{step.Scratch(v1::DTYPE_INT64, {Elements(rows)}),
                Joined({rows, From(whole, depth)}),
                Elements(From(whole, depth))};
  Kernel kernel(step);
  std::string code = "int64_t target = 0; int64_t at;\n";
  for (int axis = 0; axis < depth; ++axis) {
    kernel.Value(absl::StrCat("size", axis), v1::DTYPE_INT64, whole[axis])
        .Value(absl::StrCat("wrap", axis), v1::DTYPE_INT64,
               CheckAgainstAxis(call, indices, axis, whole[axis], axis, depth));
    absl::SubstituteAndAppend(&code, R"(at = indices(i * $0 + $1);
if (at < 0) at += wrap$1;
target = target >= 0 && at >= 0 && at < size$1 ? target * size$1 + at : int64_t(-1);
)",
                              depth, axis);
  }
  Map(kernel.Bind("indices", indices), slices.targets, {}, "target", code);
  return slices;
}

absl::Status PlanGatherNd(Call& call) {
  const Tensor& x = call.input(0);
  ABSL_ASSIGN_OR_RETURN(const Slices slices,
                        SlicesOf(call, call.input(1), x.shape));
  ABSL_ASSIGN_OR_RETURN(const Tensor y, call.NewOutput(x.dtype, slices.shape));
  Kernel(call.step())
      .BindBits("x", x)
      .BindBits("y", y)
      .Bind("targets", slices.targets)
      .Index("inner", slices.slice_elements)
      .ForEach(y.elements(), R"(
const idx target = idx(targets(i / inner));
set_y(i, target < 0 ? ZERO : x(target * inner + i % inner));)");
  return absl::OkStatus();
}

// The updates are sorted by target, so those of one slice form a run. Atomics
// would add them in any order, and a replay would then differ.
constexpr std::string_view kUpdateInRun = R"(
#define TARGET(p) targets(order(p))
const idx place = i / inner;
const idx k = i % inner;
const int64_t target = TARGET(place);
if (target < 0) return;
const idx at = idx(target) * inner + k;
)";

// Each pass adds at most $0 of a run's partial sums, at a distance of `apart`.
constexpr std::string_view kAddRun = R"(
idx start = 0;
for (idx high = place; start < high;) {
  const idx middle = start + (high - start) / 2;
  if (TARGET(middle) < target) start = middle + 1; else high = middle;
}
if ((place - start) % apart != 0 || (place - start) / apart % $0 != 0) return;
T total = $1;
int64_t p = place;
for (int n = 0; n < $0 && p < rows && TARGET(p) == target; ++n, p += apart) {
  total = add(total, apart == 1 ? updates(order(p) * inner + k) : sums(p * inner + k));
}
set_sums(i, total);
if (place == start && last_pass != 0) set_y(at, add(y(at), total));)";

absl::Status Scatter(Call& call, const Tensor& y, const Tensor& indices,
                     const Tensor& given, bool adds) {
  constexpr int64_t kAddedInPass = 512;
  Step& step = call.step();
  ABSL_ASSIGN_OR_RETURN(const Slices slices, SlicesOf(call, indices, y.shape));
  const int64_t rows = slices.targets.elements();
  if (given.shape != slices.shape || rows > kMaxSorted) {
    return InvalidOp("the updates need the shape ", Show(slices.shape),
                     ", with at most ", kMaxSorted, " slices");
  }
  const Tensor updates = Converted(step, given, y.dtype);
  const Tensor order = SortingOrder(step, slices.targets, rows, rows, false);
  const auto launch = [&](Kernel& kernel, std::string_view body) {
    kernel.Bind("targets", slices.targets)
        .Bind("order", order)
        .Index("rows", rows)
        .Index("inner", slices.slice_elements)
        .ForEach(updates.elements(), absl::StrCat(kUpdateInRun, body));
  };
  if (!adds) {
    launch(Kernel(step).BindBits("y", y).BindBits("updates", updates), R"(
if (place + 1 < rows && TARGET(place + 1) == target) return;
set_y(at, updates(order(place) * inner + k));)");
    return absl::OkStatus();
  }
  const Tensor sums = step.Scratch(Accumulator(y.dtype), updates.shape);
  for (int64_t apart = 1; apart <= rows; apart *= kAddedInPass) {
    launch(Kernel(step)
               .Define("T", TraitsOf(y.dtype).type)
               .Bind("y", y)
               .Bind("updates", updates)
               .Bind("sums", sums)
               .Index("apart", apart)
               .Index("last_pass", apart * kAddedInPass > rows),
           absl::Substitute(kAddRun, kAddedInPass,
                            Convert("0", v1::DTYPE_INT32, sums.dtype)));
  }
  return absl::OkStatus();
}

absl::Status PlanScatterNd(Call& call) {
  ABSL_ASSIGN_OR_RETURN(
      const Tensor y,
      call.NewOutput(call.input(1).dtype, call.Ints("shape"), /*zeroed=*/true));
  return Scatter(call, y, call.input(0), call.input(1), /*adds=*/true);
}

template <bool kAdds>
absl::Status PlanTensorScatter(Call& call) {
  const Tensor& x = call.input(0);
  ABSL_ASSIGN_OR_RETURN(
      const Tensor y,
      call.NewOutput(Promote(x.dtype, call.input(2).dtype), x.shape));
  Copy(call.step(), x.shape, Strided::Whole(Converted(call.step(), x, y.dtype)),
       Strided::Whole(y));
  return Scatter(call, y, call.input(1), call.input(2), kAdds);
}

absl::Status PlanOneHot(Call& call) {
  const Tensor& indices = call.input();
  ABSL_RETURN_IF_ERROR(CheckIndices(call, indices));
  ABSL_ASSIGN_OR_RETURN(const int axis, call.Axis(indices.rank() + 1, -1));
  Shape shape = indices.shape;
  shape.insert(shape.begin() + axis, call.Int("depth"));
  ABSL_ASSIGN_OR_RETURN(const Tensor y,
                        call.NewOutput(call.DtypeOr(v1::DTYPE_FLOAT32), shape));
  ABSL_ASSIGN_OR_RETURN(const Number on,
                        call.NumIn(y.dtype, "on_value", int64_t{1}));
  ABSL_ASSIGN_OR_RETURN(const Number off, call.NumIn(y.dtype, "off_value"));
  // A negative index is refused: -1 is more likely padding than the last class.
  if (!IgnoresBadIndices(call)) {
    RangeCheck{
        indices,
        {0, shape[axis] - 1},
        absl::StrCat("the index {} is not one of ", shape[axis], " classes")}
        .Run(call.step());
  }
  Map(Kernel(call.step())
          .Bind("indices", indices)
          .Index("depth", shape[axis])
          .Index("inner", Elements(From(shape, axis + 1)))
          .Value("on", y.dtype, on)
          .Value("off", y.dtype, off),
      y, {}, "indices(row * inner + k) == place ? on : off",
      Unravel("i", {"row", "place", "k"}, {"depth", "inner"}));
  return absl::OkStatus();
}

absl::Status PlanWhere(Call& call) {
  Step& step = call.step();
  const Shape& shape = call.input().shape;
  const Tensor holds = Converted(step, call.input(), v1::DTYPE_BOOL);
  const int64_t size = holds.elements();
  if (!call.count().known) {
    const Tensor& count =
        call.count().wanted.emplace(step.Scratch(v1::DTYPE_INT64, {}));
    step.Keep(count);
    Fold{.output = count,
         .length = size,
         .dtype = count.dtype,
         .term = "v = holds(j);",
         .bind = [&](Kernel& kernel) { kernel.Bind("holds", holds); },
         .adjacent = true}
        .Run(step);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(
      const Tensor y,
      call.NewOutput(v1::DTYPE_INT64, {*call.count().known, holds.rank()}));
  const Tensor rows = step.Scratch(
      size <= INT32_MAX ? v1::DTYPE_INT32 : v1::DTYPE_INT64, {1, size, 1});
  Scan{.input = holds.Reshaped(rows.shape), .output = rows, .exclusive = true}
      .Run(step);
  Kernel kernel(step);
  std::string code = "if (holds(i) == 0) return;\nidx rest = i;\n";
  for (size_t axis = shape.size(); axis-- > 0;) {
    kernel.Index(absl::StrCat("size", axis), shape[axis]);
    absl::SubstituteAndAppend(
        &code,
        "set_y(idx(rows(i)) * $0 + $1, rest % size$1); rest /= size$1;\n",
        shape.size(), axis);
  }
  kernel.Bind("holds", holds)
      .Bind("rows", rows)
      .Bind("y", y)
      .ForEach(size, code);
  return absl::OkStatus();
}

// clang-format off
constexpr auto kIndexings = std::to_array<Operation>({
    {"GatherV2 Gather", "x indices", "axis:int? batch_dims:int? bad_indices_policy:string?", "the slices at these positions of an axis", PlanGather},
    {"GatherNd", "x indices", "bad_indices_policy:string?", "the slices at the coordinates in the indices' last axis", PlanGatherNd},
    {"ScatterNd", "indices updates", "shape:ints bad_indices_policy:string?", "zeros, with the updates added at such coordinates", PlanScatterNd},
    {"TensorScatterAdd", "x indices updates", "bad_indices_policy:string?", "x, with the updates added as in ScatterNd", PlanTensorScatter<true>},
    {"TensorScatterUpdate", "x indices updates", "bad_indices_policy:string?", "x, with slices replaced. Of two updates, the later wins", PlanTensorScatter<false>},
    {"OneHot", "indices", "depth:int axis:int? on_value:number? off_value:number? dtype:dtype? bad_indices_policy:string?",
     "a new axis (the last) of 0, with 1 at each index, as float32", PlanOneHot},
    {"Where", "condition", "", "the int64 coordinates of the elements that are not 0", PlanWhere},
});
// clang-format on

}  // namespace

std::span<const Operation> IndexOperations() { return kIndexings; }

}  // namespace farshore::tensor
