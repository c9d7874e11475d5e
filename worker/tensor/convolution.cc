// Convolutions and their gradients.

#include <array>

#include "absl/status/status_macros.h"
#include "worker/tensor/patterns.h"
#include "worker/tensor/window.h"

namespace farshore::tensor {
namespace {

// Which of a convolution's three tensors is made from the other two.
enum class Wanted : uint8_t { kOutput, kImages, kFilter };

// `y` is the output, or else its gradient.
struct Convolution {
  Window window;
  Tensor x;
  Tensor w;
  Tensor y;

  int64_t positions() const { return Elements(Before(y.shape, 3)); }

  void operator()(Kernel& kernel) const {
    window.Bind(kernel);
    kernel.Bind("x", x).Bind("w", w).Bind("y", y).Index("filters", y.shape[3]);
  }
};

absl::StatusOr<Convolution> PrepareConvolution(Call& call, Wanted wanted,
                                               bool depthwise) {
  const Dtype dtype =
      Floating(Promote(call.input(0).dtype, call.input(1).dtype));
  const Tensor first = Converted(call.step(), call.input(0), dtype);
  const Tensor second = Converted(call.step(), call.input(1), dtype);
  Convolution c{.x = first, .w = second};
  if (wanted == Wanted::kImages) {
    c = {.x = {dtype, call.Ints("input_sizes")}, .w = first, .y = second};
  } else if (wanted == Wanted::kFilter) {
    c = {.x = first, .w = {dtype, call.Ints("filter_sizes")}, .y = second};
  }
  const Shape& filter = c.w.shape;
  ABSL_RETURN_IF_ERROR(CheckShape(filter));
  if (filter.size() != 4 || (c.x.rank() == 4 && filter[2] != c.x.shape[3])) {
    return InvalidOp("the filter is ", Show(filter), ", and for the images ",
                     Show(c.x.shape),
                     " it has to be [height, width, channels, ",
                     depthwise ? "multiplier]" : "filters]");
  }
  ABSL_ASSIGN_OR_RETURN(c.window,
                        Window::Of(call, c.x.shape, Before(filter, 2)));
  const Shape shape = c.window.Outputs(filter[3] * (depthwise ? filter[2] : 1));
  if (wanted == Wanted::kOutput) c.y.shape = shape;
  if (c.y.shape != shape) {
    return InvalidOp("the gradient needs the shape ", Show(shape));
  }
  Tensor& made = wanted == Wanted::kOutput   ? c.y
                 : wanted == Wanted::kImages ? c.x
                                             : c.w;
  ABSL_ASSIGN_OR_RETURN(made, call.NewOutput(dtype, made.shape));
  return c;
}

Product ProductFor(const Convolution& c, Wanted wanted) {
  const int64_t channels = c.x.shape[3];
  const int64_t filters = c.y.shape[3];
  if (wanted == Wanted::kOutput) {
    return {c.y.Reshaped({1, c.positions(), filters}),
            c.window.taps() * channels,
            {Window::Under("line", "k / channels",
                           "v = x(pixel * channels + k % channels);"),
             true},
            {"v = w(k * filters + line);"},
            c};
  }
  if (wanted == Wanted::kImages) {
    return {c.x.Reshaped({1, Elements(Before(c.x.shape, 3)), channels}),
            c.window.taps() * filters,
            {Window::Over("line", "k / filters",
                          "v = y(position * filters + k % filters);"),
             true},
            {"v = w((k / filters * channels + line) * filters + k % filters);",
             true},
            c};
  }
  return {c.w.Reshaped({1, c.window.taps() * channels, filters}),
          c.positions(),
          {Window::Under("k", "line / channels",
                         "v = x(pixel * channels + line % channels);")},
          {"v = y(k * filters + line);"},
          c};
}

Fold DepthwiseFoldFor(const Convolution& c, Wanted wanted) {
  const auto fold = [&](const Tensor& output, int64_t length,
                        std::string_view term) {
    return Fold{
        .output = output,
        .length = length,
        .dtype = Accumulator(output.dtype),
        .term = absl::StrCat("const idx each = filters / channels;\n", term),
        .bind = c};
  };
  if (wanted == Wanted::kOutput) {
    return fold(c.y, c.window.taps(), Window::Under("o / filters", "j", R"(
v = x(pixel * channels + o % filters / each) * w(j * filters + o % filters);)"));
  }
  if (wanted == Wanted::kImages) {
    return fold(c.x, c.window.taps() * c.w.shape[3],
                Window::Over("o / channels", "j / each", R"(
const idx which = o % channels * each + j % each;
v = y(position * filters + which) * w(j / each * filters + which);)"));
  }
  return fold(c.w, c.positions(), Window::Under("j", "o / filters", R"(
v = x(pixel * channels + o % filters / each) * y(j * filters + o % filters);)"));
}

template <Wanted kWanted, bool kDepthwise>
absl::Status PlanConvolution(Call& call) {
  ABSL_ASSIGN_OR_RETURN(const Convolution c,
                        PrepareConvolution(call, kWanted, kDepthwise));
  if (kDepthwise) {
    DepthwiseFoldFor(c, kWanted).Run(call.step());
  } else {
    ProductFor(c, kWanted).Run(call.step());
  }
  return absl::OkStatus();
}

#define FARSHORE_SLIDING \
  "strides:ints? dilations:ints? padding:string? explicit_paddings:ints?"

// clang-format off
constexpr auto kConvolutions = std::to_array<Operation>({
    {"Conv2D", "x filter", FARSHORE_SLIDING, "convolves with a filter of [height, width, channels, filters]",
     PlanConvolution<Wanted::kOutput, false>, Category::kFloat},
    {"Conv2DBackpropInput", "filter gradient", "input_sizes:ints " FARSHORE_SLIDING, "Conv2D's gradient for x",
     PlanConvolution<Wanted::kImages, false>, Category::kFloat},
    {"Conv2DBackpropFilter", "x gradient", "filter_sizes:ints " FARSHORE_SLIDING, "Conv2D's gradient for the filter",
     PlanConvolution<Wanted::kFilter, false>, Category::kFloat},
    {"DepthwiseConv2dNative", "x filter", FARSHORE_SLIDING, "convolves each channel by itself, with [height, width, channels, multiplier]",
     PlanConvolution<Wanted::kOutput, true>, Category::kFloat},
    {"DepthwiseConv2dNativeBackpropInput", "filter gradient", "input_sizes:ints " FARSHORE_SLIDING, "its gradient for x",
     PlanConvolution<Wanted::kImages, true>, Category::kFloat},
    {"DepthwiseConv2dNativeBackpropFilter", "x gradient", "filter_sizes:ints " FARSHORE_SLIDING, "its gradient for the filter",
     PlanConvolution<Wanted::kFilter, true>, Category::kFloat},
});
// clang-format on

#undef FARSHORE_SLIDING

}  // namespace

std::span<const Operation> ConvolutionOperations() { return kConvolutions; }

}  // namespace farshore::tensor
