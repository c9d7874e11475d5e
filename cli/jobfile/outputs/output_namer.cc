#include "cli/jobfile/outputs/output_namer.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "common/status.h"
#include "common/text.h"

namespace farshore::cli {

namespace {

// A task's name is any text, and here becomes one part of a path.
std::string AsPathPart(const std::string& name) {
  constexpr size_t kMostBytes = 200;
  std::string part = CleanText(name, kMostBytes);
  std::ranges::replace_if(
      part, [](char c) { return c == '/' || absl::ascii_iscntrl(c); }, '_');
  if (part.starts_with('.')) part[0] = '_';
  return part;
}

std::string NormalPath(const std::string& name) {
  return std::filesystem::path(name).lexically_normal();
}

}  // namespace

void OutputNamer::Survey(const v1::TaskResult& result) {
  ++task_names_[AsPathPart(result.name())];
  absl::flat_hash_set<std::string> names;
  for (const v1::TaskOutput& output : result.outputs()) {
    names.insert(NormalPath(output.name()));
  }
  for (const std::string& name : names) ++output_names_[name];
}

std::string OutputNamer::TaskPath(const v1::TaskResult& result) const {
  std::string name = AsPathPart(result.name());
  const auto count = task_names_.find(name);
  if (!name.empty() && (count == task_names_.end() || count->second == 1)) {
    return name;
  }
  do {
    absl::StrAppend(&name, name.empty() ? "" : ".", "task", result.task());
  } while (task_names_.contains(name));
  return name;
}

absl::StatusOr<std::string> OutputNamer::PathOf(const v1::TaskResult& result,
                                                int index,
                                                NotedOutput& noted) const {
  std::filesystem::path path;
  const std::string& name = result.outputs(index).name();
  if (!name.empty() || noted.has_format) {
    ABSL_ASSIGN_OR_RETURN(path, OutputPath(name));
  }
  if (noted.has_format) return path.native();
  OutputForm& form = noted.form;
  form.format = noted.layout ? FileFormat::kNpy : FileFormat::kRaw;
  if (name.empty()) {
    return absl::StrCat(
        TaskPath(result),
        result.outputs_size() > 1 ? absl::StrCat("/", index) : "",
        noted.layout ? ".npy" : ".bin");
  }
  const auto sharing = output_names_.find(path.native());
  const bool is_shared = sharing != output_names_.end() && sharing->second > 1;
  const bool has_ending = HasKnownEnding(path);
  if (is_shared || (noted.layout && !has_ending))
    path = TaskPath(result) / path;
  const absl::StatusOr<FileFormat> asked = FormatOfFile(path);
  if (!noted.layout) {
    if (asked.value_or(FileFormat::kRaw) == FileFormat::kNpy)
      form.format = *asked;
    return path.native();
  }
  // Nobody has checked this name, so a .npy file saves what its format cannot.
  if (!has_ending || !asked.ok() ||
      !CheckFitsFormat(*noted.layout, *asked).ok()) {
    return path.native() + ".npy";
  }
  form.format = *asked;
  form.key = absl::StrCat("arr_", index);
  return path.native();
}

bool OutputNamer::IsFree(const std::filesystem::path& path,
                         bool generated) const {
  const auto given = output_names_.find(path.native());
  if (generated && given != output_names_.end() && given->second == 1)
    return false;
  for (auto part = path; !part.empty(); part = part.parent_path()) {
    if (files_.contains(part.native())) return false;
  }
  return !folders_.contains(path.native());
}

std::filesystem::path OutputNamer::Claim(const std::filesystem::path& wanted,
                                         bool generated) {
  const size_t mark = wanted.has_parent_path() ? wanted.native().find('/')
                                               : wanted.stem().native().size();
  std::filesystem::path path = wanted;
  for (int copy = 2; !IsFree(path, generated || copy > 2); ++copy) {
    path = std::string(wanted).insert(mark, absl::StrCat("~", copy));
  }
  files_.insert(path.native());
  for (auto part = path.parent_path(); !part.empty();
       part = part.parent_path()) {
    folders_.insert(part.native());
  }
  return path;
}

absl::StatusOr<std::vector<OutputFile>> OutputNamer::FilesOf(
    const v1::TaskResult& result) {
  std::vector<OutputFile> files;
  absl::flat_hash_map<std::string, size_t> by_name;
  for (int index = 0; const v1::TaskOutput& output : result.outputs()) {
    absl::StatusOr<NotedOutput> noted = ReadOutputNote(output.note());
    ABSL_RETURN_IF_ERROR(InContext(output.name(), noted.status()));
    ABSL_ASSIGN_OR_RETURN(const std::string path,
                          PathOf(result, index++, *noted));
    const FileFormat format = noted->form.format;
    const std::string name = NormalPath(output.name());
    const size_t file =
        name.empty() ? files.size()
                     : by_name.try_emplace(name, files.size()).first->second;
    if (file == files.size()) {
      files.push_back({Claim(path, /*generated=*/path != name)});
    } else if (!IsArchive(format) ||
               files[file].parts[0].noted.form.format != format) {
      return FormatError("two outputs go to ", Quoted(path));
    }
    files[file].parts.push_back({output.content(), *std::move(noted)});
  }
  return files;
}

}  // namespace farshore::cli
