#ifndef FARSHORE_WORKER_TENSOR_DTYPE_H_
#define FARSHORE_WORKER_TENSOR_DTYPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/names.h"
#include "farshore/v1/device.pb.h"
#include "farshore/v1/tensor.pb.h"

namespace farshore::tensor {

using Dtype = v1::Dtype;

// In the order of promotion.
enum class Category : uint8_t {
  kBool,
  kInteger,
  kFloat,
  kComplex,
  kString,
  kResource
};

struct DtypeTraits {
  Dtype dtype;
  std::string_view name;
  Category category;
  // In bytes; 0 for strings and resources.
  int size;
  // What kernels compute it in.
  std::string_view type;
  // What a device needs for it, beside "int64".
  std::string_view feature;
};

// Those that a tensor can be made with.
std::span<const DtypeTraits> AllDtypes();
// `dtype` is one of those, or a resource.
const DtypeTraits& TraitsOf(Dtype dtype);
inline Category CategoryOf(Dtype dtype) { return TraitsOf(dtype).category; }

bool HasFeature(const v1::Device& device, std::string_view feature);
// Whether tensors on `device` can have `dtype`.
absl::Status CheckDtype(const v1::Device& device, Dtype dtype);

// As PyTorch's promote_types. Neither is a string.
Dtype Promote(Dtype a, Dtype b);
// Bools and integers become float32.
Dtype Floating(Dtype dtype);
// What sums are kept in: the widest dtype that is computed as `dtype` is.
Dtype Accumulator(Dtype dtype);

// It includes both ends.
struct IntegerRange {
  int64_t least = 0;
  int64_t most = 0;

  bool Holds(IntegerRange other) const {
    return least <= other.least && other.most <= most;
  }
};
// `dtype` is bool or an integer.
IntegerRange RangeOf(Dtype dtype);

// A kernel's expression for `value`, which is of `from`, as `to`.
std::string Convert(std::string_view value, Dtype from, Dtype to);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_DTYPE_H_
