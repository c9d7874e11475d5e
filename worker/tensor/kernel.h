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

// Writes one launch, and the source of its kernel, in the dialect that
// dialect.h describes. Only what Define and Declare are given is part of the
// source; sizes and values are arguments, so they cost no compilation.
//
// Lavapipe ends a thread's loops after 65,535 rounds in all, with no error. So
// no kernel loops for as long as its input is, and long work takes passes.
class Kernel {
 public:
  explicit Kernel(Step& step) : step_(step) {}

  const v1::Device& device() const { return step_.device(); }

  // Gives the code `name(i)` and `set_name(i, value)`.
  Kernel& Bind(std::string_view name, const Tensor& tensor);
  // The same, for code that only moves elements: it keeps every bit, and serves
  // all dtypes of one size. `ZERO` is then an element of zeros.
  Kernel& BindBits(std::string_view name, const Tensor& tensor);
  // Gives it an address.
  Kernel& Address(std::string_view name, uint64_t key, uint64_t offset = 0);
  // Gives it an `idx`.
  Kernel& Index(std::string_view name, int64_t value);
  // Makes `idx` wide enough for a number that the code works out.
  Kernel& Reaches(int64_t value);
  // Gives it a value of the type that `dtype` is computed in, rounded to
  // `dtype`.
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
