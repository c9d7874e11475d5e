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

// The tasks of a running job. A task waits for its inputs, becomes `unblocked`,
// becomes `ready` after a miss in the result cache, is taken by a session, and
// completes with a result. Not thread-safe.
class TaskQueue {
 public:
  // What scheduling needs to know about a task.
  struct Traits {
    AffinityKeys affinity;
    // The total size of the task's buffers.
    uint64_t memory = 0;
    bool isolated = false;
    // The task may not share a batch with other tasks.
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
  // The distinct device needs of the unfinished tasks.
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
  // The task with the best locality among the next few that `device` can run.
  std::optional<uint32_t> Choose(const v1::Device& device,
                                 const Locality& locality) const;
  // Removes a task that Choose returned from the ready queue.
  void Take(uint32_t index);
  void PutBack(uint32_t index);
  // Requeues the task at the first ReleaseDelayed after `until`.
  void PutBackAt(uint32_t index, absl::Time until) {
    delayed_.emplace(until, index);
  }
  void ReleaseDelayed(absl::Time now);

  void Complete(const v1::TaskResult& result);
  // Returns a SKIPPED result for each task that depends on a failed task. The
  // caller passes them to Complete.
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
    // How many other tasks this task still waits for.
    uint32_t waits = 0;
    // An index into `output_sizes_`.
    uint32_t first_output = 0;
    uint16_t outputs = 0;
    bool skipped = false;
    bool complete = false;
  };
  // A task whose outputs are inputs of other tasks.
  struct Producer {
    std::vector<uint32_t> dependents;
    std::vector<v1::Content> outputs;
  };

  TaskQueue() = default;
  absl::Status Add(const v1::Task& task,
                   absl::flat_hash_map<std::string, uint32_t>& group_numbers);
  // Makes the last entry depend on the tasks whose outputs `data` uses.
  absl::Status Link(const v1::TaskData& data, uint64_t room);
  v1::Task Parse(uint32_t index) const;

  internal::v1::SerializedTasks list_;
  uint64_t bytes_ = 0;
  std::vector<Entry> entries_;
  std::vector<uint64_t> output_sizes_;
  std::vector<Group> groups_;
  absl::flat_hash_map<uint32_t, Producer> producers_;
  // After a restart, `unblocked_` and `to_skip_` may hold completed tasks.
  std::deque<uint32_t> unblocked_;
  std::multimap<absl::Time, uint32_t> delayed_;
  // Pairs of a task to skip and the failed task that it depends on.
  std::vector<std::pair<uint32_t, uint32_t>> to_skip_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_TASK_QUEUE_H_
