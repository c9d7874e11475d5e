#ifndef FARSHORE_WORKER_TENSOR_PATTERNS_H_
#define FARSHORE_WORKER_TENSOR_PATTERNS_H_

// The few forms of kernel from which the operations are made.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "worker/tensor/kernel.h"

namespace farshore::tensor {

// Sets each element `i` of `output` to `expression`, which comes after
// `statements`. Both see the inputs, which broadcast, as `x0`, `x1` and so on.
void Map(Kernel& kernel, const Tensor& output, std::span<const Tensor> inputs,
         std::string_view expression, std::string_view statements = "");
void Fill(Step& step, const Tensor& output, Number value);
// `tensor` itself, or else a scratch copy.
Tensor Converted(Step& step, const Tensor& tensor, Dtype dtype);

// Where the elements of some shape lie in a tensor.
struct Strided {
  Tensor tensor;
  Shape strides;
  int64_t offset = 0;

  static Strided Whole(const Tensor& tensor) {
    return {tensor, StridesOf(tensor.shape)};
  }
};
void Copy(Step& step, Dimensions shape, const Strided& from, const Strided& to);
// `from`'s axes, in that order.
Strided Permuted(const Tensor& from, Dimensions order);

// Combines `length` terms for each element `o` of `output`, always in the same
// order, so that a run can be repeated bit for bit.
struct Fold {
  enum class Combine : uint8_t { kAdd, kMultiply, kLesser, kGreater };

  Tensor output;
  int64_t length = 0;
  Combine combine = Combine::kAdd;
  // What the terms are combined in, whose type is `T`.
  Dtype dtype = v1::DTYPE_UNSPECIFIED;
  // Statements that set `v` to term `j`, or leave it out.
  std::string term;
  // An expression of `v` and `o`, for the output.
  std::string finish = "v";
  // Gives a kernel what those two need.
  std::function<void(Kernel&)> bind;
  // Whether neighbours in `j` are neighbours in memory, and not those in `o`.
  bool adjacent = false;
  // How many have come before.
  int pass = 0;

  void Run(Step& step) const;
};

// Code that splits `index` into the coordinates `names`, of which all but the
// first have their sizes in `sizes`.
std::string Unravel(std::string_view index,
                    std::initializer_list<std::string_view> names,
                    std::initializer_list<std::string_view> sizes);

// Returns the int32 positions that sort each row of `length` keys. Equal keys
// stay in order, and NaN is the greatest. Only each row's first `wanted` are
// set.
Tensor SortingOrder(Step& step, const Tensor& keys, int64_t length,
                    int64_t wanted, bool descending);
inline constexpr int64_t kMaxSorted = INT32_MAX;

// Fails the step if an element of `values`, which are integers, is not allowed.
// The step's other kernels run all the same, and must be safe with any value.
struct RangeCheck {
  Tensor values;
  IntegerRange allowed;
  // See Step::AddCheck.
  std::string message;
  // These pick one column of a matrix.
  int64_t first = 0;
  int64_t stride = 1;

  void Run(Step& step) const;
};

// Running sums or products along the middle of three dimensions.
struct Scan {
  Tensor input;
  Tensor output;
  Fold::Combine combine = Fold::Combine::kAdd;
  bool exclusive = false;
  bool reverse = false;

  void Run(Step& step) const;
};

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_PATTERNS_H_
