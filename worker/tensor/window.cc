#include "worker/tensor/window.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/substitute.h"
#include "common/text.h"
#include "worker/tensor/patterns.h"

namespace farshore::tensor {
namespace {

// Keeps products of sizes, strides and paddings within a kernel's index type.
constexpr int64_t kMaxWindowStep = 16384;

absl::StatusOr<Shape> ExplicitPads(const Call& call) {
  Shape pads = call.Ints("explicit_paddings");
  if (pads.size() == 8 && (pads[0] | pads[1] | pads[6] | pads[7]) == 0) {
    pads = Joined({From(pads, 2).first(4)});
  }
  if (pads.size() == 4 && std::ranges::all_of(pads, [](int64_t pad) {
        return pad >= 0 && pad <= kMaxWindowStep;
      })) {
    return pads;
  }
  return InvalidOp("explicit_paddings is ", Show(pads),
                   ", and needs top, bottom, left and right, from 0 to ",
                   kMaxWindowStep);
}

}  // namespace

absl::StatusOr<Shape> Window::Pair(const Call& call, std::string_view attr) {
  Shape pair = call.Has(attr) ? call.Ints(attr) : Shape{1};
  if (pair.size() == 1) pair = {pair[0], pair[0]};
  if (pair.size() == 4 && pair[0] == 1 && pair[3] == 1) {
    pair = {pair[1], pair[2]};
  }
  if (pair.size() == 2 && std::ranges::min(pair) >= 1 &&
      std::ranges::max(pair) <= kMaxWindowStep) {
    return pair;
  }
  return InvalidOp(attr, " is ", Show(call.Ints(attr)),
                   ", and needs a height and a width from 1 to ",
                   kMaxWindowStep);
}

absl::StatusOr<Window> Window::Of(const Call& call, const Shape& images,
                                  Dimensions size) {
  ABSL_RETURN_IF_ERROR(CheckShape(images));
  if (images.size() != 4) {
    return InvalidOp("images are [batch, height, width, channels], and not ",
                     Show(images));
  }
  if (std::ranges::min(size) < 1 || std::ranges::max(size) > kMaxWindowStep) {
    return InvalidOp("the window is ", Show(size),
                     ", and its sides are from 1 to ", kMaxWindowStep);
  }
  Window window{images, Joined({size})};
  ABSL_ASSIGN_OR_RETURN(window.strides, Pair(call, "strides"));
  ABSL_ASSIGN_OR_RETURN(window.dilations, Pair(call, "dilations"));
  const bool has_pads = call.Has("explicit_paddings");
  const std::string padding = absl::AsciiStrToUpper(
      call.Text("padding", has_pads ? "EXPLICIT" : "VALID"));
  Shape pads(4, 0);
  if (padding == "EXPLICIT") {
    ABSL_ASSIGN_OR_RETURN(pads, ExplicitPads(call));
  } else if (has_pads || (padding != "SAME" && padding != "VALID")) {
    return InvalidOp("padding is ", Quoted(padding),
                     "; it is VALID, SAME, or EXPLICIT with explicit_paddings");
  }
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t side = images[axis + 1];
    const int64_t stride = window.strides[axis];
    const int64_t reach = ((size[axis] - 1) * window.dilations[axis]) + 1;
    int64_t added = pads[2 * axis] + pads[(2 * axis) + 1];
    window.padding[axis] = pads[2 * axis];
    if (padding == "SAME") {
      added = std::max<int64_t>(
          ((CeilDiv(side, stride) - 1) * stride) + reach - side, 0);
      window.padding[axis] = added / 2;
    } else if (side + added < reach) {
      return InvalidOp("the window spans ", reach,
                       ", and the padded image only ", side + added);
    }
    window.positions[axis] = (side + added - reach + stride) / stride;
  }
  return window;
}

Shape Window::PaddingAfter() const {
  Shape after;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t least = ((positions[axis] - 1) * strides[axis]) +
                          ((size[axis] - 1) * dilations[axis]) + 1 -
                          images[axis + 1] - padding[axis];
    after.push_back(
        std::clamp(padding[axis], least, least + strides[axis] - 1));
  }
  return after;
}

void Window::Bind(Kernel& kernel) const {
  kernel.Index("channels", images[3]).Index("taps_x", size[1]);
  for (size_t axis = 0; const std::string_view name : {"_y", "_x"}) {
    kernel.Index(absl::StrCat("pixels", name), images[axis + 1])
        .Index(absl::StrCat("positions", name), positions[axis])
        .Index(absl::StrCat("stride", name), strides[axis])
        .Index(absl::StrCat("dilation", name), dilations[axis])
        .Index(absl::StrCat("pad", name), padding[axis]);
    ++axis;
  }
}

std::string Window::Under(std::string_view position, std::string_view tap,
                          std::string_view then) {
  return absl::Substitute(
      R"({ $0$1
const idx pixel_y = position_y * stride_y + tap_y * dilation_y - pad_y;
const idx pixel_x = position_x * stride_x + tap_x * dilation_x - pad_x;
if (pixel_y >= 0 && pixel_y < pixels_y && pixel_x >= 0 && pixel_x < pixels_x) {
  const idx pixel = (image * pixels_y + pixel_y) * pixels_x + pixel_x;
  $2
} })",
      Unravel(position, {"image", "position_y", "position_x"},
              {"positions_y", "positions_x"}),
      Unravel(tap, {"tap_y", "tap_x"}, {"taps_x"}), then);
}

std::string Window::Over(std::string_view pixel, std::string_view tap,
                         std::string_view then) {
  return absl::Substitute(
      R"({ $0$1
const idx moved_y = pixel_y + pad_y - tap_y * dilation_y;
const idx moved_x = pixel_x + pad_x - tap_x * dilation_x;
if (moved_y >= 0 && moved_y % stride_y == 0 && moved_y / stride_y < positions_y &&
    moved_x >= 0 && moved_x % stride_x == 0 && moved_x / stride_x < positions_x) {
  const idx position = (image * positions_y + moved_y / stride_y) * positions_x + moved_x / stride_x;
  $2
} })",
      Unravel(pixel, {"image", "pixel_y", "pixel_x"}, {"pixels_y", "pixels_x"}),
      Unravel(tap, {"tap_y", "tap_x"}, {"taps_x"}), then);
}

}  // namespace farshore::tensor
