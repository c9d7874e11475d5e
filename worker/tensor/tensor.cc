#include "worker/tensor/tensor.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "protocol/limits.h"

namespace farshore::tensor {

int64_t Elements(Dimensions shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies());
}

std::string Show(Dimensions shape) {
  const Dimensions shown = shape.first(std::min(shape.size(), 4 * kMaxRank));
  return absl::StrCat("[", absl::StrJoin(shown, ", "),
                      shown.size() < shape.size() ? ", ...]" : "]");
}

std::string Tensor::ToString() const {
  return absl::StrCat(NameOf(dtype), " ", Show(shape));
}

absl::Status CheckShape(Dimensions shape) {
  if (shape.size() > kMaxRank) {
    return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "the shape ", Show(shape),
                   " has more than ", kMaxRank, " dimensions");
  }
  int64_t room = kMaxElements;
  for (const int64_t size : shape) {
    if (size < 0) {
      return InvalidOp("the shape ", Show(shape), " has a negative size");
    }
    room /= std::max<int64_t>(size, 1);
  }
  if (room > 0) return absl::OkStatus();
  return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "the shape ", Show(shape),
                 " overflows: the limit is ", kMaxElements, " elements");
}

absl::Status CheckStrings(std::string_view bytes, int64_t count) {
  int64_t found = 0;
  for (uint32_t size = 0; bytes.size() >= sizeof size; ++found) {
    std::memcpy(&size, bytes.data(), sizeof size);
    if (size > bytes.size() - sizeof size) break;
    bytes.remove_prefix(sizeof size + size);
  }
  if (bytes.empty() && found == count) return absl::OkStatus();
  return InvalidOp("the shape has ", count, " strings, and the content ", found,
                   " and ", bytes.size(), " more bytes");
}

absl::StatusOr<int> AxisOf(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return InvalidOp("there is no axis ", axis, " among ", rank, " dimensions");
  }
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<Shape> AxisMask(Dimensions axes, int rank) {
  Shape mask(rank, 0);
  for (const int64_t given : axes) {
    ABSL_ASSIGN_OR_RETURN(const int axis, AxisOf(given, rank));
    if (mask[axis]++ > 0) {
      return InvalidOp("the axes ", Show(axes), " name one twice");
    }
  }
  return mask;
}

absl::StatusOr<Shape> Broadcast(Dimensions a, Dimensions b) {
  Shape shape(std::max(a.size(), b.size()), 1);
  for (const Dimensions one : {a, b}) {
    for (size_t axis = shape.size() - one.size(); const int64_t size : one) {
      if (shape[axis] == 1) shape[axis] = size;
      if (size != shape[axis++] && size != 1) {
        return InvalidOp("the shapes ", Show(a), " and ", Show(b),
                         " do not broadcast");
      }
    }
  }
  return shape;
}

Shape StridesOf(Dimensions shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(),
                      int64_t{1}, std::multiplies());
  return strides;
}

Shape BroadcastStrides(Dimensions shape, Dimensions target) {
  const Shape own = StridesOf(shape);
  Shape strides(target.size() - shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides.push_back(shape[axis] == 1 ? 0 : own[axis]);
  }
  return strides;
}

Shape Joined(std::initializer_list<Dimensions> parts) {
  Shape shape;
  for (const Dimensions part : parts) {
    shape.insert(shape.end(), part.begin(), part.end());
  }
  return shape;
}

}  // namespace farshore::tensor
