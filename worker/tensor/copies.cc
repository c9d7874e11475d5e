// Operations that are strided copies.

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/status/status_macros.h"
#include "protocol/limits.h"
#include "worker/tensor/operation.h"
#include "worker/tensor/patterns.h"

namespace farshore::tensor {
namespace {

// Allocates an output of `shape`, and fills it by reading `from` in the shape
// `walked`, which has as many elements.
absl::Status CopyToOutput(Call& call, const Shape& shape, const Strided& from,
                          const Shape& walked) {
  ABSL_ASSIGN_OR_RETURN(const Tensor y,
                        call.NewOutput(from.tensor.dtype, shape));
  Copy(call.step(), walked, from, Strided::Whole(y.Reshaped(walked)));
  return absl::OkStatus();
}

absl::Status CopyToOutput(Call& call, const Shape& shape, const Strided& from) {
  return CopyToOutput(call, shape, from, shape);
}

// Reads the attribute `name`, which needs `count` numbers of at least `least`.
absl::StatusOr<Shape> SizesIn(const Call& call, std::string_view name,
                              size_t count, int64_t least) {
  Shape sizes = call.Ints(name);
  if (sizes.size() == count && std::ranges::all_of(sizes, [&](int64_t size) {
        return size >= least && size <= kMaxElements;
      })) {
    return sizes;
  }
  return InvalidOp(name, " is ", Show(sizes), ", and needs ", count,
                   " numbers from ", least, " to ", kMaxElements);
}

absl::Status PlanTranspose(Call& call) {
  const Tensor& x = call.input();
  Shape order(x.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  if (call.Has("perm")) {
    ABSL_ASSIGN_OR_RETURN(order, SizesIn(call, "perm", x.rank(), -x.rank()));
    ABSL_RETURN_IF_ERROR(AxisMask(order, x.rank()).status());
    for (int64_t& axis : order) axis = *AxisOf(axis, x.rank());
  }
  const Strided from = Permuted(x, order);
  return CopyToOutput(call, from.tensor.shape, from);
}

absl::Status PlanBroadcastTo(Call& call) {
  const Tensor& x = call.input();
  const Shape shape = call.Ints("shape");
  ABSL_ASSIGN_OR_RETURN(const Shape both, Broadcast(x.shape, shape));
  if (both != shape) return InvalidOp("it does not broadcast to ", Show(shape));
  return CopyToOutput(call, shape, {x, BroadcastStrides(x.shape, shape)});
}

absl::Status PlanReverse(Call& call) {
  const Tensor& x = call.input();
  ABSL_ASSIGN_OR_RETURN(const Shape mask,
                        AxisMask(call.Ints("axis"), x.rank()));
  Strided from = Strided::Whole(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!mask[axis]) continue;
    from.offset += (x.shape[axis] - 1) * from.strides[axis];
    from.strides[axis] *= -1;
  }
  return CopyToOutput(call, x.shape, from);
}

absl::Status PlanTile(Call& call) {
  const Tensor& x = call.input();
  ABSL_ASSIGN_OR_RETURN(const Shape multiples,
                        SizesIn(call, "multiples", x.rank(), 0));
  Shape shape;
  Shape walked;
  Strided from{x};
  for (int axis = 0; const int64_t stride : StridesOf(x.shape)) {
    const Shape pair = {multiples[axis], x.shape[axis]};
    ABSL_RETURN_IF_ERROR(CheckShape(pair));
    shape.push_back(Elements(pair));
    walked.insert(walked.end(), {shape.back() ? pair[0] : 0, pair[1]});
    from.strides.insert(from.strides.end(), {0, stride});
    ++axis;
  }
  // If a dimension is empty, the other factors in `walked` are unbounded.
  if (std::ranges::count(shape, 0) > 0) {
    return call.NewOutput(x.dtype, shape).status();
  }
  return CopyToOutput(call, shape, from, walked);
}

absl::Status PlanSlice(Call& call) {
  const Tensor& x = call.input();
  ABSL_ASSIGN_OR_RETURN(const Shape begin, SizesIn(call, "begin", x.rank(), 0));
  ABSL_ASSIGN_OR_RETURN(Shape shape, SizesIn(call, "size", x.rank(), -1));
  Strided from = Strided::Whole(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t rest = x.shape[axis] - begin[axis];
    if (std::max<int64_t>(shape[axis], 0) > rest) {
      return InvalidOp("the size ", Show(call.Ints("size")), " from ",
                       Show(begin), " leaves axis ", axis);
    }
    if (shape[axis] == -1) shape[axis] = rest;
    from.offset += begin[axis] * from.strides[axis];
  }
  return CopyToOutput(call, shape, from);
}

absl::Status PlanStridedSlice(Call& call) {
  const Tensor& x = call.input();
  const Shape begin = call.Ints("begin");
  const Shape end = call.Ints("end");
  const Shape steps =
      call.Has("strides") ? call.Ints("strides") : Shape(begin.size(), 1);
  const auto has = [&](std::string_view mask, size_t bit) {
    return (static_cast<uint64_t>(call.Int(mask)) >> bit & 1) != 0;
  };
  if (end.size() != begin.size() || steps.size() != begin.size() ||
      begin.size() > 3 * kMaxRank || std::ranges::count(steps, 0) > 0) {
    return InvalidOp("begin ", Show(begin), ", end ", Show(end),
                     " and strides ", Show(steps),
                     " need one length, and no stride of 0");
  }
  int named = 0;
  int ellipses = 0;
  for (size_t i = 0; i < begin.size(); ++i) {
    ellipses += has("ellipsis_mask", i);
    named += !has("ellipsis_mask", i) && !has("new_axis_mask", i);
  }
  if (named > x.rank() || ellipses > 1) {
    return InvalidOp("it names ", named, " axes, and has ", ellipses,
                     " ellipses");
  }

  const Shape strides = StridesOf(x.shape);
  Shape shape;
  Strided from{x};
  const auto add_axis = [&](int64_t size, int64_t stride) {
    shape.push_back(size);
    from.strides.push_back(stride);
  };
  int axis = 0;
  const auto keep_axes = [&](int count) {
    for (; count > 0; --count, ++axis) add_axis(x.shape[axis], strides[axis]);
  };
  for (size_t i = 0; i < begin.size(); ++i) {
    if (has("ellipsis_mask", i)) {
      keep_axes(x.rank() - named);
      continue;
    }
    if (has("new_axis_mask", i)) {
      add_axis(1, 0);
      continue;
    }
    const int64_t size = x.shape[axis];
    const int64_t stride = strides[axis++];
    const auto absolute = [&](int64_t at) { return at < 0 ? at + size : at; };
    if (has("shrink_axis_mask", i)) {
      if (begin[i] < -size || begin[i] >= size) {
        return InvalidOp("the index ", begin[i], " is outside axis ", axis - 1);
      }
      from.offset += absolute(begin[i]) * stride;
      continue;
    }
    const int64_t step = std::clamp(steps[i], -size - 1, size + 1);
    const int64_t low = step > 0 ? 0 : -1;
    const auto bound = [&](std::string_view mask, int64_t at, bool lowest) {
      return has(mask, i) ? low + (lowest ? 0 : size)
                          : std::clamp(absolute(at), low, low + size);
    };
    const int64_t first = bound("begin_mask", begin[i], step > 0);
    const int64_t reach = bound("end_mask", end[i], step < 0) - first;
    add_axis(CeilDiv(std::max<int64_t>(step > 0 ? reach : -reach, 0),
                     std::abs(step)),
             step * stride);
    from.offset += first * stride;
  }
  keep_axes(x.rank() - axis);
  return CopyToOutput(call, shape, from);
}

absl::Status PlanPad(Call& call) {
  const Tensor& x = call.input();
  ABSL_ASSIGN_OR_RETURN(const Shape pads,
                        SizesIn(call, "paddings", 2 * x.shape.size(), 0));
  Shape shape = x.shape;
  for (size_t i = 0; i < pads.size(); ++i) shape[i / 2] += pads[i];
  ABSL_ASSIGN_OR_RETURN(const Tensor y, call.NewOutput(x.dtype, shape));
  Strided to = Strided::Whole(y);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    to.offset += pads[2 * axis] * to.strides[axis];
  }
  ABSL_ASSIGN_OR_RETURN(const Number value,
                        call.NumIn(y.dtype, "constant_value"));
  Fill(call.step(), y, value);
  Copy(call.step(), x.shape, Strided::Whole(x), to);
  return absl::OkStatus();
}

// With `kNewAxis`, the parts are stacked along a new axis (Pack).
template <bool kNewAxis>
absl::Status PlanJoin(Call& call) {
  ABSL_ASSIGN_OR_RETURN(const int axis,
                        call.Axis(call.input().rank() + kNewAxis));
  std::vector<Tensor> parts = call.inputs();
  Dtype dtype = v1::DTYPE_BOOL;
  Shape shape;
  for (Tensor& part : parts) {
    const auto unfit = [&] {
      return InvalidOp(Show(call.input(&part - parts.data()).shape),
                       " does not go with ", Show(call.input().shape),
                       " on axis ", axis);
    };
    if (part.rank() != call.input().rank()) return unfit();
    if (kNewAxis) part.shape.insert(part.shape.begin() + axis, 1);
    const int64_t before = shape.empty() ? 0 : shape[axis];
    if (shape.empty()) shape = part.shape;
    shape[axis] = part.shape[axis];
    if (shape != part.shape) return unfit();
    shape[axis] += before;
    dtype = Promote(dtype, part.dtype);
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor y, call.NewOutput(dtype, shape));
  for (Strided to = Strided::Whole(y); const Tensor& part : parts) {
    Copy(call.step(), part.shape,
         Strided::Whole(Converted(call.step(), part, dtype)), to);
    to.offset += part.shape[axis] * to.strides[axis];
  }
  return absl::OkStatus();
}

// With `kDropAxis`, the outputs lose the axis (Unpack).
template <bool kDropAxis>
absl::Status PlanSplit(Call& call) {
  const Tensor& x = call.input();
  ABSL_ASSIGN_OR_RETURN(const int axis, call.Axis(x.rank()));
  const int64_t length = x.shape[axis];
  const int count = call.op().outputs_size();
  Shape sizes(count, kDropAxis ? 1 : length / std::max(count, 1));
  if (call.Has("size_splits")) {
    ABSL_ASSIGN_OR_RETURN(sizes, SizesIn(call, "size_splits", count, -1));
  }
  const int64_t rest = length - std::reduce(sizes.begin(), sizes.end());
  if (std::ranges::count(sizes, -1) == 1 && rest > 0) {
    *std::ranges::find(sizes, -1) += rest;
  } else if (rest != 0 || std::ranges::count(sizes, -1) > 0) {
    return InvalidOp("the parts ", Show(sizes), " do not make up axis ", axis);
  }
  for (Strided from = Strided::Whole(x); const int64_t size : sizes) {
    Shape walked = x.shape;
    walked[axis] = size;
    ABSL_RETURN_IF_ERROR(CopyToOutput(
        call,
        kDropAxis ? Joined({Before(walked, axis), From(walked, axis + 1)})
                  : walked,
        from, walked));
    from.offset += size * from.strides[axis];
  }
  return absl::OkStatus();
}

// clang-format off
constexpr auto kCopies = std::to_array<Operation>({
    {"Transpose", "x", "perm:ints?", "the axes in this order, or reversed", PlanTranspose},
    {"BroadcastTo", "x", "shape:ints", "x, repeated to this shape", PlanBroadcastTo},
    {"ReverseV2 Reverse", "x", "axis:ints", "x, backwards along these axes", PlanReverse},
    {"Tile", "x", "multiples:ints", "x, repeated so often along each axis", PlanTile},
    {"Slice", "x", "begin:ints size:ints", "a box. A size of -1 goes to the end", PlanSlice},
    {"StridedSlice", "x",
     "begin:ints end:ints strides:ints? begin_mask:int? end_mask:int? ellipsis_mask:int? new_axis_mask:int? shrink_axis_mask:int?",
     "NumPy's slicing. Bit i of a mask is about entry i", PlanStridedSlice},
    {"PadV2 Pad", "x", "paddings:ints constant_value:number?", "pads before and after the first axis, then the second, and so on", PlanPad},
    {"ConcatV2 Concat", "parts...", "axis:int?", "joins along an axis (0)", PlanJoin<false>},
    {"Pack", "parts...", "axis:int?", "stacks along a new axis (0)", PlanJoin<true>},
    {"SplitV Split", "x", "axis:int? size_splits:ints?", "cuts an axis (0) into these sizes, of which one may be -1, or evenly", PlanSplit<false>, Category::kComplex, "parts..."},
    {"Unpack", "x", "axis:int?", "undoes Pack", PlanSplit<true>, Category::kComplex, "parts..."},
});
// clang-format on

}  // namespace

std::span<const Operation> CopyOperations() { return kCopies; }

}  // namespace farshore::tensor
