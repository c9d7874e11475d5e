#include "cli/jobfile/formats/csv.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cli/jobfile/formats/array.h"
#include "common/text.h"
#include "re2/re2.h"

namespace farshore::cli {

namespace {

constexpr LazyRE2 kDecimalComma = {R"([-+]?\d+,\d+([eE][-+]?\d+)?)"};
constexpr LazyRE2 kCommaGroups = {R"([-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?)"};
constexpr LazyRE2 kPointGroups = {R"([-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?)"};
constexpr LazyRE2 kDecimalPoint = {R"([-+]?\d*\.\d+([eE][-+]?\d+)?)"};

std::string_view TrimCell(std::string_view cell) {
  for (size_t size = 0; size != cell.size();) {
    size = cell.size();
    for (const std::string_view space : {" ", "\t", "\u00A0"}) {
      cell = absl::StripSuffix(absl::StripPrefix(cell, space), space);
    }
  }
  return cell;
}

// Splits text into rows, and knows nothing of their meaning.
class CsvSplitter {
 public:
  CsvSplitter(std::string_view text, char delimiter)
      : rest_(text), ends_{delimiter, '\r', '\n'} {}

  // Skips blank rows. False at the end.
  absl::StatusOr<bool> Next(CsvRow& row) {
    row.empty_row = row.blank_line = 0;
    while (!rest_.empty()) {
      const std::string_view start = rest_;
      row.line = line_;
      row.cells.clear();
      do {
        ABSL_RETURN_IF_ERROR(ReadCell(row.cells.emplace_back()));
      } while (absl::ConsumePrefix(&rest_, {ends_.data(), 1}));
      // Python's csv module writes the first on Windows, to a text-mode file.
      for (const std::string_view ending : {"\r\r\n", "\r\n", "\r", "\n"}) {
        if (absl::ConsumePrefix(&rest_, ending)) break;
      }
      ++line_;
      if (!std::ranges::all_of(row.cells, &std::string::empty)) return true;
      const bool quoted =
          absl::StrContains(start.substr(0, start.size() - rest_.size()), '"');
      (row.cells.size() > 1 || quoted ? row.empty_row : row.blank_line) =
          row.line;
    }
    return false;
  }

 private:
  // Reads up to the next delimiter or line ending.
  std::string_view ReadPlain() {
    const std::string_view plain = rest_.substr(0, rest_.find_first_of(ends_));
    rest_.remove_prefix(plain.size());
    return TrimCell(plain);
  }

  absl::Status ReadCell(std::string& cell) {
    const size_t quote = rest_.find_first_not_of(' ');
    if (quote == std::string_view::npos || rest_[quote] != '"') {
      cell = ReadPlain();
      return absl::OkStatus();
    }
    rest_.remove_prefix(quote + 1);
    for (;; cell += '"') {
      const size_t end = rest_.find('"');
      if (end == std::string_view::npos) {
        return FormatError("line ", line_, " opens a quote that never closes");
      }
      cell += rest_.substr(0, end);
      rest_.remove_prefix(end + 1);
      if (!absl::ConsumePrefix(&rest_, "\"")) break;
    }
    line_ += std::ranges::count(cell, '\n');
    cell = std::string(TrimCell(cell));
    if (ReadPlain().empty()) return absl::OkStatus();
    return FormatError("line ", line_, " has text after a closing quote");
  }

  std::string_view rest_;
  // The delimiter comes first.
  std::string ends_;
  size_t line_ = 1;
};

absl::Status CheckIsUtf8(std::string_view text) {
  if (text.starts_with("PK\3\4")) {
    return FormatError("this is a workbook or an archive; save it as CSV");
  }
  if (absl::StrContains(text, '\0')) {
    return FormatError(
        "the file is UTF-16, or is not text; save it as CSV in UTF-8");
  }
  const std::string clean = CleanText(text, text.size());
  const auto bad = std::ranges::mismatch(text, clean).in1;
  if (bad == text.end()) return absl::OkStatus();
  return FormatError("line ", 1 + std::count(text.begin(), bad, '\n'),
                     " is not UTF-8; save the file as CSV in UTF-8");
}

// By the first row with text. A comma is the last choice, since it may be a
// decimal comma.
char InferDelimiter(std::string_view text, char decimal) {
  const size_t first = text.find_first_not_of(" \t\r\n,;");
  if (first == std::string_view::npos) return ',';
  text.remove_prefix(text.find_last_of("\r\n", first) + 1);
  std::string unquoted;
  for (bool quoted = false; const char c : text) {
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '\r' || c == '\n') break;
    unquoted += c;
  }
  if (absl::StrContains(unquoted, ';')) return ';';
  if (absl::StrContains(TrimCell(unquoted), '\t') &&
      !absl::StrContains(unquoted, ",\t")) {
    return '\t';
  }
  const bool one_column = !absl::StrContains(unquoted, ',') ||
                          RE2::FullMatch(unquoted, *kDecimalComma);
  return decimal == ',' && one_column ? ';' : ',';
}

// Semicolons come from places where 1.500 is 1500. So among them, a cell such
// as 0.5 has to prove that a point is decimal.
absl::Status CheckPointsAreDecimal(CsvSplitter rows) {
  absl::Status doubt;
  for (CsvRow row;;) {
    ABSL_ASSIGN_OR_RETURN(const bool more, rows.Next(row));
    if (!more) return doubt;
    for (const std::string& cell : row.cells) {
      if (!RE2::FullMatch(cell, *kDecimalPoint)) continue;
      if (!RE2::FullMatch(cell, *kPointGroups)) return absl::OkStatus();
      if (!doubt.ok()) continue;
      doubt = FormatError(
          "line ", row.line, " has ", Quoted(cell),
          ", with a decimal point or a thousands separator; remove thousands "
          R"(separators, or give decimal: ".")");
    }
  }
}

// A comma is decimal only if a cell such as 0,5 proves it, in a file that has
// another delimiter. 1,500 alone could be either.
absl::StatusOr<char> InferDecimal(CsvSplitter rows, char delimiter) {
  absl::Status doubt;
  for (CsvRow row;;) {
    ABSL_ASSIGN_OR_RETURN(const bool more, rows.Next(row));
    if (!more) break;
    for (const std::string& cell : row.cells) {
      if (!absl::StrContains(cell, ',')) continue;
      const bool decimal = RE2::FullMatch(cell, *kDecimalComma);
      const bool grouped = RE2::FullMatch(cell, *kCommaGroups);
      if (decimal && !grouped && delimiter != ',') return ',';
      if (!doubt.ok() ||
          !(decimal || grouped || RE2::FullMatch(cell, *kPointGroups))) {
        continue;
      }
      doubt = FormatError(
          "line ", row.line, " has ", Quoted(cell),
          ", with a decimal comma or a thousands separator; remove thousands "
          R"(separators, give decimal: "," for such numbers, or decimal: "." )"
          "if it is text");
    }
  }
  ABSL_RETURN_IF_ERROR(doubt);
  return '.';
}

absl::Status UseDecimalPoints(CsvRow& row) {
  for (std::string& cell : row.cells) {
    if (RE2::FullMatch(cell, *kDecimalComma)) {
      std::ranges::replace(cell, ',', '.');
    } else if (RE2::FullMatch(cell, *kPointGroups)) {
      return FormatError("line ", row.line, " has ", Quoted(cell),
                         " among decimal commas; remove thousands separators");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadCsv(std::string_view text, CsvDialect dialect,
                     absl::FunctionRef<absl::Status(const CsvRow&)> visit) {
  ABSL_RETURN_IF_ERROR(CheckIsUtf8(text));
  text = WithoutByteOrderMark(text);
  // Excel's way to name the delimiter.
  if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5) {
    if (dialect.delimiter == 0) dialect.delimiter = text[4];
    text.remove_prefix(5);
  }
  if (dialect.delimiter == 0) {
    dialect.delimiter = InferDelimiter(text, dialect.decimal);
  }
  CsvSplitter rows(text, dialect.delimiter);
  if (dialect.decimal == 0) {
    ABSL_ASSIGN_OR_RETURN(dialect.decimal,
                          InferDecimal(rows, dialect.delimiter));
    if (dialect.decimal == '.' && dialect.delimiter == ';') {
      ABSL_RETURN_IF_ERROR(CheckPointsAreDecimal(rows));
    }
  }
  size_t width = 0;
  size_t first_line = 0;
  for (CsvRow row;;) {
    ABSL_ASSIGN_OR_RETURN(const bool more, rows.Next(row));
    if (!more) break;
    while (row.cells.size() > width && row.cells.back().empty()) {
      row.cells.pop_back();
    }
    if (width == 0)
      std::tie(width, first_line) = std::pair(row.cells.size(), row.line);
    if (row.cells.size() != width) {
      return FormatError(
          "line ", row.line, " has ", row.cells.size(),
          row.cells.size() == 1 ? " cell" : " cells", ", and line ", first_line,
          " has ", width,
          "; look for a title or a note, a decimal comma, or a delimiter in "
          "text without quotes");
    }
    if (dialect.decimal == ',') ABSL_RETURN_IF_ERROR(UseDecimalPoints(row));
    ABSL_RETURN_IF_ERROR(visit(row));
  }
  return width > 0 ? absl::OkStatus() : FormatError("the file has no rows");
}

absl::Status CheckCsvHeader(const CsvRow& header) {
  absl::flat_hash_set<std::string_view> names;
  for (const std::string& name : header.cells) {
    if (name.empty() && !names.empty()) {
      return FormatError("column ", names.size() + 1, " has no name in line ",
                         header.line);
    }
    if (!names.insert(name).second) {
      return FormatError("line ", header.line, " names two columns ",
                         Quoted(name));
    }
  }
  return absl::OkStatus();
}

std::string WithoutCommentMark(std::string_view name) {
  return std::string(absl::StripPrefix(name, "# "));
}

}  // namespace farshore::cli
