#include "cli/jobfile/sweep.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cli/jobfile/values/mistakes.h"
#include "protocol/limits.h"

namespace farshore::cli {

absl::StatusOr<Sweep> Sweep::Read(const std::optional<YamlValue>& for_each,
                                  JobInputs& inputs, size_t most) {
  Sweep sweep;
  if (!for_each) return sweep;
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> entries,
                        for_each->Entries());
  absl::Status status;
  for (const YamlValue& entry : entries) {
    Accumulate(status, sweep.Add(entry, inputs, most));
  }
  ABSL_RETURN_IF_ERROR(status);
  return sweep;
}

absl::Status Sweep::Add(const YamlValue& entry, JobInputs& inputs,
                        size_t most) {
  if (entry.key().empty() || !std::ranges::all_of(entry.key(), [](char c) {
        return absl::ascii_isalnum(c) || c == '_';
      })) {
    return entry.Error("a variable's name has letters, digits and _, unlike ",
                       Quoted(entry.key()));
  }
  ABSL_ASSIGN_OR_RETURN(SweepValues values, ReadSweepValues(entry, inputs));
  if (values.size == 0) {
    return entry.Error(Quoted(entry.key()), " has no values");
  }
  if (values.size > most / size_) {
    return entry.Error("with ", Quoted(entry.key()), ", the job has more than ",
                       kMaxTasks, " tasks");
  }
  size_ *= values.size;
  variables_.push_back({entry.key(), std::move(values)});
  return absl::OkStatus();
}

Sweep::Combination Sweep::Assign(size_t combination,
                                 Variables& variables) const {
  variables.clear();
  std::vector<std::string> shown;
  absl::Status error;
  for (size_t stride = size_; const auto& [name, values] : variables_) {
    stride /= values.size;
    SweepValue value = values.at(combination / stride % values.size);
    for (auto& [suffix, text] : value.parts) {
      variables[name + suffix] = std::move(text);
    }
    shown.push_back(absl::StrCat(name, "=", value.shown));
    error.Update(value.error);
  }
  return {absl::StrJoin(shown, " "), error};
}

}  // namespace farshore::cli
