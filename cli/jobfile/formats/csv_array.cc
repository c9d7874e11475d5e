#include "cli/jobfile/formats/csv_array.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/jobfile/formats/number.h"
#include "common/status.h"
#include "common/text.h"
#include "re2/re2.h"

namespace farshore::cli {

namespace {

// A mistyped or missing number must not pass for a name, or its row would be
// dropped.
bool CouldBeColumnName(const std::string& cell) {
  // With the errors of spreadsheets, such as #DIV/0! and ####.
  static constexpr LazyRE2 kMissing = {
      R"((?i)#?n/?a|#n/?[bdv]|<na>|null|none|#\S+[!?]|##+|err:\d+)"};
  return cell.empty() ||
         (!ParseNumber(cell) && cell.find_first_of("0123456789+-.$") != 0 &&
          !cell.starts_with("\u2212") && !RE2::FullMatch(cell, *kMissing));
}

// The indices of the columns to read.
absl::StatusOr<std::vector<size_t>> ChooseColumns(const CsvRow& first,
                                                  bool is_header,
                                                  const CsvOptions& options) {
  std::vector<std::string> names = first.cells;
  if (std::ranges::count(options.columns, names[0]) == 0) {
    names[0] = WithoutCommentMark(names[0]);
  }
  std::vector<size_t> chosen;
  for (const std::string& name : options.columns) {
    if (std::ranges::count(names, name) != 1) {
      return FormatError("line ", first.line, " needs one column named ",
                         Quoted(name), ", and has ",
                         Quoted(absl::StrJoin(names, ", ")));
    }
    chosen.push_back(std::ranges::find(names, name) - names.begin());
  }
  if (!chosen.empty()) return chosen;
  if (is_header && names[0].empty()) {
    return FormatError(
        R"(the first column has no name, like an index; give the "columns" to read)");
  }
  chosen.resize(names.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  return chosen;
}

bool IsRoundedWholeNumber(const std::string& cell, Number number) {
  static constexpr LazyRE2 kWhole = {R"([-+]?0*(\d+))"};
  const double real = std::abs(
      std::visit([](auto n) { return static_cast<double>(n); }, number));
  std::string_view digits;
  return real >= 0x1p53 && RE2::FullMatch(cell, *kWhole, &digits) &&
         digits != absl::StrFormat("%.0f", real);
}

absl::Status AppendCell(const std::string& cell, bool exact, Array& array) {
  if (const std::optional<Number> number = ParseNumber(cell)) {
    if (exact && IsRoundedWholeNumber(cell, *number)) {
      return FormatError(
          "float64 would round ", Quoted(cell),
          "; give a dtype: int64 or uint64, or float64 to round");
    }
    return AppendElement(*number, array.layout.dtype, array.data);
  }
  return cell.empty() ? FormatError("the cell is empty; write a number, or nan")
                      : FormatError(Quoted(cell), " is not a number");
}

}  // namespace

absl::StatusOr<Array> DecodeCsv(std::string_view text, const Dtype& dtype,
                                const CsvOptions& options) {
  Array array{{dtype, {0}}};
  std::vector<size_t> columns;
  const auto read = [&](const CsvRow& row) -> absl::Status {
    if (columns.empty()) {
      const bool is_header = !options.columns.empty() ||
                             options.header.value_or(std::ranges::all_of(
                                 row.cells, CouldBeColumnName));
      ABSL_ASSIGN_OR_RETURN(columns, ChooseColumns(row, is_header, options));
      if (is_header) return absl::OkStatus();
    } else if (row.blank_line != 0 && row.cells.size() == 1) {
      return FormatError(
          "line ", row.blank_line,
          " is blank, as a spreadsheet saves an empty cell of "
          "its only column; write nan there, or delete the line");
    }
    if (row.empty_row != 0) {
      return FormatError("line ", row.empty_row,
                         " has only empty cells, as pandas writes a row of "
                         "NaN; write nan in them, or delete the line");
    }
    for (const size_t column : columns) {
      const absl::Status status =
          AppendCell(row.cells[column], options.exact, array);
      if (status.ok()) continue;
      return InContext(absl::StrCat("line ", row.line, ", column ", column + 1),
                       status);
    }
    ++array.layout.shape[0];
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(ReadCsv(text, options.dialect, read));
  if (array.data.empty()) return FormatError("the file has no numbers");
  if (columns.size() > 1) array.layout.shape.push_back(columns.size());
  return array;
}

absl::Status CheckFitsCsv(const Layout& layout) {
  if (layout.shape.size() <= 2 && layout.dtype.kind != 'c') {
    return absl::OkStatus();
  }
  return FormatError(
      "a CSV takes real numbers in up to two dimensions, and the buffer is ",
      layout.ToString());
}

absl::StatusOr<std::string> EncodeCsv(const Array& array, char delimiter) {
  ABSL_RETURN_IF_ERROR(CheckFitsCsv(array.layout));
  const auto& [dtype, shape] = array.layout;
  const uint64_t columns = shape.size() == 2 ? shape[1] : 1;
  std::string text;
  for (size_t i = 0; i < array.data.size() / dtype.size; ++i) {
    text += FormatElement(&array.data[i * dtype.size], dtype);
    text += (i + 1) % columns == 0 ? '\n' : delimiter;
  }
  return text;
}

}  // namespace farshore::cli
