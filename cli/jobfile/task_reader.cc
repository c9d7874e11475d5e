#include "cli/jobfile/task_reader.h"

#include <algorithm>
#include <climits>

#include "absl/status/status_macros.h"
#include "cli/jobfile/formats/safetensors.h"
#include "cli/jobfile/inputs/input_keys.h"
#include "cli/jobfile/launch_steps.h"
#include "cli/jobfile/outputs/job_outputs.h"
#include "cli/jobfile/tensor_steps.h"
#include "cli/jobfile/values/mistakes.h"
#include "common/clock.h"
#include "common/names.h"
#include "common/status.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

absl::Status ReadDevice(const YamlValue& value, v1::DeviceSelector& device) {
  ABSL_RETURN_IF_ERROR(
      value.CheckKeys({"api", "name", "architecture", "labels"}));
  if (const std::optional<YamlValue> api = value.Find("api")) {
    ABSL_ASSIGN_OR_RETURN(const std::string name, api->As<std::string>());
    const std::optional<v1::Api> parsed = ValueNamed<v1::Api>(name);
    if (!parsed) {
      return api->Error("unknown API ", Quoted(name), "; it is cuda or vulkan");
    }
    device.set_api(*parsed);
  }
  ABSL_RETURN_IF_ERROR(value.Get("name", *device.mutable_name()));
  ABSL_RETURN_IF_ERROR(
      value.Get("architecture", *device.mutable_architecture()));
  return value.GetStrings("labels", *device.mutable_labels());
}

absl::StatusOr<OutputForm> ReadOutputForm(const YamlValue& value,
                                          const std::string& name) {
  if (!value.Find("format")) {
    ABSL_RETURN_IF_ERROR(InContext(value.where(), CheckOutputEnding(name)));
  }
  OutputForm form;
  ABSL_ASSIGN_OR_RETURN(form.format, ReadFileFormat(value, name));
  if (IsArchive(form.format)) form.key = value.key();
  std::string order = "little";
  ABSL_RETURN_IF_ERROR(value.Get("byte_order", order));
  ABSL_RETURN_IF_ERROR(value.Get("npy_version", form.npy.version));
  ABSL_RETURN_IF_ERROR(value.Get("quality", form.quality));
  ABSL_RETURN_IF_ERROR(value.Get("key", form.key));
  if (order != "little" && order != "big") {
    return value.Error("\"byte_order\" is little or big");
  }
  form.npy.byte_order = order == "big" ? std::endian::big : std::endian::little;
  if (form.npy.version < 1 || form.npy.version > 3) {
    return value.Error("\"npy_version\" is 1, 2 or 3");
  }
  if ((value.Find("byte_order") || value.Find("npy_version")) &&
      form.format != FileFormat::kNpy) {
    return value.Error("only a .npy file has a byte order and a version");
  }
  // Other formats ignore it, since one sweep may write both PNGs and JPEGs.
  if (form.quality < 1 || form.quality > 100) {
    return value.Error("\"quality\" is from 1 to 100");
  }
  if (IsArchive(form.format) == form.key.empty()) {
    return value.Error(
        R"(a .npz or safetensors file, and no other, has a "key")");
  }
  if (form.format == FileFormat::kSafetensors && form.key == kMetadataKey) {
    return value.Error("no tensor may have the name ", kMetadataKey);
  }
  return form;
}

bool IsUsableOutputName(const std::filesystem::path& path) {
  return CleanText(path.native(), kMaxTaskNameBytes) == path.native() &&
         std::ranges::all_of(path, [](const std::filesystem::path& part) {
           return part.native().size() <= NAME_MAX;
         });
}

class TaskReader {
 public:
  TaskReader(const YamlValue& root, Scope& scope, JobReadState& job)
      : root_(root),
        job_(job),
        buffers_(scope.buffers),
        data_(job.inputs, job.outputs, buffers_, draft_.inputs) {}

  TaskDraft Read(const YamlValue& stage, bool is_root) && {
    // Buffers come first, since any other value may use their properties.
    ForEach(stage.EntriesOf("buffers"), &TaskReader::ReadBuffer);
    if (!is_root) Accumulate(draft_.mistakes, ReadSettings(root_));
    Accumulate(draft_.mistakes, ReadSettings(stage));
    ForEach(stage.EntriesOf("programs"), &TaskReader::AddProgram);
    ForEach(stage.ItemsOf("steps"), &TaskReader::ReadStep);
    ForEach(stage.EntriesOf("outputs"), &TaskReader::ReadOutput);
    if (draft_.mistakes.ok() && task_.steps().empty() &&
        task_.outputs().empty()) {
      draft_.mistakes = stage.Error(is_root ? "the job" : "the stage",
                                    " has no steps and no outputs");
    }
    return std::move(draft_);
  }

 private:
  void ForEach(const absl::StatusOr<std::vector<YamlValue>>& parts,
               absl::Status (TaskReader::*read)(const YamlValue&)) {
    if (!parts.ok()) return Accumulate(draft_.mistakes, parts.status());
    for (const YamlValue& part : *parts) {
      Accumulate(draft_.mistakes, (this->*read)(part));
    }
  }

  absl::Status ReadSettings(const YamlValue& value) {
    if (const std::optional<YamlValue> timeout = value.Find("timeout")) {
      ABSL_ASSIGN_OR_RETURN(const absl::Duration time,
                            ReadDuration(*timeout, kMaxDuration));
      *task_.mutable_timeout() = ToProto(time);
    }
    bool isolated = task_.isolated();
    ABSL_RETURN_IF_ERROR(value.Get("isolated", isolated));
    task_.set_isolated(isolated);
    const std::optional<YamlValue> device = value.Find("device");
    return device ? ReadDevice(*device, *task_.mutable_device())
                  : absl::OkStatus();
  }

  absl::Status AddProgram(const YamlValue& value) {
    v1::TaskProgram& program = *task_.add_programs();
    programs_[value.key()] = task_.programs_size();
    ABSL_ASSIGN_OR_RETURN(program, ReadProgram(value, job_.inputs));
    return absl::OkStatus();
  }

  // Points `launch` at the program that `step` names under `key`.
  absl::Status SetProgram(const YamlValue& step, std::string_view key,
                          v1::ProgramExec& launch) {
    ABSL_ASSIGN_OR_RETURN(const YamlValue value, step.Require(key));
    ABSL_ASSIGN_OR_RETURN(const std::string name, value.As<std::string>());
    if (!programs_.contains(name)) {
      const std::optional<YamlValue> shared = root_.Find("programs");
      const auto program = shared ? shared->Find(name) : std::nullopt;
      if (!program) return value.Error("there is no program ", Quoted(name));
      job_.shared_programs_used.insert(name);
      ABSL_RETURN_IF_ERROR(AddProgram(*program));
    }
    launch.set_program(programs_[name]);
    return absl::OkStatus();
  }

  absl::Status ReadBuffer(const YamlValue& value) {
    absl::StatusOr<Layout> layout =
        data_.ReadBuffer(value, *task_.add_buffers());
    buffers_[value.key()] = {static_cast<uint32_t>(task_.buffers_size()),
                             layout.value_or(Layout()), !layout.ok()};
    return layout.status();
  }

  absl::Status ReadCompare(const YamlValue& step, v1::CompareStep& compare) {
    ABSL_RETURN_IF_ERROR(step.CheckKeys({"compare", "with", "atol", "rtol"}));
    const YamlValue name = *step.Find("compare");
    ABSL_ASSIGN_OR_RETURN(const NamedBuffer* buffer,
                          BufferNamedBy(name, buffers_));
    ABSL_ASSIGN_OR_RETURN(const YamlValue with, step.Require("with"));
    ABSL_ASSIGN_OR_RETURN(
        *compare.mutable_reference(),
        data_.ReadReference(with, *name.As<std::string>(), buffer->layout));
    double absolute = 0;
    double relative = 0;
    ABSL_RETURN_IF_ERROR(step.Get("atol", absolute));
    ABSL_RETURN_IF_ERROR(step.Get("rtol", relative));
    if (!(absolute >= 0 && relative >= 0)) {
      return step.Error(R"("atol" and "rtol" are 0 or more)");
    }
    compare.set_buffer(buffer->number);
    compare.set_dtype(ProtoDtype(buffer->layout.dtype));
    compare.set_absolute(absolute);
    compare.set_relative(relative);
    return absl::OkStatus();
  }

  // Later steps must not take the step's new outputs for unknown names.
  void MarkOutputsFaulty(const YamlValue& step) {
    const auto outputs = step.ItemsOf("outputs");
    for (size_t i = 0; outputs.ok() && i < outputs->size(); ++i) {
      const absl::StatusOr<std::string> name = (*outputs)[i].As<std::string>();
      if (name.ok()) buffers_.try_emplace(*name, NamedBuffer{.faulty = true});
    }
  }

  absl::Status ReadStep(const YamlValue& value) {
    const absl::Status status = value.Find("op")
                                    ? AddOpStep(value, buffers_, task_)
                                    : ReadStepInto(value, *task_.add_steps());
    if (!status.ok()) MarkOutputsFaulty(value);
    return status;
  }

  absl::Status ReadStepInto(const YamlValue& value, v1::TaskStep& step) {
    step.set_label(value.where());
    if (value.Find("time")) {
      absl::Status status =
          value.CheckKeys({"time", "groups", "threads", "total_threads",
                           "shared_memory", "cooperative", "cluster", "args",
                           "warm_up", "repeats", "flush_cache"});
      v1::TimeStep& time = *step.mutable_time();
      Accumulate(status, SetProgram(value, "time", *time.mutable_launch()));
      Accumulate(status, ReadTimeStep(value, buffers_, time));
      return status;
    }
    if (value.Find("compare"))
      return ReadCompare(value, *step.mutable_compare());
    if (value.Find("reduce")) {
      ABSL_ASSIGN_OR_RETURN(*step.mutable_reduce(),
                            ReadReduceStep(value, buffers_));
      return absl::OkStatus();
    }
    absl::Status status = value.CheckKeys(
        {"run", "op", "reduce", "time", "compare", "groups", "threads",
         "total_threads", "shared_memory", "cooperative", "cluster", "args"});
    if (!status.ok() && !value.Find("run")) return status;
    Accumulate(status, SetProgram(value, "run", *step.mutable_run()));
    Accumulate(status, ReadLaunch(value, buffers_, *step.mutable_run()));
    return status;
  }

  absl::Status ReadOutput(const YamlValue& value) {
    OutputTable::Output& entry =
        draft_.outputs.emplace_back(value.where()).entry;
    entry.buffer = value.key();
    const auto buffer = buffers_.find(value.key());
    if (buffer == buffers_.end()) {
      return value.Error("there is no buffer ", Quoted(value.key()));
    }
    if (value.IsMap()) {
      ABSL_RETURN_IF_ERROR(value.CheckKeys(
          {"file", "format", "key", "quality", "byte_order", "npy_version"}));
    }
    ABSL_ASSIGN_OR_RETURN(const std::string name, value.AsFileName());
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path,
                          value.At(OutputPath(name)));
    // An unreadable file is reason enough, whatever it makes of this name.
    const bool is_moot = !draft_.inputs.unreadable.ok();
    if (!IsUsableOutputName(path)) {
      return is_moot ? KnockOnError()
                     : value.Error("the output ", Quoted(path.native()),
                                   " needs a name in UTF-8, of at most ",
                                   kMaxTaskNameBytes, " bytes, and ", NAME_MAX,
                                   " between slashes");
    }
    entry.path = path.native();
    const absl::StatusOr<OutputForm> form = ReadOutputForm(value, name);
    if (!form.ok()) return is_moot ? KnockOnError() : form.status();
    entry.key = form->key;
    if (buffer->second.faulty) return KnockOnError();
    const Layout& layout = entry.layout.emplace(buffer->second.layout);
    ABSL_RETURN_IF_ERROR(
        InContext(value.where(), CheckFitsFormat(layout, form->format)));
    v1::TaskOutput& output = *task_.add_outputs();
    output.set_buffer(buffer->second.number);
    output.set_name(entry.path);
    output.set_note(OutputNote(layout, *form));
    return absl::OkStatus();
  }

  const YamlValue& root_;
  JobReadState& job_;
  NamedBuffers& buffers_;
  TaskDraft draft_;
  v1::Task& task_ = draft_.task;
  BufferReader data_;
  std::map<std::string, uint32_t> programs_;
};

}  // namespace

TaskDraft ReadTask(const YamlValue& root, const YamlValue& stage, bool is_root,
                   Scope& scope, JobReadState& job) {
  return TaskReader(root, scope, job).Read(stage, is_root);
}

absl::StatusOr<std::vector<YamlValue>> SourcesOfStage(const YamlValue& stage) {
  std::vector<YamlValue> sources;
  const auto note = [&](const std::optional<YamlValue>& data) {
    if (const auto from = data ? data->Find("from") : std::nullopt) {
      sources.push_back(*from);
    }
  };
  ABSL_ASSIGN_OR_RETURN(const auto buffers, stage.EntriesOf("buffers"));
  for (const YamlValue& buffer : buffers) note(buffer);
  ABSL_ASSIGN_OR_RETURN(const auto steps, stage.ItemsOf("steps"));
  for (const YamlValue& step : steps) note(step.Find("with"));
  return sources;
}

absl::StatusOr<absl::Duration> ReadDuration(const YamlValue& value,
                                            absl::Duration most) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, value.As<std::string>());
  absl::Duration time;
  if (absl::ParseDuration(text, &time) && time >= absl::Milliseconds(1) &&
      time <= most) {
    return time;
  }
  return value.Error(Quoted(value.key()), " needs a time from 1ms to ", most,
                     ", such as 30s or 10m");
}

}  // namespace farshore::cli
