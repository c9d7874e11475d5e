#ifndef FARSHORE_SCHEDULER_JOBS_JOB_STATE_H_
#define FARSHORE_SCHEDULER_JOBS_JOB_STATE_H_

#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "scheduler/jobs/fair_share.h"

namespace farshore {

// A task's result on its way to the catalog.
struct FinishedTask {
  JobPtr job;
  v1::TaskResult result;
  // The result's key in the result cache, if it should be cached.
  std::optional<Digest> key;
  Contents::Pins pins;
};

// The state that the components of Jobs share, under one lock. No I/O is done
// while that lock is held.
struct JobState {
  JobTable table ABSL_GUARDED_BY(mu);
  absl::Mutex mu;
  FairShare shares ABSL_GUARDED_BY(mu);
  std::vector<FinishedTask> finished ABSL_GUARDED_BY(mu);
  bool dispatcher_has_work ABSL_GUARDED_BY(mu) = false;
  bool stopping ABSL_GUARDED_BY(mu) = false;
};

// Keeps a result's outputs from eviction. Fails if an output is gone.
inline absl::Status PinOutputs(const Contents& store,
                               const v1::TaskResult& result,
                               Contents::Pins& pins) {
  absl::Status status;
  for (const v1::TaskOutput& output : result.outputs()) {
    status.Update(store.Pin(output.content(), pins));
  }
  return status;
}

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_JOB_STATE_H_
