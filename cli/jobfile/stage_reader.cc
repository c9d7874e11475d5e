#include "cli/jobfile/stage_reader.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "cli/jobfile/file_limits.h"
#include "cli/jobfile/inputs/input_keys.h"

namespace farshore::cli {

namespace {

// How many tasks have their files read together.
constexpr size_t kTasksAhead = 32;

// An unused program would be compiled for nothing, and editing it would
// invalidate the task's cached result.
void DropUnusedPrograms(v1::Task& task) {
  google::protobuf::RepeatedPtrField<v1::TaskProgram> all;
  all.Swap(task.mutable_programs());
  std::vector<uint32_t> numbers(all.size());
  for (v1::TaskStep& step : *task.mutable_steps()) {
    if (!step.has_run() && !step.has_time()) continue;
    v1::ProgramExec& launch = step.has_run()
                                  ? *step.mutable_run()
                                  : *step.mutable_time()->mutable_launch();
    uint32_t& number = numbers[launch.program() - 1];
    if (number == 0) {
      *task.add_programs() = std::move(all[launch.program() - 1]);
      number = task.programs_size();
    }
    launch.set_program(number);
  }
}

// Times every `run` step, and appends its program's name to `programs`. Timing
// also keeps the task out of the result cache.
absl::Status TimeLaunches(const YamlValue& stage, v1::Task& task,
                          std::vector<std::string>& programs) {
  ABSL_ASSIGN_OR_RETURN(const auto steps, stage.ItemsOf("steps"));
  for (const YamlValue& step : steps) {
    if (!step.Find("run")) continue;
    ABSL_RETURN_IF_ERROR(step.Get("run", programs.emplace_back()));
  }
  for (v1::TaskStep& step : *task.mutable_steps()) {
    if (step.has_run()) step.mutable_run()->set_timed(true);
  }
  return absl::OkStatus();
}

}  // namespace

StageReader::StageReader(const YamlValue& root, const JobOptions& options,
                         Job& job, Mistakes& mistakes)
    : scope_{.has_sweep = root.Find("for_each") || root.Find("stages")},
      root_(root.With(&scope_)),
      options_(options),
      job_(job),
      mistakes_(mistakes),
      state_{job.inputs} {}

void StageReader::Read(const Stage& stage) {
  scope_.lacks_variables = !stage.sweep;
  if (!stage.sweep) state_.outputs.MarkIncomplete(stage.name);
  good_layouts_.clear();
  const size_t size = stage.sweep ? stage.sweep->size() : 1;
  for (size_t i = 0; i < size; ++i) {
    if (i % kTasksAhead == 0 && stage.sweep && !ShouldStop()) {
      ReadAhead(stage, i);
    }
    ReadOne(stage, i);
    // A mistake that every task has must not wait for the whole folder.
    if (!options_.dry_run && good_layouts_.empty() &&
        suspects_.size() == kTasksAhead) {
      JudgeSuspects();
    }
    if (options_.progress) options_.progress(i + 1, size);
    if (ShouldStop() || job_.tasks.size() > kMaxTaskListBytes) {
      state_.outputs.MarkIncomplete(stage.name);
      break;
    }
  }
  JudgeSuspects();
}

void StageReader::ReadAhead(const Stage& stage, size_t first) {
  stage.sweep->Assign(first, scope_.variables);
  // Mistakes are left for ReadOne to find.
  const auto buffers = stage.value.With(&scope_).EntriesOf("buffers");
  if (!buffers.ok() || std::ranges::none_of(*buffers, HasVaryingFile)) return;
  scope_.buffers.clear();
  std::vector<InputFile> files;
  const size_t end = std::min(first + kTasksAhead, stage.sweep->size());
  for (size_t i = first; i < end; ++i) {
    stage.sweep->Assign(i, scope_.variables);
    for (const YamlValue& buffer : *buffers) {
      if (!HasVaryingFile(buffer) || buffer.Find("like")) continue;
      const absl::StatusOr<std::optional<Dtype>> dtype = ReadDtype(buffer);
      if (!dtype.ok()) continue;
      absl::StatusOr<InputFile> file = ReadInputFile(buffer, *dtype);
      if (file.ok()) files.push_back(*std::move(file));
    }
  }
  job_.inputs.ReadAhead(std::move(files));
}

void StageReader::ReadOne(const Stage& stage, size_t index) {
  scope_.buffers.clear();
  scope_.variables.clear();
  const auto [values, unreadable] =
      stage.sweep ? stage.sweep->Assign(index, scope_.variables)
                  : Sweep::Combination();
  const std::string name = CleanText(
      absl::StrCat(stage.name, stage.name.empty() || values.empty() ? "" : " ",
                   values),
      kMaxTaskNameBytes);
  TaskDraft draft = ReadTask(root_, stage.value.With(&scope_),
                             stage.name.empty(), scope_, state_);
  if (!unreadable.ok()) {
    draft.inputs = {.unreadable = unreadable};
    draft.mistakes = KnockOnError();
    for (TaskDraft::Output& output : draft.outputs) output.entry.path.clear();
  }
  if (draft.mistakes.ok()) draft.mistakes = Complete(stage, draft.task);
  const bool runs = draft.mistakes.ok() && stage.sweep;
  if (runs) {
    ++runnable_tasks_;
    good_layouts_.insert(draft.inputs.varying_layouts);
  }
  v1::Task task = runs ? std::move(draft.task) : StandIn(draft, name);
  task.set_name(name.empty() ? job_.request.name() : name);

  internal::v1::DryRunReport::Task planned;
  for (uint32_t number = 0; auto& [where, output] : draft.outputs) {
    output.place.set_task(tasks_);
    output.place.set_output(runs ? number++ : 0);
    if (!runs) output.layout.reset();
    mistakes_.Add(InContext(where, state_.outputs.Add(stage.name, output)),
                  name);
    if (!runs) continue;
    if (options_.out) overwrites_.AddOutput(where, *options_.out / output.path);
    job_.has_outputs = true;
    job_.output_bytes +=
        std::min(*output.layout->Bytes(), UINT64_MAX - job_.output_bytes);
    if (std::ranges::count(planned.outputs(), output.path) == 0) {
      planned.add_outputs(output.path);
    }
  }
  if (options_.dry_run) {
    planned.set_name(task.name());
    *job_.plan.add_tasks() = std::move(planned);
  }
  if (!draft.inputs.unreadable.ok()) {
    NoteError(tasks_, draft.inputs.unreadable.message());
  } else if (!runs) {
    NoteError(tasks_, draft.inputs.missing_output && mistakes_.empty()
                          ? "it depends on a task that cannot run"
                          : kSeeMistakes);
  }
  Append(stage, std::move(task));
}

absl::Status StageReader::Complete(const Stage& stage, v1::Task& task) {
  task.mutable_device()->MergeFrom(options_.device);
  if (!scope_.has_sweep) {
    ABSL_RETURN_IF_ERROR(TimeLaunches(stage.value, task, job_.timed_programs));
  }
  DropUnusedPrograms(task);
  if (task.ByteSizeLong() + kMaxTaskNameBytes <= kMaxTaskBytes &&
      task.outputs_size() <= kMaxTaskOutputs) {
    return absl::OkStatus();
  }
  return stage.value.Error("a task may take ", FormatBytes(kMaxTaskBytes),
                           " to describe, and have ", kMaxTaskOutputs,
                           " outputs");
}

v1::Task StageReader::StandIn(const TaskDraft& draft, const std::string& name) {
  const InputFindings& inputs = draft.inputs;
  failures_.Add(inputs.unreadable);
  if (inputs.varying_layouts.empty()) {
    mistakes_.Add(draft.mistakes, name);
  } else if (!IsKnockOn(draft.mistakes)) {
    suspects_.push_back({tasks_, name, inputs.varying_layouts, draft.mistakes});
  }
  absl::Status problems = inputs.unreadable;
  Accumulate(problems, draft.mistakes);

  // Its one output is for the tasks that depend on it, so that they are
  // skipped.
  v1::Task task;
  v1::TaskBuffer& buffer = *task.add_buffers();
  task.add_outputs()->set_buffer(1);
  if (!IsKnockOn(problems)) {
    task.set_input_error(CleanText(problems.message(), kMaxInputErrorBytes));
  } else if (inputs.missing_output) {
    *buffer.mutable_data()->add_outputs() = *inputs.missing_output;
  } else {
    task.set_input_error(
        "it needs an output that an earlier stage cannot make");
  }
  return task;
}

void StageReader::Append(const Stage& stage, v1::Task task) {
  ++tasks_;
  // Concatenated serialised lists parse as one list.
  v1::TaskList one;
  *one.add_tasks() = std::move(task);
  std::ignore = one.AppendToString(&job_.tasks);
  if (job_.tasks.size() > kMaxTaskListBytes) {
    mistakes_.Add(stage.value.Error("the tasks take more than ",
                                    FormatBytes(kMaxTaskListBytes),
                                    " to describe"));
  }
}

void StageReader::JudgeSuspects() {
  for (const auto& [index, task, layouts, problems] :
       std::exchange(suspects_, {})) {
    const bool alone =
        !good_layouts_.empty() && !good_layouts_.contains(layouts);
    (alone ? failures_ : mistakes_).Add(problems, task);
    if (alone) NoteError(index, problems.message());
  }
}

void StageReader::NoteError(uint32_t index, std::string_view error) {
  if (!options_.dry_run) return;
  job_.plan.mutable_tasks(static_cast<int>(index))
      ->set_error(CleanText(error, kMaxInputErrorBytes));
}

void StageReader::Finish() {
  // A top-level program that no stage runs may still be wrong.
  if (root_.Find("stages")) {
    const auto programs = root_.EntriesOf("programs");
    mistakes_.Add(programs.status());
    for (size_t i = 0; programs.ok() && i < programs->size(); ++i) {
      const YamlValue& program = (*programs)[i];
      if (state_.shared_programs_used.contains(program.key())) continue;
      mistakes_.Add(ReadProgram(program, job_.inputs).status());
    }
  }
  overwrites_.AddOutput("--csv", options_.ranking);
  mistakes_.Add(overwrites_.Against(job_.inputs.Paths()));
  if (runnable_tasks_ > 0 || options_.dry_run) return;
  // No task could run, so there is nothing to submit.
  for (const std::string& line : failures_.Lines()) {
    mistakes_.Add(absl::InvalidArgumentError(line));
  }
}

}  // namespace farshore::cli
