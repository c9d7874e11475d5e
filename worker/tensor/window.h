#ifndef FARSHORE_WORKER_TENSOR_WINDOW_H_
#define FARSHORE_WORKER_TENSOR_WINDOW_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "worker/tensor/operation.h"

namespace farshore::tensor {

// How a window slides over images, which are [batch, height, width, channels].
struct Window {
  // From the attributes strides, dilations, padding and explicit_paddings.
  static absl::StatusOr<Window> Of(const Call& call, const Shape& images,
                                   Dimensions size);
  // An attribute for the height and the width: one number, two, or
  // TensorFlow's four.
  static absl::StatusOr<Shape> Pair(const Call& call, std::string_view attr);

  // The output's shape: one element for each window position and channel.
  Shape Outputs(int64_t channels) const {
    return {images[0], positions[0], positions[1], channels};
  }
  int64_t taps() const { return size[0] * size[1]; }
  // The padding at the bottom and the right that gives `positions`. It equals
  // `padding` if that does, since libraries have more algorithms then.
  Shape PaddingAfter() const;

  // Binds `channels`, and the names that the code of Under and Over uses.
  void Bind(Kernel& kernel) const;
  // Code that runs `then` with `pixel` set to the pixel under cell `tap` of the
  // window at `position`, unless that is padding. Positions and pixels are flat
  // indices across the batch.
  static std::string Under(std::string_view position, std::string_view tap,
                           std::string_view then);
  // The inverse: sets `position` to where `tap` covers `pixel`, if anywhere.
  static std::string Over(std::string_view pixel, std::string_view tap,
                          std::string_view then);

  Shape images;
  // Each of these is {height, width}.
  Shape size;
  Shape strides;
  Shape dilations;
  Shape padding = {0, 0};
  Shape positions = {0, 0};
};

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_WINDOW_H_
