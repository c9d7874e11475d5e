// Convolutions and their gradients.

#include <algorithm>
#include <array>

#include "absl/status/status_macros.h"
#include "protocol/limits.h"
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
  const auto bind = [&c, filters](Kernel& kernel) {
    c.window.Bind(kernel);
    kernel.Index("filters", filters);
  };
  // `cell` counts the channels of each of the window's taps.
  const auto patch = [](std::string_view position, std::string_view cell) {
    return Unravel(cell, {"tap", "channel"}, {"channels"}) +
           Window::Under(position, "tap", "at = pixel * channels + channel;");
  };
  if (wanted == Wanted::kOutput) {
    return {c.y.Reshaped({1, c.positions(), filters}),
            c.window.taps() * channels,
            {c.x, patch("line", "k"), true},
            {c.w, "at = k * filters + line;"},
            bind};
  }
  if (wanted == Wanted::kImages) {
    const std::string split = Unravel("k", {"tap", "which"}, {"filters"});
    return {
        c.x.Reshaped({1, Elements(Before(c.x.shape, 3)), channels}),
        c.window.taps() * filters,
        {c.y,
         split +
             Window::Over("line", "tap", "at = position * filters + which;"),
         true},
        {c.w, split + "at = (tap * channels + line) * filters + which;", true},
        bind};
  }
  return {c.w.Reshaped({1, c.window.taps() * channels, filters}),
          c.positions(),
          {c.x, patch("k", "line")},
          {c.y, "at = k * filters + line;"},
          bind};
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

// `filter` is in the library's layout.
void DescribeForLibrary(const Convolution& c, Wanted wanted,
                        const Tensor& filter,
                        internal::v1::LoweredLaunch& launch) {
  using Lowered = internal::v1::Convolution;
  for (const Tensor* tensor : {&c.x, &filter, &c.y}) {
    launch.add_places()->set_key(tensor->key);
  }
  Lowered& lowered = *launch.mutable_convolution();
  lowered.set_dtype(c.x.dtype);
  lowered.set_result(wanted == Wanted::kOutput   ? Lowered::RESULT_OUTPUT
                     : wanted == Wanted::kImages ? Lowered::RESULT_IMAGES
                                                 : Lowered::RESULT_FILTER);
  for (const auto& [field, values] :
       {std::pair(lowered.mutable_images(), c.x.shape),
        {lowered.mutable_filter(), filter.shape},
        {lowered.mutable_output(), c.y.shape},
        {lowered.mutable_strides(), c.window.strides},
        {lowered.mutable_dilations(), c.window.dilations},
        {lowered.mutable_padding_before(), c.window.padding},
        {lowered.mutable_padding_after(), c.window.PaddingAfter()}}) {
    field->Add(values.begin(), values.end());
  }
  // The fastest algorithms for float32 copy all three into another layout.
  lowered.set_max_workspace(c.x.bytes() + c.w.bytes() + c.y.bytes() +
                            (16 * kMiB));
}

// Only an executor can ask whether the library has an algorithm for these
// shapes, so the step has Farshore's own kernels as the alternative.
void ConvolveByLibrary(Step& step, const Convolution& c, Wanted wanted) {
  const Strided permuted = Permuted(c.w, Shape{3, 0, 1, 2});
  const Tensor filter = step.Scratch(c.w.dtype, permuted.tensor.shape);
  const auto copy_in = [&] {
    Copy(step, filter.shape, permuted, Strided::Whole(filter));
  };
  if (wanted != Wanted::kFilter) copy_in();
  internal::v1::LoweredLaunch& launch = step.AddLaunch();
  DescribeForLibrary(c, wanted, filter, launch);
  const int launches = step.launches();
  ProductFor(c, wanted).Run(step);
  if (wanted == Wanted::kFilter) copy_in();
  launch.set_alternatives(step.launches() - launches);
  if (wanted == Wanted::kFilter) {
    Copy(step, filter.shape, Strided::Whole(filter), permuted);
  }
}

// Some of cuDNN's engines accept uneven padding, and then compute as if it were
// even.
bool SuitsLibrary(const Convolution& c) {
  return std::min({c.x.elements(), c.w.elements(), c.y.elements()}) > 0 &&
         c.window.PaddingAfter() == c.window.padding;
}

template <Wanted kWanted, bool kDepthwise>
absl::Status PlanConvolution(Call& call) {
  ABSL_ASSIGN_OR_RETURN(const Convolution c,
                        PrepareConvolution(call, kWanted, kDepthwise));
  if (kDepthwise) {
    DepthwiseFoldFor(c, kWanted).Run(call.step());
  } else if (HasFeature(call.step().device(), "cudnn") && SuitsLibrary(c)) {
    ConvolveByLibrary(call.step(), c, kWanted);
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
