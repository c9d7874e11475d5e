#ifndef FARSHORE_CLI_JOBFILE_FORMATS_CSV_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_CSV_H_

#include <compare>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace farshore::cli {

// What is 0 is inferred from the file.
struct CsvDialect {
  char delimiter = 0;
  // '.' or ','.
  char decimal = 0;

  friend auto operator<=>(const CsvDialect&, const CsvDialect&) = default;
};

struct CsvRow {
  // From 1.
  size_t line = 0;
  std::vector<std::string> cells;
  // The line of a row of empty cells, such as `,` or `""`, that was dropped
  // just before this row. 0 if there was none.
  size_t empty_row = 0;
  // Likewise for a line with nothing on it but spaces.
  size_t blank_line = 0;
};

// Visits the rows of a file in RFC 4180's form, with any line ending, and with
// commas, semicolons or tabs. All rows have as many cells as the first. Blank
// rows, empty columns on the right and spaces around a cell are dropped, and a
// decimal comma becomes a point. What could be read in two ways is an error.
absl::Status ReadCsv(std::string_view text, CsvDialect dialect,
                     absl::FunctionRef<absl::Status(const CsvRow&)> visit);

// Refuses a header with a name that comes twice or is missing. Only the first
// column, where pandas writes its index, needs none.
absl::Status CheckCsvHeader(const CsvRow& header);

// The first column's name without the "# " that np.savetxt puts before it.
std::string WithoutCommentMark(std::string_view name);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_CSV_H_
