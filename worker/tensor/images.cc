// Pooling, its gradients, and resizing.

#include <algorithm>
#include <array>

#include "absl/status/status_macros.h"
#include "absl/strings/substitute.h"
#include "worker/tensor/patterns.h"
#include "worker/tensor/window.h"

namespace farshore::tensor {
namespace {

absl::StatusOr<Window> PoolingWindow(const Call& call, const Shape& images) {
  ABSL_ASSIGN_OR_RETURN(const Shape size, Window::Pair(call, "ksize"));
  ABSL_ASSIGN_OR_RETURN(Window window, Window::Of(call, images, size));
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t last = (window.positions[axis] - 1) * window.strides[axis];
    if (window.padding[axis] >= size[axis] ||
        last >= window.padding[axis] + images[axis + 1]) {
      return InvalidOp("a window of ", Show(size), " would hold only padding");
    }
  }
  return window;
}

// A fold over the window's taps (its cells). `term` can use `tensors` by name.
Fold OverTaps(const Window& window, const Tensor& output, Fold::Combine combine,
              std::string term,
              std::vector<std::pair<std::string_view, Tensor>> tensors) {
  return {.output = output,
          .length = window.taps(),
          .combine = combine,
          .dtype = Accumulator(output.dtype),
          .term = std::move(term),
          .bind = [&window, tensors = std::move(tensors)](Kernel& kernel) {
            window.Bind(kernel);
            kernel.Index("taps_y", window.size[0])
                .Define("HERE(at)", "(at * channels + o % channels)")
                .Define("INSIDE(at, axis)",
                        "(min((at) * stride##axis - pad##axis + taps##axis, "
                        "pixels##axis) - max((at) * stride##axis - pad##axis, "
                        "idx(0)))")
                .Define("COVERED(at)",
                        "T(INSIDE(at / positions_x % positions_y, _y) * "
                        "INSIDE(at % positions_x, _x))");
            for (const auto& [name, tensor] : tensors)
              kernel.Bind(name, tensor);
          }};
}

// Sums `term` over each window `position` that covers a pixel; `tap` is the
// covering cell. With strides, a pixel has far fewer such positions than taps.
Fold OverPositions(const Window& window, const Tensor& output,
                   std::string_view term,
                   std::vector<std::pair<std::string_view, Tensor>> tensors) {
  const auto most_along = [&](size_t axis) {
    return std::min(CeilDiv(window.size[axis], window.strides[axis]),
                    window.positions[axis]);
  };
  Fold fold = OverTaps(
      window, output, Fold::Combine::kAdd,
      absl::StrCat(Unravel("o / channels", {"image", "pixel_y", "pixel_x"},
                           {"pixels_y", "pixels_x"}),
                   R"(
const idx position_y = min((pixel_y + pad_y) / stride_y, positions_y - 1) - j / covering_x;
const idx position_x = min((pixel_x + pad_x) / stride_x, positions_x - 1) - j % covering_x;
const idx tap_y = pixel_y + pad_y - position_y * stride_y;
const idx tap_x = pixel_x + pad_x - position_x * stride_x;
if (position_y >= 0 && position_x >= 0 && tap_y < taps_y && tap_x < taps_x) {
  const idx position = (image * positions_y + position_y) * positions_x + position_x;
  const idx tap = tap_y * taps_x + tap_x;
  )",
                   term, "}"),
      std::move(tensors));
  fold.length = most_along(0) * most_along(1);
  fold.bind = [bind = std::move(fold.bind),
               across = std::max<int64_t>(most_along(1), 1)](Kernel& kernel) {
    bind(kernel);
    kernel.Index("covering_x", across);
  };
  return fold;
}

Fold Pooled(const Window& window, const Tensor& x, const Tensor& y,
            Fold::Combine combine) {
  return OverTaps(window, y, combine,
                  Window::Under("o / channels", "j", "v = x(HERE(pixel));"),
                  {{"x", x}});
}

template <bool kAverage>
absl::Status PlanPool(Call& call) {
  const Tensor& x = call.input();
  ABSL_ASSIGN_OR_RETURN(const Window window, PoolingWindow(call, x.shape));
  ABSL_ASSIGN_OR_RETURN(const Tensor y,
                        call.NewOutput(kAverage ? Floating(x.dtype) : x.dtype,
                                       window.Outputs(x.shape[3])));
  Fold fold = Pooled(window, Converted(call.step(), x, y.dtype), y,
                     kAverage ? Fold::Combine::kAdd : Fold::Combine::kGreater);
  if (kAverage) fold.finish = "v / COVERED(o / channels)";
  fold.Run(call.step());
  return absl::OkStatus();
}

template <bool kAverage>
absl::Status PlanPoolGradient(Call& call) {
  Step& step = call.step();
  const Shape images =
      kAverage ? call.Ints("orig_input_shape") : call.input().shape;
  ABSL_ASSIGN_OR_RETURN(const Window window, PoolingWindow(call, images));
  const Tensor& given = call.inputs().back();
  if (given.shape != window.Outputs(images[3])) {
    return InvalidOp("the gradient needs the shape ",
                     Show(window.Outputs(images[3])));
  }
  const Tensor dy = Converted(step, given, Floating(given.dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor dx, call.NewOutput(dy.dtype, images));
  if (kAverage) {
    OverPositions(window, dx, "v = dy(HERE(position)) / COVERED(position);",
                  {{"dy", dy}})
        .Run(step);
    return absl::OkStatus();
  }
  const Tensor& x = call.input();
  const Tensor most = step.Scratch(x.dtype, dy.shape);
  const Tensor winner = step.Scratch(v1::DTYPE_INT32, dy.shape);
  Pooled(window, x, most, Fold::Combine::kGreater).Run(step);
  OverTaps(window, winner, Fold::Combine::kLesser,
           Window::Under("o / channels", "j", R"(
if (is_nan(x(HERE(pixel))) || x(HERE(pixel)) == most(o)) v = int(j);)"),
           {{"x", x}, {"most", most}})
      .Run(step);
  OverPositions(window, dx,
                "if (winner(HERE(position)) == tap) v = dy(HERE(position));",
                {{"dy", dy}, {"winner", winner}})
      .Run(step);
  return absl::OkStatus();
}

// An output's coordinate `at` lies at (at * times + plus) / over in the input.
// Whole numbers keep a nearest neighbour from depending on rounding.
constexpr std::string_view kSourceOfPixel = R"(
const idx place$0 = max(at$0 * times$0 + plus$0, idx(0));
const idx low$0 = min(place$0 / over$0, pixels$0 - 1);
const idx high$0 = min(low$0 + 1, pixels$0 - 1);
const float share$0 = float(place$0 % over$0) / float(over$0);
)";

template <bool kBlends>
absl::Status PlanResize(Call& call) {
  const Tensor& x = call.input();
  const Shape size = call.Ints("size");
  const bool corners = call.Int("align_corners");
  const bool centres = call.Int("half_pixel_centers");
  if (x.rank() != 4 || size.size() != 2 ||
      std::min({size[0], size[1], x.shape[1], x.shape[2]}) < 1 ||
      std::max({size[0], size[1], x.shape[1], x.shape[2]}) > 1 << 30) {
    return InvalidOp(
        "it takes [batch, height, width, channels] to a new height ",
        "and width, all from 1 to 2^30, and size is ", Show(size));
  }
  if (corners && centres) {
    return InvalidOp("align_corners and half_pixel_centers exclude each other");
  }
  ABSL_ASSIGN_OR_RETURN(
      const Tensor y,
      call.NewOutput(kBlends ? Floating(x.dtype) : x.dtype,
                     {x.shape[0], size[0], size[1], x.shape[3]}));
  Kernel kernel(call.step());
  std::string code = Unravel("i", {"image", "at_y", "at_x", "channel"},
                             {"size_y", "size_x", "channels"});
  for (size_t axis = 0; const std::string_view name : {"_y", "_x"}) {
    const int64_t shrink = corners && size[axis] > 1;
    const int64_t from = x.shape[axis + 1] - shrink;
    const int64_t to = size[axis] - shrink;
    const int64_t plus =
        centres ? from - (kBlends ? to : 0) : (corners && !kBlends ? to : 0);
    kernel.Index(absl::StrCat("size", name), size[axis])
        .Index(absl::StrCat("pixels", name), x.shape[axis + 1])
        .Index(absl::StrCat("times", name), 2 * from)
        .Index(absl::StrCat("plus", name), plus)
        .Index(absl::StrCat("over", name), 2 * to)
        .Reaches(2 * from * size[axis]);
    absl::SubstituteAndAppend(&code, kSourceOfPixel, name);
    ++axis;
  }
  kernel.Bind("x", x)
      .Index("channels", x.shape[3])
      .Define("T", TraitsOf(y.dtype).type)
      .Define("PIXEL(row, column)",
              "T(x(((image * pixels_y + row) * pixels_x + column) * channels + "
              "channel))")
      .Define("BLEND(a, b, share)", "(a + (b - a) * share)")
      .Define("ROW(row)",
              "BLEND(PIXEL(row, low_x), PIXEL(row, high_x), share_x)");
  Map(kernel, y, {},
      kBlends ? "BLEND(ROW(low_y), ROW(high_y), share_y)"
              : "PIXEL(low_y, low_x)",
      code);
  return absl::OkStatus();
}

#define FARSHORE_POOLING \
  "ksize:ints strides:ints? padding:string? explicit_paddings:ints?"
constexpr std::string_view kResizing =
    "size:ints align_corners:bool? half_pixel_centers:bool?";

// clang-format off
constexpr auto kImageOperations = std::to_array<Operation>({
    {"MaxPool", "x", FARSHORE_POOLING, "the greatest of each window", PlanPool<false>, Category::kFloat},
    {"AvgPool", "x", FARSHORE_POOLING, "the mean of each window, without its padding", PlanPool<true>, Category::kFloat},
    {"MaxPoolGrad", "x gradient", FARSHORE_POOLING, "MaxPool's gradient, which goes to the first greatest", PlanPoolGradient<false>, Category::kFloat},
    {"AvgPoolGrad", "gradient", "orig_input_shape:ints " FARSHORE_POOLING, "AvgPool's gradient", PlanPoolGradient<true>, Category::kFloat},
    {"ResizeBilinear", "x", kResizing, "images at a new height and width, as floats", PlanResize<true>, Category::kFloat},
    {"ResizeNearestNeighbor", "x", kResizing, "the same, from the nearest pixels", PlanResize<false>, Category::kFloat},
});
// clang-format on

#undef FARSHORE_POOLING

}  // namespace

std::span<const Operation> ImageOperations() { return kImageOperations; }

}  // namespace farshore::tensor
