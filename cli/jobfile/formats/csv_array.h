#ifndef FARSHORE_CLI_JOBFILE_FORMATS_CSV_ARRAY_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_CSV_ARRAY_H_

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"
#include "cli/jobfile/formats/csv.h"

namespace farshore::cli {

struct CsvOptions {
  CsvDialect dialect;
  // Whether the first row has names. Unset: if none of its cells is a number.
  std::optional<bool> header;
  // The names of the columns to read, in order. Empty: all.
  std::vector<std::string> columns;
  // Refuses a whole number that float64 would round.
  bool exact = false;

  friend auto operator<=>(const CsvOptions&, const CsvOptions&) = default;
};

// Gives rows × columns, or just rows if there is one column.
absl::StatusOr<Array> DecodeCsv(std::string_view text, const Dtype& dtype,
                                const CsvOptions& options = {});

absl::Status CheckFitsCsv(const Layout& layout);
// Has no header. An array of one dimension is a column.
absl::StatusOr<std::string> EncodeCsv(const Array& array, char delimiter);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_CSV_ARRAY_H_
