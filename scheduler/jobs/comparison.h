#ifndef FARSHORE_SCHEDULER_JOBS_COMPARISON_H_
#define FARSHORE_SCHEDULER_JOBS_COMPARISON_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "farshore/v1/task.pb.h"

namespace farshore {

// The bytes of one element, or 0 for an unknown dtype.
size_t SizeOf(v1::Dtype dtype);

// Compares a buffer with its reference, a run of elements at a time.
class Comparer {
 public:
  // `step` must have passed CheckTask, and must outlive the comparer.
  explicit Comparer(const v1::CompareStep& step) : step_(step) {}

  // Compares the next elements. Both arguments must have the same length, a
  // multiple of the element size.
  void Add(std::string_view actual, std::string_view reference);

  const v1::Comparison& outcome() const { return outcome_; }
  // An error message. Call it only if an element was wrong.
  std::string ErrorMessage() const;

 private:
  const v1::CompareStep& step_;
  uint64_t elements_ = 0;
  v1::Comparison outcome_;
  std::string first_wrong_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_COMPARISON_H_
