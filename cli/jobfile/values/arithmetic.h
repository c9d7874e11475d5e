#ifndef FARSHORE_CLI_JOBFILE_VALUES_ARITHMETIC_H_
#define FARSHORE_CLI_JOBFILE_VALUES_ARITHMETIC_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace farshore::cli {

// In lowest terms, with a denominator above 0.
struct Fraction {
  int64_t numerator = 0;
  int64_t denominator = 1;
};

// Gives the text that a name stands for.
using NameLookup =
    absl::FunctionRef<absl::StatusOr<std::string>(std::string_view)>;

// Evaluates whole numbers and names, joined by + - * / // and %, with
// parentheses, ceil, floor, min and max. "/" is exact, so that no element is
// lost to rounding; "//" and "%" round down, as in Python. "${" and "}" count
// as parentheses.
absl::StatusOr<Fraction> Evaluate(std::string_view text, NameLookup lookup);

// Like Evaluate, but the result has to be whole.
absl::StatusOr<int64_t> EvaluateWhole(std::string_view text, NameLookup lookup);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_VALUES_ARITHMETIC_H_
