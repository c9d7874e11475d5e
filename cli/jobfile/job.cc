#include "cli/jobfile/job.h"

#include <fcntl.h>

#include <map>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/jobfile/file_limits.h"
#include "cli/jobfile/stage_reader.h"
#include "cli/jobfile/task_reader.h"
#include "cli/jobfile/values/mistakes.h"
#include "cli/jobfile/values/yaml_value.h"
#include "common/clock.h"
#include "common/os/file.h"
#include "common/status.h"
#include "common/text.h"
#include "protocol/batch.h"
#include "protocol/op_table.h"

namespace farshore::cli {

namespace {

// How much of its inputs a job keeps in memory, between hashing and uploading
// them.
constexpr uint64_t kKeptInputBytes = 256 * kMiB;

// Without --dry-run.
constexpr size_t kMostMistakesShown = 20;

absl::Status CheckVersion(const YamlValue& root) {
  uint32_t version = 1;
  ABSL_RETURN_IF_ERROR(root.Get("version", version));
  if (version == 1) return absl::OkStatus();
  return root.Require("version")->Error("the job file has version ", version,
                                        ", and this release reads version 1");
}

absl::Status ReadRetries(const YamlValue& root, v1::SubmitJobRequest& request) {
  const std::optional<YamlValue> retries = root.Find("retries");
  if (!retries) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const uint32_t count, retries->As<uint32_t>());
  if (count > kMaxRetries) {
    return retries->Error("\"retries\" is at most ", kMaxRetries);
  }
  request.set_retries(count);
  return absl::OkStatus();
}

void ReadJobSettings(const YamlValue& root, v1::SubmitJobRequest& request,
                     Mistakes& mistakes) {
  mistakes.Add(root.Get("name", *request.mutable_name()));
  request.set_name(CleanText(request.name(), kMaxTaskNameBytes));
  int32_t priority = 0;
  mistakes.Add(root.Get("priority", priority));
  request.set_priority(priority);
  mistakes.Add(ReadRetries(root, request));
  if (const std::optional<YamlValue> deadline = root.Find("deadline")) {
    const absl::StatusOr<absl::Duration> time =
        ReadDuration(*deadline, 365 * kMaxDuration);
    mistakes.Add(time.status());
    if (time.ok()) *request.mutable_timeout() = ToProto(*time);
  }
}

// Sorts stages topologically: each comes after those whose outputs it reads.
absl::StatusOr<std::vector<YamlValue>> SortStages(
    const std::vector<YamlValue>& stages) {
  std::map<std::string, size_t> by_name;
  for (const YamlValue& stage : stages)
    by_name.emplace(stage.key(), by_name.size());
  enum class Visit : uint8_t { kNew, kOnPath, kDone };
  std::vector<Visit> visits(stages.size());
  std::vector<YamlValue> ordered;
  // The depth-first search's stack: each stage, with its unvisited sources.
  std::vector<std::pair<size_t, std::vector<YamlValue>>> path;
  const auto enter = [&](size_t stage) -> absl::Status {
    if (visits[stage] != Visit::kNew) return absl::OkStatus();
    visits[stage] = Visit::kOnPath;
    ABSL_ASSIGN_OR_RETURN(auto sources, SourcesOfStage(stages[stage]));
    path.emplace_back(stage, std::move(sources));
    return absl::OkStatus();
  };
  for (size_t start = 0; start < stages.size(); ++start) {
    ABSL_RETURN_IF_ERROR(enter(start));
    while (!path.empty()) {
      auto& [stage, sources] = path.back();
      if (sources.empty()) {
        visits[stage] = Visit::kDone;
        ordered.push_back(stages[stage]);
        path.pop_back();
        continue;
      }
      const YamlValue from = sources.back();
      sources.pop_back();
      ABSL_ASSIGN_OR_RETURN(const std::string name, from.As<std::string>());
      const auto source = by_name.find(name);
      if (source == by_name.end()) {
        return from.Error("there is no stage ", Quoted(name));
      }
      if (visits[source->second] == Visit::kOnPath) {
        return from.Error(
            "the stages form a cycle: ", Quoted(stages[stage].key()), " needs ",
            Quoted(name), ", which needs it");
      }
      ABSL_RETURN_IF_ERROR(enter(source->second));
    }
  }
  return ordered;
}

// In the order in which to read them. A file without stages is its only one.
absl::StatusOr<std::vector<YamlValue>> ListStages(const YamlValue& root,
                                                  Mistakes& mistakes) {
  const std::optional<YamlValue> section = root.Find("stages");
  if (!section) return std::vector{root};
  for (const char* key : {"for_each", "buffers", "steps", "outputs"}) {
    if (const std::optional<YamlValue> value = root.Find(key)) {
      mistakes.Add(value->Error("in a job with stages, ", Quoted(key),
                                " belongs in a stage"));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> all, section->Entries());
  if (all.empty()) return section->Error("the job has no stages");
  for (const YamlValue& stage : all) {
    if (stage.key().empty()) return stage.Error("a stage needs a name");
    mistakes.Add(stage.CheckKeys({"for_each", "device", "timeout", "isolated",
                                  "programs", "buffers", "steps", "outputs"}));
  }
  return SortStages(all);
}

absl::Status ReadStages(const YamlValue& root, const JobOptions& options,
                        Job& job, Mistakes& mistakes) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> values,
                        ListStages(root, mistakes));
  // Every sweep is counted before any is expanded.
  std::vector<Stage> stages;
  for (size_t left = options.most_tasks; const YamlValue& value : values) {
    if (left == 0) {
      return value.Error("the job has more than ", kMaxTasks, " tasks");
    }
    Stage& stage =
        stages.emplace_back(root.Find("stages") ? value.key() : "", value);
    absl::StatusOr<Sweep> sweep =
        Sweep::Read(value.Find("for_each"), job.inputs, left);
    mistakes.Add(sweep.status());
    if (sweep.ok()) left -= stage.sweep.emplace(*std::move(sweep)).size();
  }
  StageReader reader(root, options, job, mistakes);
  for (const Stage& stage : stages) reader.Read(stage);
  reader.Finish();
  return absl::OkStatus();
}

absl::Status ErrorsOfInputs(const v1::Task& task, const BlobErrors& errors) {
  absl::Status status;
  const auto check = [&](const v1::Content& content) {
    const auto error = errors.find(BlobOf(content));
    if (error != errors.end()) Accumulate(status, error->second);
  };
  for (const v1::TaskBuffer& buffer : task.buffers()) {
    check(buffer.data().content());
  }
  for (const v1::TaskStep& step : task.steps()) {
    check(step.compare().reference().content());
  }
  for (const v1::TaskProgram& program : task.programs()) {
    for (const v1::ProgramAlloc& source : program.sources()) {
      check(source.content());
      for (const auto& [name, header] : source.headers()) check(header);
    }
  }
  return status;
}

}  // namespace

absl::StatusOr<Job> LoadJob(const std::filesystem::path& path,
                            const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY));
  std::string text(kMaxJobFileBytes + 1, '\0');
  const absl::StatusOr<size_t> size = ReadUpTo(file.get(), text);
  ABSL_RETURN_IF_ERROR(InContext(path.native(), size.status()));
  if (*size > kMaxJobFileBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        path.native(), " is larger than ", FormatBytes(kMaxJobFileBytes)));
  }
  text.resize(*size);
  return ParseJob(text, path, options);
}

absl::StatusOr<Job> ParseJob(const std::string& text,
                             const std::filesystem::path& path,
                             const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const YamlValue root, YamlValue::Parse(text, path));
  ABSL_RETURN_IF_ERROR(root.Entries().status());
  ABSL_RETURN_IF_ERROR(CheckVersion(root));
  Mistakes mistakes;
  mistakes.Add(
      root.CheckKeys({"$schema", "version", "name", "priority", "retries",
                      "deadline", "stages", "for_each", "device", "timeout",
                      "isolated", "programs", "buffers", "steps", "outputs"},
                     /*extensions=*/true));
  Job job{{options.files, path.parent_path(),
           options.dry_run ? 0 : kKeptInputBytes}};
  job.request.set_name(path.native());
  ReadJobSettings(root, job.request, mistakes);
  mistakes.Add(ReadStages(root, options, job, mistakes));
  if (!options.dry_run)
    ABSL_RETURN_IF_ERROR(mistakes.ToStatus(kMostMistakesShown));
  for (const std::string& line : mistakes.Lines()) {
    job.plan.add_mistakes(CleanText(line, kMaxErrorBytes));
  }
  return job;
}

void FailTasksThatNeed(const BlobErrors& unreadable, Job& job) {
  if (unreadable.empty()) return;
  v1::TaskList list;
  ABSL_CHECK(list.ParseFromString(job.tasks));
  for (v1::Task& task : *list.mutable_tasks()) {
    const absl::Status why = ErrorsOfInputs(task, unreadable);
    if (why.ok()) continue;
    task.set_input_error(CleanText(why.message(), kMaxInputErrorBytes));
    // The outputs stay, since later tasks name them.
    task.clear_programs();
    task.clear_steps();
    for (v1::TaskBuffer& buffer : *task.mutable_buffers()) buffer.clear_data();
  }
  job.tasks = list.SerializeAsString();
}

}  // namespace farshore::cli
