#ifndef FARSHORE_WORKER_TENSOR_KERNEL_H_
#define FARSHORE_WORKER_TENSOR_KERNEL_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "worker/tensor/step.h"

namespace farshore::tensor {

inline constexpr int kThreads = 256;

// A number from a request, exactly as it was given.
using Number = std::variant<int64_t, double>;

// Refuses a number whose whole part is outside the range of an integer `dtype`.
absl::Status CheckFits(Dtype dtype, Number value);

// How a kernel steps through one tensor's elements.
struct Walk {
  std::string name;
  Shape strides;
};

// Builds one launch and its kernel's source, in the dialect that dialect.h
// describes. Define and Declare add to the source. Sizes and values are passed
// as arguments, so changing them needs no compilation.
//
// Older lavapipe silently ends a thread's loops after 65,535 iterations in
// total. So no loop grows with the input, and long work takes several passes.
class Kernel {
 public:
  explicit Kernel(Step& step) : step_(step) {}

  const v1::Device& device() const { return step_.device(); }

  // Defines the load and store macros `name(i)` and `set_name(i, value)`.
  Kernel& Bind(std::string_view name, const Tensor& tensor);
  // Like Bind, for code that only moves elements: it keeps every bit, and one
  // kernel serves all dtypes of a size. Also defines the element `ZERO`.
  Kernel& BindBits(std::string_view name, const Tensor& tensor);
  // Passes the address of the memory `key`, plus `offset`.
  Kernel& Address(std::string_view name, uint64_t key, uint64_t offset = 0);
  // Passes an integer of the type `idx`.
  Kernel& Index(std::string_view name, int64_t value);
  // Makes `idx` wide enough for `value`, which the kernel itself computes.
  Kernel& Reaches(int64_t value);
  // Passes `value`, rounded to `dtype`, in `dtype`'s compute type.
  Kernel& Value(std::string_view name, Dtype dtype, Number value);
  Kernel& Define(std::string_view name, const absl::AlphaNum& text);
  // Adds functions or shared memory.
  Kernel& Declare(std::string_view text);

  // Returns code that gives each walk's `name_at` for element `i` of `shape`.
  std::string Locate(Dimensions shape, std::span<const Walk> walks);

  // Runs `body` in each thread of `groups` workgroups.
  void Launch(int64_t groups, std::string_view body, int threads = kThreads);
  // Runs `body` for each `i` below `count`.
  void ForEach(int64_t count, std::string_view body);

 private:
  Kernel& BindAs(std::string_view name, std::string_view storage,
                 const Tensor& tensor);
  // `read` is what turns the argument's 64 bits into a `type`.
  Kernel& Word(std::string_view name, std::string_view type,
               std::string_view read, uint64_t bits);

  Step& step_;
  internal::v1::LoweredLaunch launch_;
  std::string declarations_;
  std::string locals_;
  // Whether `idx` needs 64 bits.
  bool wide_ = false;
};

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_KERNEL_H_
