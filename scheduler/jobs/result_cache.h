#ifndef FARSHORE_SCHEDULER_JOBS_RESULT_CACHE_H_
#define FARSHORE_SCHEDULER_JOBS_RESULT_CACHE_H_

#include <span>

#include "scheduler/jobs/job_state.h"
#include "scheduler/scheduler.h"
#include "storage/job_catalog.h"

namespace farshore {

// Looks up each task whose inputs exist: it either has a result already, or
// becomes ready to run. JobStore adds results as it stores them.
class ResultCache {
 public:
  // All three must outlive it.
  ResultCache(Scheduler& scheduler, JobCatalog& catalog, JobState& state)
      : scheduler_(scheduler), catalog_(catalog), state_(state) {}

  static bool Covers(const JobRecord& job, const v1::Task& task) {
    return !job.request.no_cache() && !IsTimed(task);
  }

  // Looks up a few tasks of each job. While the catalog fails, they simply run.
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
