#ifndef FARSHORE_CLI_JOBFILE_FORMATS_NUMBER_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_NUMBER_H_

// Single elements of an array, as people write them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

using Number = std::variant<int64_t, uint64_t, double>;

// Takes decimal and hex numbers, "inf", "nan", "true" and "false".
std::optional<Number> ParseNumber(std::string_view text);

// Appends an element to `data`. A float may be rounded, but no number may
// overflow or lose its fraction.
absl::Status AppendElement(Number number, const Dtype& dtype,
                           std::string& data);

// Text that reads back as the same element. `dtype` is not complex.
std::string FormatElement(const char* element, const Dtype& dtype);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_NUMBER_H_
