#ifndef FARSHORE_SCHEDULER_JOBS_JOB_SESSION_H_
#define FARSHORE_SCHEDULER_JOBS_JOB_SESSION_H_

#include <span>
#include <vector>

#include "scheduler/jobs/job_state.h"
#include "scheduler/jobs/task_runner.h"
#include "scheduler/scheduler.h"

namespace farshore {

// The life of one grant's session: it opens, takes its job's tasks until the
// grant is revoked or none is left, and closes.
class JobSession {
 public:
  // All three must outlive Run.
  JobSession(Scheduler& scheduler, JobState& state, Grant& grant)
      : scheduler_(scheduler), state_(state), grant_(grant) {}

  // Blocks, and then releases the grant.
  void Run();

 private:
  absl::Status OpenAndFeed();
  void Feed(TaskRunner& runner);
  // Waits a moment if there is none. `memory` gets what they need at a time.
  std::vector<ReadyTask> TakeTasks(size_t most, uint64_t& memory);
  // An empty `results` gives the tasks back, to be run alone.
  void Finish(std::span<const ReadyTask> tasks,
              std::vector<v1::TaskResult> results);

  Scheduler& scheduler_;
  JobState& state_;
  Grant& grant_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_JOB_SESSION_H_
