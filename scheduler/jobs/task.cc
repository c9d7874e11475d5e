#include "scheduler/jobs/task.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/clock.h"
#include "common/names.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "protocol/batch.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "protocol/requests.h"
#include "protocol/version.h"
#include "scheduler/jobs/comparison.h"
#include "scheduler/placement/numerics.h"
#include "scheduler/placement/selector.h"

namespace farshore {

namespace {

template <typename... Parts>
absl::Status Require(bool holds, const Parts&... otherwise) {
  return holds ? absl::OkStatus()
               : absl::InvalidArgumentError(absl::StrCat(otherwise...));
}

absl::Status CheckNumber(std::string_view kind, uint32_t number, int count) {
  return Require(number >= 1 && std::cmp_less_equal(number, count),
                 "there is no ", kind, " ", number);
}

absl::Status CheckLaunch(const v1::Task& task, const v1::ProgramExec& launch) {
  ABSL_RETURN_IF_ERROR(
      CheckNumber("program", launch.program(), task.programs_size()));
  for (const v1::Arg& arg : launch.args()) {
    if (!arg.has_buffer() && !arg.has_texture()) continue;
    ABSL_RETURN_IF_ERROR(CheckNumber(
        "buffer",
        arg.has_buffer() ? arg.buffer() : arg.texture().texture().buffer(),
        task.buffers_size()));
  }
  return absl::OkStatus();
}

absl::Status CheckCompare(const v1::Task& task, const v1::CompareStep& step) {
  ABSL_RETURN_IF_ERROR(
      CheckNumber("buffer", step.buffer(), task.buffers_size()));
  const size_t element = SizeOf(step.dtype());
  ABSL_RETURN_IF_ERROR(Require(element > 0, "a comparison needs a dtype"));
  ABSL_RETURN_IF_ERROR(
      Require(task.buffers(step.buffer() - 1).size() % element == 0,
              "the buffer is no whole number of elements"));
  return Require(step.absolute() >= 0 && step.relative() >= 0,
                 "a tolerance is 0 or more");
}

absl::Status CheckOpStep(const v1::Task& task, const v1::OpStep& step) {
  for (const auto* views : {&step.inputs(), &step.outputs()}) {
    for (const v1::TensorView& view : *views) {
      ABSL_RETURN_IF_ERROR(
          CheckNumber("buffer", view.buffer(), task.buffers_size()));
    }
  }
  return Require(step.op().inputs().empty() && step.op().outputs().empty(),
                 "an operation's inputs and outputs are those of its step");
}

absl::Status CheckReduce(const v1::Task& task, const v1::Reduce& step) {
  ABSL_RETURN_IF_ERROR(CheckNumber(
      "buffer",
      step.has_texture() ? step.texture().buffer() : step.elements().buffer(),
      task.buffers_size()));
  return CheckNumber("buffer", step.destination(), task.buffers_size());
}

absl::Status CheckStep(const v1::Task& task, const v1::TaskStep& step) {
  if (step.has_run()) return CheckLaunch(task, step.run());
  if (step.has_op()) return CheckOpStep(task, step.op());
  if (step.has_reduce()) return CheckReduce(task, step.reduce());
  if (step.has_compare()) return CheckCompare(task, step.compare());
  ABSL_RETURN_IF_ERROR(Require(step.has_time(), "the step has no kind"));
  const v1::TimeStep& time = step.time();
  ABSL_RETURN_IF_ERROR(
      Require(time.repeats() >= 1 &&
                  std::max(time.repeats(), time.warm_up()) <= kMaxTimedLaunches,
              "a timing takes from 1 to ", kMaxTimedLaunches,
              " repeats, and no more warm-up than that"));
  return CheckLaunch(task, time.launch());
}

absl::Status CheckName(const std::string& name) {
  return Require(name.size() <= kMaxTaskNameBytes,
                 "a name or a note is longer than ", kMaxTaskNameBytes,
                 " bytes");
}

}  // namespace

absl::Status CheckTask(const v1::Task& task) {
  ABSL_RETURN_IF_ERROR(CheckName(task.name()));
  if (task.has_timeout()) {
    ABSL_RETURN_IF_ERROR(
        CheckedDuration("timeout", task.timeout(), absl::Milliseconds(1))
            .status());
  }
  for (const v1::TaskProgram& program : task.programs()) {
    ABSL_RETURN_IF_ERROR(
        Require(!program.sources().empty(), "a program has no source"));
  }
  for (int i = 0; const v1::TaskStep& step : task.steps()) {
    if (const absl::Status status = CheckStep(task, step); !status.ok()) {
      return InContext(
          step.label().empty() ? absl::StrCat("step ", i) : step.label(),
          status);
    }
    ++i;
  }
  for (const v1::TaskOutput& output : task.outputs()) {
    ABSL_RETURN_IF_ERROR(
        CheckNumber("buffer", output.buffer(), task.buffers_size()));
    ABSL_RETURN_IF_ERROR(CheckName(output.name()));
    ABSL_RETURN_IF_ERROR(CheckName(output.note()));
  }
  return Require(task.outputs_size() <= kMaxTaskOutputs, "it has more than ",
                 kMaxTaskOutputs, " outputs");
}

void ForEachData(const v1::Task& task,
                 absl::FunctionRef<void(const v1::TaskData&, uint64_t)> visit) {
  for (const v1::TaskBuffer& buffer : task.buffers()) {
    visit(buffer.data(), buffer.size());
  }
  for (const v1::TaskStep& step : task.steps()) {
    if (!step.has_compare()) continue;
    visit(step.compare().reference(),
          task.buffers(step.compare().buffer() - 1).size());
  }
}

void ForEachBlob(const v1::Task& task,
                 absl::FunctionRef<void(const v1::Content&)> visit) {
  const auto if_blob = [&](const v1::Content& content) {
    if (IsBlob(content)) visit(content);
  };
  ForEachData(task, [&](const v1::TaskData& data, uint64_t) {
    if_blob(data.content());
  });
  for (const v1::TaskProgram& program : task.programs()) {
    for (const v1::ProgramAlloc& source : program.sources()) {
      if_blob(source.content());
      for (const auto& [name, header] : source.headers()) if_blob(header);
    }
  }
}

bool IsTimed(const v1::Task& task) {
  return std::ranges::any_of(task.steps(), [](const v1::TaskStep& step) {
    return step.has_time() || step.run().timed();
  });
}

bool IsIsolated(const v1::Task& task) {
  return task.isolated() || IsTimed(task) ||
         std::ranges::any_of(task.steps(), &v1::TaskStep::has_compare);
}

int SourceFor(const v1::TaskProgram& program, const v1::Device& device) {
  for (int i = 0; i < program.sources_size(); ++i) {
    if (absl::c_linear_search(device.languages(),
                              program.sources(i).language())) {
      return i;
    }
  }
  return -1;
}

std::string Canonical(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    std::ignore = message.SerializeToCodedStream(&coded);
  }
  return bytes;
}

DeviceNeeds::DeviceNeeds(const v1::Task& task) : selector_(task.device()) {
  for (const v1::TaskProgram& program : task.programs()) {
    std::set<int> languages;
    for (const v1::ProgramAlloc& source : program.sources()) {
      languages.insert(source.language());
    }
    languages_.insert(std::move(languages));
  }
}

bool DeviceNeeds::MetBy(const v1::Device& device) const {
  return Matches(selector_, device) &&
         std::ranges::all_of(languages_, [&](const std::set<int>& choice) {
           return std::ranges::any_of(device.languages(), [&](int language) {
             return choice.contains(language);
           });
         });
}

std::string DeviceNeeds::ToString() const {
  std::string text = Describe(selector_);
  for (const std::set<int>& choice : languages_) {
    absl::StrAppend(&text, ", that runs ",
                    absl::StrJoin(choice, " or ", [](std::string* out, int n) {
                      *out += NameOf(static_cast<v1::Language>(n));
                    }));
  }
  return text;
}

std::string DeviceNeeds::Key() const {
  std::string key;
  for (const std::set<int>& choice : languages_) {
    absl::StrAppend(&key, absl::StrJoin(choice, ","), ";");
  }
  return absl::StrCat(key, "|", Canonical(selector_));
}

std::vector<ReadyTask::Piece> ReadyTask::PiecesOf(
    const v1::TaskData& data) const {
  std::vector<Piece> pieces;
  if (data.has_content()) pieces.push_back({data.content()});
  for (const v1::OutputOfTask& from : data.outputs()) {
    pieces.push_back(inputs.at({from.task(), from.output()}));
  }
  return pieces;
}

Digest ReadyTask::CacheKey(const v1::Device& device) const {
  Hasher hasher;
  const auto add = [&](std::string_view kind, std::string_view bytes) {
    hasher.Update(absl::StrCat(kind, " ", bytes.size(), " "));
    hasher.Update(bytes);
  };
  const auto add_data = [&](const v1::TaskData& data) {
    for (const Piece& piece : PiecesOf(data)) {
      add("piece", Canonical(piece.content));
    }
  };
  add("release", Version());
  add("device", KindOf(device));
  add("timeout", Canonical(task.timeout()));
  for (const v1::TaskProgram& program : task.programs()) {
    add("program", Canonical(program.sources(SourceFor(program, device))));
  }
  for (const v1::TaskBuffer& buffer : task.buffers()) {
    add("buffer", absl::StrCat(buffer.size()));
    add_data(buffer.data());
  }
  for (v1::TaskStep step : task.steps()) {
    step.clear_label();
    if (step.has_compare()) {
      add("reference", "");
      add_data(step.compare().reference());
      step.mutable_compare()->clear_reference();
    }
    add("step", Canonical(step));
  }
  for (const v1::TaskOutput& output : task.outputs()) {
    add("output", absl::StrCat(output.buffer()));
  }
  return hasher.Finish();
}

void ReadyTask::Adopt(v1::TaskResult& result) const {
  result.set_task(index);
  result.set_name(task.name());
  for (int i = 0; v1::TaskOutput& output : *result.mutable_outputs()) {
    const v1::TaskOutput& asked = task.outputs(i++);
    output.set_buffer(asked.buffer());
    output.set_name(asked.name());
    output.set_note(asked.note());
  }
}

std::string KindOf(const v1::Device& device) {
  return absl::StrCat(device.api(), "\n", device.name(), "\n",
                      device.architecture(), "\n", device.driver(), "\n",
                      device.compilers(), "\n", NumericsOf(device), "\n",
                      absl::StrJoin(device.languages(), ","));
}

}  // namespace farshore
