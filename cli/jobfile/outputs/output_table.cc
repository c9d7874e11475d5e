#include "cli/jobfile/outputs/output_table.h"

#include <algorithm>
#include <filesystem>

#include "absl/status/status_macros.h"
#include "cli/jobfile/formats/stream.h"
#include "cli/jobfile/values/mistakes.h"

namespace farshore::cli {

absl::Status OutputTable::Add(const std::string& stage, const Output& output) {
  if (!stage.empty()) of_buffer_[{stage, output.buffer}].push_back(output);
  if (output.path.empty()) return absl::OkStatus();
  File& file = files_[output.path];
  for (const Output& other : file.arrays) {
    if (other.place.task() != output.place.task() || other.key.empty() ||
        output.key.empty() || other.key == output.key) {
      return FormatError("two outputs go to ", Quoted(output.path));
    }
  }
  file.stage = stage;
  file.arrays.push_back(output);
  const std::filesystem::path path = output.path;
  for (std::filesystem::path part = path; !part.empty();
       part = part.parent_path()) {
    if (part != path) folders_.insert(part.native());
    if (files_.contains(part.native()) && folders_.contains(part.native())) {
      return FormatError(Quoted(part.native()),
                         " is both an output and the folder of one");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<const OutputTable::Output*> OutputTable::FindFile(
    const YamlValue& value, const std::string& stage) const {
  const YamlValue one = *value.Find("output");
  ABSL_ASSIGN_OR_RETURN(const std::string name, one.As<std::string>());
  const auto file =
      files_.find(std::filesystem::path(name).lexically_normal().native());
  if (file == files_.end() || file->second.stage != stage) {
    return incomplete_.contains(stage)
               ? KnockOnError()
               : one.Error("stage ", Quoted(stage), " has no output ",
                           Quoted(name));
  }
  std::string key;
  ABSL_RETURN_IF_ERROR(value.Get("key", key));
  std::vector<std::string> keys;
  for (const Output& array : file->second.arrays) keys.push_back(array.key);
  const absl::StatusOr<size_t> index = ChooseArray(keys, key);
  if (!index.ok()) return one.Error(name, ": ", index.status().message());
  return &file->second.arrays[*index];
}

absl::StatusOr<std::vector<const OutputTable::Output*>> OutputTable::Find(
    const YamlValue& value) const {
  const YamlValue from = *value.Find("from");
  ABSL_ASSIGN_OR_RETURN(const std::string stage, from.As<std::string>());
  const std::optional<YamlValue> all = value.Find("all");
  if (value.Find("output").has_value() == all.has_value()) {
    return from.Error(
        R"("from" goes with either "output", a file, or "all", a buffer)");
  }
  std::vector<const Output*> found;
  if (!all) {
    ABSL_ASSIGN_OR_RETURN(found.emplace_back(), FindFile(value, stage));
    return found;
  }
  ABSL_ASSIGN_OR_RETURN(const std::string name, all->As<std::string>());
  const auto outputs = of_buffer_.find({stage, name});
  if (outputs == of_buffer_.end()) {
    return incomplete_.contains(stage)
               ? KnockOnError()
               : all->Error("stage ", Quoted(stage), " has no buffer ",
                            Quoted(name), " among its outputs");
  }
  for (const Output& output : outputs->second) found.push_back(&output);
  return found;
}

}  // namespace farshore::cli
