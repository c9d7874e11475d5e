#ifndef FARSHORE_WORKER_TENSOR_TENSOR_H_
#define FARSHORE_WORKER_TENSOR_TENSOR_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protocol/errors.h"
#include "worker/tensor/dtype.h"

namespace farshore::tensor {

// Also any other list with a number for each dimension.
using Shape = std::vector<int64_t>;
using Dimensions = std::span<const int64_t>;

int64_t Elements(Dimensions shape);
// Such as "[2, 3]".
std::string Show(Dimensions shape);

// A row-major array in an executor's memory. It owns nothing.
struct Tensor {
  Dtype dtype = v1::DTYPE_UNSPECIFIED;
  Shape shape;
  // See internal::v1::Place.
  uint64_t key = 0;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return Elements(shape); }
  // Not for a tensor of strings.
  uint64_t bytes() const { return elements() * TraitsOf(dtype).size; }
  // A view of the same memory.
  Tensor Reshaped(Shape other) const { return {dtype, std::move(other), key}; }
  // Such as "float32 [2, 3]".
  std::string ToString() const;
};

template <typename... Parts>
absl::Status InvalidOp(const Parts&... why) {
  return Failure(v1::ERROR_REASON_INVALID_REQUEST, why...);
}

// If a shape passes, no product of its dimensions overflows.
absl::Status CheckShape(Dimensions shape);
// Whether `bytes` are exactly `count` strings.
absl::Status CheckStrings(std::string_view bytes, int64_t count);
// Counts a negative axis from the end.
absl::StatusOr<int> AxisOf(int64_t axis, int rank);
// For each dimension, whether it is among `axes`.
absl::StatusOr<Shape> AxisMask(Dimensions axes, int rank);
absl::StatusOr<Shape> Broadcast(Dimensions a, Dimensions b);

// In elements.
Shape StridesOf(Dimensions shape);
// The strides that read `shape` as `target`: 0 along the broadcast axes.
Shape BroadcastStrides(Dimensions shape, Dimensions target);

inline Dimensions Before(const Shape& shape, size_t axis) {
  return Dimensions(shape).first(axis);
}
inline Dimensions From(const Shape& shape, size_t axis) {
  return Dimensions(shape).subspan(axis);
}
Shape Joined(std::initializer_list<Dimensions> parts);

inline int64_t CeilDiv(int64_t count, int64_t size) {
  return (count / size) + (count % size > 0);
}

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_TENSOR_H_
