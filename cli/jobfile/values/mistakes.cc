#include "cli/jobfile/values/mistakes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "protocol/limits.h"
#include "re2/re2.h"

namespace farshore::cli {

namespace {

// From the FILE:LINE that a mistake starts with.
int LineOfMistake(const std::string& text) {
  static constexpr LazyRE2 kPlace = {R"(:(\d+): )"};
  int line = 0;
  RE2::PartialMatch(text, *kPlace, &line);
  return line;
}

}  // namespace

void Accumulate(absl::Status& all, const absl::Status& more) {
  // The limit keeps a file of nothing but mistakes from taking quadratic time.
  if (more.ok() || (IsKnockOn(more) && !all.ok()) ||
      all.message().size() > kMaxErrorBytes) {
    return;
  }
  all = all.ok() || IsKnockOn(all) ? more
                                   : absl::InvalidArgumentError(absl::StrCat(
                                         all.message(), "\n", more.message()));
}

void Mistakes::Add(const absl::Status& status, std::string_view task) {
  if (status.ok() || IsKnockOn(status)) return;
  for (const std::string_view line : absl::StrSplit(status.message(), '\n')) {
    // One mistake shows another shape for each size of picture in a folder.
    static constexpr LazyRE2 kShape = {R"( \[[\d, ]+\])"};
    std::string key(line);
    RE2::GlobalReplace(&key, *kShape, "");
    const auto [place, is_new] = by_text_.try_emplace(key, found_.size());
    if (is_new) found_.push_back({std::string(line), std::string(task)});
    ++found_[place->second].tasks;
  }
}

std::vector<std::string> Mistakes::Lines() const {
  std::vector<std::pair<int, const Found*>> ordered;
  ordered.reserve(found_.size());
  for (const Found& found : found_) {
    ordered.emplace_back(LineOfMistake(found.text), &found);
  }
  std::ranges::sort(ordered);
  std::vector<std::string> lines;
  for (const auto& [line, found] : ordered) {
    lines.push_back(found->text);
    if (found->first_task.empty()) continue;
    absl::StrAppend(&lines.back(), " (in task ", found->first_task,
                    found->tasks > 1
                        ? absl::StrCat(" and ", found->tasks - 1, " more")
                        : "",
                    ")");
  }
  return lines;
}

absl::Status Mistakes::ToStatus(size_t most) const {
  if (empty()) return absl::OkStatus();
  std::vector<std::string> lines = Lines();
  if (lines.size() > most) {
    lines.resize(most);
    lines.emplace_back("--dry-run lists the other mistakes too");
  }
  return absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

}  // namespace farshore::cli
