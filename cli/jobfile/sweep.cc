#include "cli/jobfile/sweep.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "protocol/limits.h"

namespace farshore::cli {

absl::StatusOr<Sweep> Sweep::Read(const std::optional<YamlValue>& for_each,
                                  const JobFiles& files,
                                  const std::filesystem::path& folder,
                                  size_t most) {
  Sweep sweep;
  if (!for_each) return sweep;
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> entries,
                        for_each->Entries());
  for (const YamlValue& entry : entries) {
    if (entry.key().empty() || !std::ranges::all_of(entry.key(), [](char c) {
          return absl::ascii_isalnum(c) || c == '_';
        })) {
      return entry.Error("a variable's name has letters, digits and _, unlike ",
                         Quoted(entry.key()));
    }
    Variable& variable = sweep.variables_.emplace_back(entry.key());
    if (!entry.IsMap()) {
      ABSL_RETURN_IF_ERROR(ReadList(entry, variable));
    } else {
      ABSL_RETURN_IF_ERROR(entry.CheckKeys({"range", "glob"}));
      const std::optional<YamlValue> range = entry.Find("range");
      const std::optional<YamlValue> glob = entry.Find("glob");
      if (range.has_value() == glob.has_value()) {
        return entry.Error(Quoted(entry.key()), " needs a range or a glob");
      }
      ABSL_RETURN_IF_ERROR(range ? ReadRange(*range, variable)
                                 : ReadGlob(*glob, files, folder, variable));
    }
    if (variable.size == 0) {
      return entry.Error(Quoted(entry.key()), " has no values");
    }
    if (variable.size > most / sweep.size_) {
      return entry.Error("with ", Quoted(entry.key()),
                         ", the job has more than ", kMaxTasks, " tasks");
    }
    sweep.size_ *= variable.size;
  }
  return sweep;
}

absl::Status Sweep::ReadList(const YamlValue& list, Variable& variable) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> items, list.Items());
  for (const YamlValue& item : items) {
    Value& value = variable.values.emplace_back();
    if (!item.IsMap()) {
      ABSL_ASSIGN_OR_RETURN(value.shown, item.As<std::string>());
      value.parts.emplace_back("", value.shown);
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> members, item.Entries());
    for (const YamlValue& member : members) {
      ABSL_ASSIGN_OR_RETURN(const std::string text, member.As<std::string>());
      value.parts.emplace_back("." + member.key(), text);
      absl::StrAppend(&value.shown, value.shown.empty() ? "" : ",",
                      member.key(), ":", text);
    }
  }
  variable.size = items.size();
  return absl::OkStatus();
}

absl::Status Sweep::ReadRange(const YamlValue& range, Variable& variable) {
  ABSL_ASSIGN_OR_RETURN(std::vector<int64_t> numbers, range.AsList<int64_t>());
  if (numbers.size() == 1) numbers.insert(numbers.begin(), 0);
  if (numbers.size() == 2) numbers.push_back(1);
  if (numbers.size() != 3 || numbers[2] == 0) {
    return range.Error(
        "a range is END, [START, END] or [START, END, STEP], with a STEP that "
        "is not 0");
  }
  variable.start = numbers[0];
  variable.step = numbers[2];
  const absl::int128 step = variable.step;
  const absl::int128 count =
      (absl::int128(numbers[1]) - variable.start + step + (step > 0 ? -1 : 1)) /
      step;
  variable.size = static_cast<size_t>(std::max<absl::int128>(count, 0));
  return absl::OkStatus();
}

absl::Status Sweep::ReadGlob(const YamlValue& glob, const JobFiles& files,
                             const std::filesystem::path& folder,
                             Variable& variable) {
  ABSL_ASSIGN_OR_RETURN(const std::string pattern, glob.As<std::string>());
  if (absl::StrContains(pattern, "**")) {
    return glob.Error(R"(a glob has no "**"; write "*/" for each folder)");
  }
  for (const std::string& name : files.glob(folder, pattern)) {
    const std::filesystem::path path = name;
    variable.values.push_back(
        {name,
         {{"", name}, {".name", path.filename()}, {".stem", path.stem()}}});
  }
  variable.size = variable.values.size();
  return variable.size > 0 ? absl::OkStatus()
                           : glob.Error("no file matches ", Quoted(pattern));
}

std::string Sweep::Assign(size_t combination,
                          YamlValue::Variables& variables) const {
  variables.clear();
  std::vector<std::string> shown;
  for (size_t stride = size_; const Variable& variable : variables_) {
    stride /= variable.size;
    const size_t index = combination / stride % variable.size;
    if (variable.values.empty()) {
      const std::string& number = variables[variable.name] =
          absl::StrCat(static_cast<int64_t>(
              variable.start + (absl::int128(variable.step) * index)));
      shown.push_back(absl::StrCat(variable.name, "=", number));
      continue;
    }
    const Value& value = variable.values[index];
    for (const auto& [suffix, text] : value.parts) {
      variables[variable.name + suffix] = text;
    }
    shown.push_back(absl::StrCat(variable.name, "=", value.shown));
  }
  return absl::StrJoin(shown, " ");
}

}  // namespace farshore::cli
