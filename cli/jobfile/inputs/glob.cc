#include "cli/jobfile/inputs/glob.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/jobfile/file_limits.h"
#include "common/text.h"

namespace farshore::cli {

namespace {

namespace fs = std::filesystem;

// The places of the opening brace, the commas and the closing brace of a group
// of alternatives. Empty if there is none. Braces without a comma are text.
std::vector<size_t> FindAlternatives(std::string_view pattern) {
  std::vector<std::vector<size_t>> open;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '\\') {
      ++at;
    } else if (pattern[at] == '{') {
      open.push_back({at});
    } else if (!open.empty() && (pattern[at] == ',' || pattern[at] == '}')) {
      open.back().push_back(at);
      if (pattern[at] == ',') continue;
      if (open.back().size() > 2) return open.back();
      open.pop_back();
    }
  }
  return {};
}

absl::StatusOr<std::vector<std::string>> ExpandAlternatives(
    const std::string& pattern) {
  std::vector<std::string> done;
  for (std::vector<std::string> pending = {pattern}; !pending.empty();) {
    const std::string text = std::move(pending.back());
    pending.pop_back();
    const std::vector<size_t> marks = FindAlternatives(text);
    if (marks.empty()) done.push_back(text);
    for (size_t i = 1; i < marks.size(); ++i) {
      pending.push_back(absl::StrCat(
          text.substr(0, marks.front()),
          text.substr(marks[i - 1] + 1, marks[i] - marks[i - 1] - 1),
          text.substr(marks.back() + 1)));
      if (done.size() + pending.size() > kMaxGlobAlternatives) {
        return absl::InvalidArgumentError(absl::StrCat(
            "the glob has more than ", kMaxGlobAlternatives, " alternatives"));
      }
    }
  }
  std::ranges::sort(done);
  done.erase(std::ranges::unique(done).begin(), done.end());
  return done;
}

using FolderId = std::pair<dev_t, ino_t>;

std::optional<FolderId> IdOfFolder(const fs::path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) return {};
  return FolderId(info.st_dev, info.st_ino);
}

class GlobWalk {
 public:
  GlobWalk(const fs::path& folder, bool ignore_case, const fs::path& skip)
      : folder_(folder.empty() ? "." : folder),
        flags_(FNM_PERIOD | (ignore_case ? FNM_CASEFOLD : 0)),
        skip_(IdOfFolder(skip)) {}

  // `prefix` is empty or ends in a slash, and `parts` is not empty.
  void Walk(const std::string& prefix, std::span<const std::string> parts) {
    const std::optional<FolderId> id = IdOfFolder(folder_ / prefix);
    if (!id) return;
    const std::string& part = parts[0];
    if (part == "." || part == "..") {
      if (parts.size() > 1) Walk(prefix + part + "/", parts.subspan(1));
      return;
    }
    if (part == "**") Walk(prefix, parts.subspan(1));
    ancestors_.push_back(*id);
    const absl::Cleanup leave = [&] { ancestors_.pop_back(); };
    for (const std::string& name : List(prefix, part)) {
      const std::string path = prefix + name;
      if (parts.size() == 1) {
        AddIfFile(path);
      } else if (part != "**") {
        Walk(path + "/", parts.subspan(1));
      } else if (MayDescendInto(path)) {
        Walk(path + "/", parts);
      }
    }
  }

  // By path, with GlobMatch::error.
  const std::map<std::string, absl::Status>& found() const { return found_; }

 private:
  std::vector<std::string> List(const std::string& prefix,
                                const std::string& part) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator it(folder_ / prefix, error), end;
         !error && it != end; it.increment(error)) {
      std::string name = it->path().filename();
      if (fnmatch(part.c_str(), name.c_str(), flags_) == 0) {
        names.push_back(std::move(name));
      }
    }
    // Without the right to search a folder, its subfolders look like files.
    if (!error && eaccess((folder_ / prefix).c_str(), X_OK) != 0) {
      error.assign(errno, std::generic_category());
    }
    if (!error) return names;
    found_[prefix] = absl::InvalidArgumentError(
        absl::StrCat("cannot list ", Quoted((folder_ / prefix).native()), ": ",
                     error.message()));
    return {};
  }

  // Links are followed, unless they lead back up.
  bool MayDescendInto(const std::string& path) const {
    const std::optional<FolderId> id = IdOfFolder(folder_ / path);
    return id && id != skip_ && std::ranges::count(ancestors_, *id) == 0;
  }

  // A broken link counts, so that its task reports it.
  void AddIfFile(const std::string& path) {
    std::error_code error;
    const fs::file_status status = fs::status(folder_ / path, error);
    if (error || fs::is_regular_file(status)) found_.try_emplace(path);
  }

  const fs::path folder_;
  const int flags_;
  const std::optional<FolderId> skip_;
  std::vector<FolderId> ancestors_;
  std::map<std::string, absl::Status> found_;
};

// Such that "**" is never last, and never follows itself.
absl::StatusOr<std::vector<std::string>> PartsOfGlob(std::string_view pattern) {
  std::vector<std::string> parts;
  for (const std::string_view part :
       absl::StrSplit(pattern, '/', absl::SkipEmpty())) {
    if (part != "**" && part.find("**") != std::string_view::npos) {
      return absl::InvalidArgumentError(
          R"("**" stands alone between slashes, as in "photos/**/*.png")");
    }
    if (part != "**" || parts.empty() || parts.back() != part) {
      parts.emplace_back(part);
    }
  }
  if (!parts.empty() && parts.back() == "**") parts.emplace_back("*");
  return parts;
}

}  // namespace

absl::StatusOr<std::vector<GlobMatch>> FindFiles(const fs::path& folder,
                                                 const Glob& glob,
                                                 const fs::path& skip) {
  // Makes ? and [...] match characters, and not bytes. Null changes nothing.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const absl::Cleanup restore = [old = uselocale(utf8)] { uselocale(old); };

  const std::string& pattern = glob.pattern;
  const std::string base = pattern.substr(
      0, pattern.rfind('/', pattern.find_first_of("*?[{\\")) + 1);
  if (!base.empty() && !IdOfFolder(folder / base)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "no file matches ", Quoted(pattern), ": there is no folder ",
        Quoted((folder / base).native())));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> alternatives,
                        ExpandAlternatives(pattern.substr(base.size())));
  GlobWalk walk(folder, glob.ignore_case, skip);
  for (const std::string& alternative : alternatives) {
    ABSL_ASSIGN_OR_RETURN(const auto parts, PartsOfGlob(alternative));
    if (parts.empty()) continue;
    walk.Walk(base.empty() && alternative.starts_with('/') ? "/" : base, parts);
  }
  std::vector<GlobMatch> matches;
  matches.reserve(walk.found().size());
  for (const auto& [path, error] : walk.found()) {
    matches.push_back({path, base.size(), error});
  }
  return matches;
}

}  // namespace farshore::cli
