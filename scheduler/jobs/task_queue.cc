#include "scheduler/jobs/task_queue.h"

#include <algorithm>
#include <ranges>

#include "absl/memory/memory.h"
#include "absl/numeric/int128.h"
#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/batch.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "protocol/requests.h"

namespace farshore {

namespace {

// How far from a queue's front a task may be taken.
constexpr size_t kLookahead = 64;

absl::StatusOr<v1::Task> ParseChecked(const std::string& bytes) {
  if (bytes.size() > kMaxTaskBytes) {
    return absl::InvalidArgumentError(absl::StrCat("it takes more than ",
                                                   FormatBytes(kMaxTaskBytes),
                                                   "; give its data as blobs"));
  }
  v1::Task task;
  if (!task.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("it is no serialised Task");
  }
  const size_t with_unknown_fields = task.ByteSizeLong();
  task.DiscardUnknownFields();
  ABSL_RETURN_IF_ERROR(
      CheckAllKnown(task.ByteSizeLong() == with_unknown_fields));
  ABSL_RETURN_IF_ERROR(CheckTask(task));
  return task;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TaskQueue>> TaskQueue::Create(
    internal::v1::SerializedTasks list,
    absl::FunctionRef<absl::Status(const v1::Content&)> visit) {
  if (list.tasks().empty() || std::cmp_greater(list.tasks_size(), kMaxTasks)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a job has from 1 to ", kMaxTasks, " tasks, not ", list.tasks_size()));
  }
  auto queue = absl::WrapUnique(new TaskQueue);
  queue->entries_.reserve(list.tasks_size());
  absl::flat_hash_map<std::string, uint32_t> group_numbers;
  for (size_t index = 0; const std::string& bytes : list.tasks()) {
    const absl::StatusOr<v1::Task> task = ParseChecked(bytes);
    absl::Status status =
        task.ok() ? queue->Add(*task, group_numbers) : task.status();
    if (status.ok()) {
      ForEachBlob(*task,
                  [&](const v1::Content& blob) { status.Update(visit(blob)); });
    }
    if (!status.ok()) return InContext(absl::StrCat("task ", index), status);
    queue->bytes_ += bytes.size();
    ++index;
  }
  queue->list_ = std::move(list);
  return queue;
}

absl::Status TaskQueue::Add(
    const v1::Task& task,
    absl::flat_hash_map<std::string, uint32_t>& group_numbers) {
  DeviceNeeds needs(task);
  const auto [group, is_new] =
      group_numbers.try_emplace(needs.Key(), groups_.size());
  if (is_new) groups_.push_back({std::move(needs)});
  if (groups_.size() > kMaxDeviceNeeds) {
    return absl::InvalidArgumentError(
        absl::StrCat("the job's tasks have more than ", kMaxDeviceNeeds,
                     " different needs of a device"));
  }
  ++groups_[group->second].unfinished;

  absl::uint128 memory = 0;
  for (const v1::TaskBuffer& buffer : task.buffers()) memory += buffer.size();
  if (memory > INT64_MAX) {
    return absl::InvalidArgumentError("its buffers are too large to add up");
  }
  const bool isolated = IsIsolated(task);
  entries_.push_back(
      {.traits = {.memory = static_cast<uint64_t>(memory),
                  .isolated = isolated,
                  .alone = isolated},
       .group = group->second,
       .first_output = static_cast<uint32_t>(output_sizes_.size()),
       .outputs = static_cast<uint16_t>(task.outputs_size())});
  for (const v1::TaskOutput& output : task.outputs()) {
    output_sizes_.push_back(task.buffers(output.buffer() - 1).size());
  }
  absl::Status linked;
  ForEachData(task, [&](const v1::TaskData& data, uint64_t size) {
    linked.Update(Link(data, size));
  });
  if (entries_.back().waits == 0) unblocked_.push_back(entries_.size() - 1);
  return linked;
}

absl::Status TaskQueue::Link(const v1::TaskData& data, uint64_t room) {
  if (data.has_content() && !data.outputs().empty()) {
    return absl::InvalidArgumentError("data has both `content` and `outputs`");
  }
  const uint32_t index = entries_.size() - 1;
  for (const v1::OutputOfTask& from : data.outputs()) {
    if (from.task() >= index ||
        from.output() >= entries_[from.task()].outputs) {
      return absl::InvalidArgumentError(
          absl::StrCat("task ", from.task(),
                       " is no earlier one with an output ", from.output()));
    }
    const uint64_t size =
        output_sizes_[entries_[from.task()].first_output + from.output()];
    if (size > room) {
      return absl::InvalidArgumentError(
          "a buffer is smaller than the outputs that it takes");
    }
    room -= size;
    std::vector<uint32_t>& dependents = producers_[from.task()].dependents;
    if (dependents.empty() || dependents.back() != index) {
      dependents.push_back(index);
      ++entries_.back().waits;
    }
  }
  return absl::OkStatus();
}

v1::Task TaskQueue::Parse(uint32_t index) const {
  v1::Task task;
  // Create has parsed it before.
  std::ignore = task.ParseFromString(list_.tasks(index));
  return task;
}

std::vector<const DeviceNeeds*> TaskQueue::Needs() const {
  std::vector<const DeviceNeeds*> all;
  for (const Group& group : groups_) {
    if (group.unfinished > 0) all.push_back(&group.needs);
  }
  return all;
}

ReadyTask TaskQueue::Resolve(uint32_t index) const {
  ReadyTask ready{index, Parse(index)};
  ForEachData(ready.task, [&](const v1::TaskData& data, uint64_t) {
    for (const v1::OutputOfTask& from : data.outputs()) {
      ready.inputs[{from.task(), from.output()}] = {
          producers_.at(from.task()).outputs.at(from.output()),
          output_sizes_[entries_[from.task()].first_output + from.output()]};
    }
  });
  return ready;
}

std::vector<ReadyTask> TaskQueue::TakeUnblocked(size_t most) {
  std::vector<ReadyTask> taken;
  for (; !unblocked_.empty() && taken.size() < most; unblocked_.pop_front()) {
    if (!entries_[unblocked_.front()].complete) {
      taken.push_back(Resolve(unblocked_.front()));
    }
  }
  return taken;
}

void TaskQueue::MakeReady(const ReadyTask& ready) {
  Entry& entry = entries_[ready.index];
  AffinityKeys& affinity = entry.traits.affinity;
  uint64_t largest = 0;
  for (const v1::TaskBuffer& buffer : ready.task.buffers()) {
    for (const ReadyTask::Piece& piece : ready.PiecesOf(buffer.data())) {
      if (IsBlob(piece.content) && buffer.size() > largest) {
        largest = buffer.size();
        affinity.blob = absl::HashOf(BlobOf(piece.content));
      }
    }
  }
  for (const v1::TaskProgram& program : ready.task.programs()) {
    affinity.programs =
        absl::HashOf(affinity.programs, Canonical(program.sources(0)));
  }
  groups_[entry.group].ready.push_back(ready.index);
}

size_t TaskQueue::ReadyFor(const v1::Device& device) const {
  size_t count = 0;
  for (const Group& group : groups_) {
    if (!group.ready.empty() && group.needs.MetBy(device)) {
      count += group.ready.size();
    }
  }
  return count;
}

std::optional<uint32_t> TaskQueue::Choose(const v1::Device& device,
                                          const Locality& locality) const {
  std::optional<uint32_t> best;
  int best_score = -1;
  for (const Group& group : groups_) {
    if (group.ready.empty() || !group.needs.MetBy(device)) continue;
    for (const uint32_t index : group.ready | std::views::take(kLookahead)) {
      const int score =
          locality.Score(device.worker(), entries_[index].traits.affinity);
      if (score == Locality::kBest) return index;
      if (score > best_score)
        std::tie(best, best_score) = std::pair(index, score);
    }
  }
  return best;
}

void TaskQueue::Take(uint32_t index) {
  std::deque<uint32_t>& ready = groups_[entries_[index].group].ready;
  ready.erase(std::ranges::find(ready, index));
}

void TaskQueue::PutBack(uint32_t index) {
  groups_[entries_[index].group].ready.push_front(index);
}

void TaskQueue::ReleaseDelayed(absl::Time now) {
  while (!delayed_.empty() && delayed_.begin()->first <= now) {
    PutBack(delayed_.extract(delayed_.begin()).mapped());
  }
}

void TaskQueue::Complete(const v1::TaskResult& result) {
  Entry& entry = entries_.at(result.task());
  entry.complete = true;
  --groups_[entry.group].unfinished;
  const auto producer = producers_.find(result.task());
  if (producer == producers_.end()) return;
  if (result.verdict() == v1::VERDICT_SUCCEEDED) {
    for (const v1::TaskOutput& output : result.outputs()) {
      producer->second.outputs.push_back(output.content());
    }
    for (const uint32_t index : producer->second.dependents) {
      if (--entries_[index].waits == 0) unblocked_.push_back(index);
    }
    return;
  }
  for (std::vector<uint32_t> failed = {result.task()}; !failed.empty();) {
    const auto next = producers_.find(failed.back());
    failed.pop_back();
    if (next == producers_.end()) continue;
    for (const uint32_t index : next->second.dependents) {
      if (std::exchange(entries_[index].skipped, true)) continue;
      to_skip_.emplace_back(index, result.task());
      failed.push_back(index);
    }
  }
}

std::vector<v1::TaskResult> TaskQueue::TakeSkipped() {
  std::vector<v1::TaskResult> skipped;
  for (const auto& [index, cause] : std::exchange(to_skip_, {})) {
    if (entries_[index].complete) continue;
    v1::TaskResult& result = skipped.emplace_back();
    result.set_task(index);
    result.set_name(Parse(index).name());
    result.set_verdict(v1::VERDICT_SKIPPED);
    result.set_message(absl::StrCat("it depends on task ", cause, " (",
                                    Parse(cause).name(), "), which failed"));
  }
  return skipped;
}

}  // namespace farshore
