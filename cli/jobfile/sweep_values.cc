#include "cli/jobfile/sweep_values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/numeric/int128.h"
#include "absl/strings/str_format.h"
#include "cli/jobfile/formats/number.h"
#include "cli/jobfile/inputs/input_keys.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

SweepValue PlainValue(const std::string& text) { return {text, {{"", text}}}; }

void AddMember(const std::string& name, const std::string& text,
               SweepValue& value) {
  value.parts.emplace_back("." + name, text);
  absl::StrAppend(&value.shown, value.shown.empty() ? "" : ",", name, ":",
                  text);
}

absl::StatusOr<SweepValues> ReadListValues(const YamlValue& list) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> items, list.Items());
  std::vector<SweepValue> values(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i].IsMap()) {
      ABSL_ASSIGN_OR_RETURN(const std::string text, items[i].As<std::string>());
      values[i] = PlainValue(text);
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const auto members, items[i].Entries());
    for (const YamlValue& member : members) {
      ABSL_ASSIGN_OR_RETURN(const std::string text, member.As<std::string>());
      AddMember(member.key(), text, values[i]);
    }
  }
  return SweepValues{items.size(), [values = std::move(values)](size_t i) {
                       return values[i];
                     }};
}

// `digits` × 10^-`decimals`. Ranges count in decimal, so that 0.1 + 0.2 is 0.3.
struct Decimal {
  absl::int128 digits;
  int decimals = 0;

  // Keeps one decimal if there are any, so that 1.0 stays a float.
  std::string ToString() const {
    std::string text =
        absl::StrFormat("%0*d", decimals + 1, digits < 0 ? -digits : digits);
    if (decimals > 0) {
      const size_t point = text.size() - decimals;
      text.insert(point, ".");
      text.resize(std::max(text.find_last_not_of('0'), point + 1) + 1);
    }
    return digits < 0 ? "-" + text : text;
  }
};

// Any int64 with this many more digits still fits a Decimal.
constexpr int kMostDecimals = 18;

absl::StatusOr<Decimal> ReadDecimal(const YamlValue& value) {
  if (const auto whole = value.As<int64_t>(); whole.ok())
    return Decimal{*whole};
  ABSL_ASSIGN_OR_RETURN(const double real, value.As<double>());
  std::array<char, 2 * kMostDecimals + 3> buffer{};
  const auto [end, error] =
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), real,
                    std::chars_format::fixed);
  std::string text(buffer.data(), end);
  if (text.find('.') == std::string::npos) text += ".0";
  Decimal decimal{.decimals =
                      static_cast<int>(text.size() - text.find('.') - 1)};
  std::erase(text, '.');
  if (error != std::errc() || !(std::abs(real) < 1e18) ||
      decimal.decimals > kMostDecimals ||
      !absl::SimpleAtoi(text, &decimal.digits)) {
    return value.Error("a range's numbers have at most ", kMostDecimals,
                       " digits on each side of the point");
  }
  return decimal;
}

absl::StatusOr<SweepValues> ReadRangeValues(const YamlValue& range) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> items, range.Items());
  std::vector<Decimal> numbers;
  int decimals = 0;
  for (const YamlValue& item : items) {
    ABSL_ASSIGN_OR_RETURN(numbers.emplace_back(), ReadDecimal(item));
    decimals = std::max(decimals, numbers.back().decimals);
  }
  if (numbers.size() == 1) numbers.insert(numbers.begin(), {0});
  if (numbers.size() == 2) numbers.push_back({1});
  if (numbers.size() != 3 || numbers[2].digits == 0) {
    return range.Error(
        "a range is END, [START, END] or [START, END, STEP], with a STEP that "
        "is not 0");
  }
  for (Decimal& number : numbers) {
    for (; number.decimals < decimals; ++number.decimals) number.digits *= 10;
  }
  const absl::int128 start = numbers[0].digits;
  const absl::int128 step = numbers[2].digits;
  const absl::int128 count =
      (numbers[1].digits - start + step + (step > 0 ? -1 : 1)) / step;
  return SweepValues{
      static_cast<size_t>(std::clamp<absl::int128>(count, 0, SIZE_MAX)),
      [=](size_t i) {
        return PlainValue(Decimal{start + (step * i), decimals}.ToString());
      }};
}

SweepValue FileValue(const GlobMatch& match) {
  const std::filesystem::path relative = match.path.substr(match.base);
  return {
      match.path,
      {{"", match.path},
       {".relative", relative},
       {".folder", relative.has_parent_path() ? relative.parent_path() : "."},
       {".name", relative.filename()},
       {".stem", relative.stem()},
       {".suffix", relative.extension()}},
      match.error};
}

absl::StatusOr<SweepValues> ReadGlobValues(const YamlValue& variable,
                                           const JobInputs& inputs) {
  ABSL_RETURN_IF_ERROR(variable.CheckKeys({"glob", "ignore_case"}));
  Glob glob;
  ABSL_RETURN_IF_ERROR(variable.Get("ignore_case", glob.ignore_case));
  ABSL_ASSIGN_OR_RETURN(const auto patterns, variable.ItemsOf("glob"));
  std::vector<GlobMatch> files;
  absl::flat_hash_set<std::string> seen;
  std::string tried;
  for (const YamlValue& pattern : patterns) {
    ABSL_ASSIGN_OR_RETURN(glob.pattern, pattern.AsFileName());
    ABSL_ASSIGN_OR_RETURN(auto matches, pattern.At(inputs.Find(glob)));
    for (GlobMatch& match : matches) {
      if (seen.insert(std::filesystem::path(match.path).lexically_normal())
              .second) {
        files.push_back(std::move(match));
      }
    }
    absl::StrAppend(&tried, tried.empty() ? "" : " or ", Quoted(glob.pattern));
  }
  if (files.empty() && !patterns.empty()) {
    return patterns[0].Error("no file matches ", tried);
  }
  const size_t size = files.size();
  return SweepValues{size, [files = std::move(files)](size_t i) {
                       return FileValue(files[i]);
                     }};
}

using CsvCells = std::vector<std::string>;

// The first row has the names.
absl::Status AddSweepRow(const CsvRow& row, std::vector<CsvCells>& rows) {
  if (rows.empty()) {
    ABSL_RETURN_IF_ERROR(CheckCsvHeader(row));
    if (std::ranges::all_of(row.cells, [](const std::string& cell) {
          return ParseNumber(cell).has_value();
        })) {
      return FormatError("line ", row.line,
                         " has numbers in place of the columns' names");
    }
  } else if (row.cells == rows[0]) {
    return FormatError("line ", row.line, " repeats the columns' names");
  } else if (rows.size() > kMaxTasks) {
    return FormatError("it has more than ", kMaxTasks, " rows");
  }
  rows.push_back(row.cells);
  return absl::OkStatus();
}

SweepValue RowValue(const CsvCells& names, const CsvCells& cells) {
  SweepValue value;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) AddMember(names[i], cells[i], value);
  }
  const std::string bare = WithoutCommentMark(names[0]);
  if (std::ranges::count(names, bare) == 0) {
    value.parts.emplace_back("." + bare, cells[0]);
  }
  return value;
}

absl::StatusOr<SweepValues> ReadRowValues(const YamlValue& variable,
                                          JobInputs& inputs) {
  ABSL_RETURN_IF_ERROR(variable.CheckKeys({"csv", "delimiter", "decimal"}));
  const YamlValue file = *variable.Find("csv");
  ABSL_ASSIGN_OR_RETURN(const std::string name, file.AsFileName());
  ABSL_ASSIGN_OR_RETURN(const CsvDialect dialect, ReadCsvDialect(variable));
  ABSL_ASSIGN_OR_RETURN(const std::string text, file.At(inputs.ReadText(name)));
  std::vector<CsvCells> rows;
  const absl::Status status = ReadCsv(
      text, dialect, [&](const CsvRow& row) { return AddSweepRow(row, rows); });
  if (!status.ok()) return file.Error(name, ": ", status.message());
  const size_t size = rows.size() - 1;
  return SweepValues{size, [rows = std::move(rows)](size_t i) {
                       return RowValue(rows[0], rows[i + 1]);
                     }};
}

}  // namespace

absl::StatusOr<SweepValues> ReadSweepValues(const YamlValue& variable,
                                            JobInputs& inputs) {
  if (!variable.IsMap()) return ReadListValues(variable);
  if (variable.Find("glob")) return ReadGlobValues(variable, inputs);
  if (variable.Find("csv")) return ReadRowValues(variable, inputs);
  ABSL_RETURN_IF_ERROR(variable.CheckKeys({"range", "glob", "csv"}));
  if (const auto range = variable.Find("range")) return ReadRangeValues(*range);
  return variable.Error(Quoted(variable.key()),
                        " needs a range, a glob or a csv");
}

}  // namespace farshore::cli
