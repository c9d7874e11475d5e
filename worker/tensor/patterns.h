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
// Returns `tensor` if it has `dtype`, and otherwise a converted scratch copy.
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
// A view of `from` with its axes in `order`.
Strided Permuted(const Tensor& from, Dimensions order);

// Combines `length` terms for each element `o` of `output`, always in the same
// order, so that a run can be repeated bit for bit.
struct Fold {
  enum class Combine : uint8_t { kAdd, kMultiply, kLesser, kGreater };

  Tensor output;
  int64_t length = 0;
  Combine combine = Combine::kAdd;
  // The dtype in which terms are combined. The kernel calls its type `T`.
  Dtype dtype = v1::DTYPE_UNSPECIFIED;
  // Statements that set `v` to term `j`. Leaving `v` unset skips the term.
  std::string term;
  // An expression of `v` and `o`, for the output.
  std::string finish = "v";
  // Binds the names that `term` and `finish` use.
  std::function<void(Kernel&)> bind;
  // Whether consecutive `j`, rather than consecutive `o`, are adjacent in
  // memory.
  bool adjacent = false;
  // The number of earlier passes.
  int pass = 0;

  void Run(Step& step) const;
};

// Code that splits a flat `index` into the coordinates `names`. `sizes` omits
// the first size: ("i", {"y", "x"}, {"w"}) gives x = i % w and y = i / w.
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
  // Element `first + i * stride` is checked, which picks a matrix's column.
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

// A batch of matrix products whose factors are indexed by code, so that a
// convolution needs no copy of its patches. 16-bit floats use tensor cores.
struct Product {
  struct Factor {
    // Has the output's dtype.
    Tensor tensor;
    // Statements that set `at` to the index of the element for `matrix`, `k`
    // and `line` (the output's row or column). Leaving it unset gives a zero.
    std::string locate;
    // Whether neighbours in `k` are neighbours in memory, rather than those in
    // `line`. That has to hold for the whole of the tensor's last axis.
    bool along_k = false;
  };

  // As [batch, rows, columns].
  Tensor output;
  int64_t depth = 0;
  Factor left;
  Factor right;
  // Binds the names that the factors' code uses.
  std::function<void(Kernel&)> bind;

  void Run(Step& step) const;
};

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_PATTERNS_H_
