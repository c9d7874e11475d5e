#include "cli/jobfile/outputs/overwrite_check.h"

#include <sys/stat.h>

#include <optional>
#include <set>

#include "cli/jobfile/formats/array.h"
#include "cli/jobfile/values/mistakes.h"
#include "common/text.h"

namespace farshore::cli {

namespace {

std::optional<std::pair<dev_t, ino_t>> IdOfFile(
    const std::filesystem::path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  return std::pair(info.st_dev, info.st_ino);
}

}  // namespace

void OverwriteCheck::AddOutput(const std::string& where,
                               const std::filesystem::path& path) {
  if (const auto id = IdOfFile(path)) existing_.try_emplace(*id, where);
}

absl::Status OverwriteCheck::Against(
    std::span<const std::filesystem::path> inputs) const {
  absl::Status status;
  if (existing_.empty()) return status;
  std::map<std::string, std::set<std::string>> replaced;
  for (const std::filesystem::path& input : inputs) {
    const auto id = IdOfFile(input);
    const auto output = id ? existing_.find(*id) : existing_.end();
    if (output != existing_.end()) replaced[output->second].insert(input);
  }
  for (const auto& [where, files] : replaced) {
    Accumulate(
        status,
        FormatError(where, ": the output would replace the job's input ",
                    Quoted(*files.begin()),
                    files.size() > 1
                        ? absl::StrCat(" and ", files.size() - 1, " more")
                        : "",
                    "; give it another name or folder"));
  }
  return status;
}

}  // namespace farshore::cli
