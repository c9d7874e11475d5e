#ifndef FARSHORE_SCHEDULER_JOBS_RESULT_CACHE_H_
#define FARSHORE_SCHEDULER_JOBS_RESULT_CACHE_H_

#include <span>

#include "scheduler/jobs/job_state.h"
#include "scheduler/scheduler.h"
#include "storage/catalog/job_catalog.h"

namespace farshore {

// Looks up each unblocked task in the result cache. A hit finishes the task,
// and a miss makes it ready to run. JobStore adds results to the cache.
class ResultCache {
 public:
  // The arguments must outlive this object.
  ResultCache(Scheduler& scheduler, JobCatalog& catalog, JobState& state)
      : scheduler_(scheduler), catalog_(catalog), state_(state) {}

  static bool Covers(const JobRecord& job, const v1::Task& task) {
    return !job.request.no_cache() && !IsTimed(task);
  }

  // Looks up a few tasks of each job. A catalog error counts as a miss.
  absl::Status LookUpUnblocked(std::span<const DeviceOffer> offers);

 private:
  absl::StatusOr<std::optional<FinishedTask>> Find(
      const JobPtr& job, const ReadyTask& ready,
      std::span<const v1::Device* const> kinds);

  Scheduler& scheduler_;
  JobCatalog& catalog_;
  JobState& state_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_RESULT_CACHE_H_
