#ifndef FARSHORE_SCHEDULER_JOBS_TASK_QUEUE_H_
#define FARSHORE_SCHEDULER_JOBS_TASK_QUEUE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "farshore/internal/v1/stored.pb.h"
#include "scheduler/jobs/locality.h"
#include "scheduler/jobs/task.h"

namespace farshore {

// The tasks of a running job. Each waits for its inputs, is then `unblocked`,
// is looked up in the cache and `ready`, is taken by a session, and ends with
// its result. Not thread-safe.
class TaskQueue {
 public:
  // What the choice of a task goes by.
  struct Traits {
    AffinityKeys affinity;
    // The bytes of its buffers.
    uint64_t memory = 0;
    bool isolated = false;
    // It may not share a batch with others.
    bool alone = false;
    uint8_t retries = 0;
  };

  // Checks the tasks, and passes the blobs that they name to `visit`. The
  // errors are those of JobService.SubmitJob.
  static absl::StatusOr<std::unique_ptr<TaskQueue>> Create(
      internal::v1::SerializedTasks list,
      absl::FunctionRef<absl::Status(const v1::Content&)> visit);

  size_t size() const { return entries_.size(); }
  uint64_t bytes() const { return bytes_; }
  // Those of tasks without a result.
  std::vector<const DeviceNeeds*> Needs() const;
  const DeviceNeeds& NeedsOf(uint32_t index) const {
    return groups_[entries_[index].group].needs;
  }
  Traits& TraitsOf(uint32_t index) { return entries_[index].traits; }
  ReadyTask Resolve(uint32_t index) const;

  bool has_unblocked() const { return !unblocked_.empty(); }
  std::vector<ReadyTask> TakeUnblocked(size_t most);
  void MakeReady(const ReadyTask& ready);

  size_t ReadyFor(const v1::Device& device) const;
  // Of the next few that `device` can run, the one with the best locality.
  std::optional<uint32_t> Choose(const v1::Device& device,
                                 const Locality& locality) const;
  // For the result of Choose.
  void Take(uint32_t index);
  void PutBack(uint32_t index);
  // Puts it back at the first ReleaseDelayed after `until`.
  void PutBackAt(uint32_t index, absl::Time until) {
    delayed_.emplace(until, index);
  }
  void ReleaseDelayed(absl::Time now);

  void Complete(const v1::TaskResult& result);
  // The results of tasks that will never get their inputs, to be completed.
  std::vector<v1::TaskResult> TakeSkipped();

 private:
  struct Group {
    DeviceNeeds needs;
    std::deque<uint32_t> ready;
    size_t unfinished = 0;
  };
  struct Entry {
    Traits traits;
    uint32_t group = 0;
    // For how many other tasks.
    uint32_t waits = 0;
    // In `output_sizes_`.
    uint32_t first_output = 0;
    uint16_t outputs = 0;
    bool doomed = false;
    bool complete = false;
  };
  // For a task whose outputs others take.
  struct Supplier {
    std::vector<uint32_t> dependents;
    std::vector<v1::Content> outputs;
  };

  TaskQueue() = default;
  absl::Status Add(const v1::Task& task,
                   absl::flat_hash_map<std::string, uint32_t>& group_numbers);
  // For the latest entry.
  absl::Status Link(const v1::TaskData& data, uint64_t room);
  v1::Task Parse(uint32_t index) const;

  internal::v1::SerializedTasks list_;
  uint64_t bytes_ = 0;
  std::vector<Entry> entries_;
  std::vector<uint64_t> output_sizes_;
  std::vector<Group> groups_;
  absl::flat_hash_map<uint32_t, Supplier> suppliers_;
  // After a restart, both may have tasks that are complete.
  std::deque<uint32_t> unblocked_;
  std::multimap<absl::Time, uint32_t> delayed_;
  // Each with the task that failed.
  std::vector<std::pair<uint32_t, uint32_t>> doomed_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_TASK_QUEUE_H_
