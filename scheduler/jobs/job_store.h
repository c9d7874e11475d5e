#ifndef FARSHORE_SCHEDULER_JOBS_JOB_STORE_H_
#define FARSHORE_SCHEDULER_JOBS_JOB_STORE_H_

#include "absl/functional/function_ref.h"
#include "scheduler/jobs/job_state.h"
#include "scheduler/scheduler.h"
#include "storage/catalog/job_catalog.h"

namespace farshore {

// Keeps the jobs in memory in step with the catalog: a change is applied in
// memory only after it is stored. Calls block for as long as the catalog does.
// Thread-safe.
class JobStore {
 public:
  // The arguments must outlive this object.
  JobStore(Scheduler& scheduler, JobCatalog& catalog, JobState& state)
      : scheduler_(scheduler), catalog_(catalog), state_(state) {}

  // Loads the catalog's jobs into memory.
  absl::Status Load();
  // Reads and checks a job's tasks, and pins their inputs.
  absl::Status LoadTasks(JobRecord& job, bool inputs_must_exist);
  // Stores a new job, or returns the job that an identical request created.
  absl::StatusOr<v1::Job> Insert(const JobPtr& job);
  // Does nothing to a job that has ended.
  absl::StatusOr<v1::Job> End(const JobPtr& job, v1::JobState state,
                              std::string_view cancel_reason = "");
  absl::StatusOr<v1::Job> Release(const JobPtr& job);
  // Stores all of JobState::finished, in one transaction.
  absl::Status StoreResults();
  absl::StatusOr<v1::ListResultsResponse> ListResults(
      const v1::Job& job, const v1::ListResultsRequest& request);
  // Deletes the jobs and the cached results that are past their lifetimes.
  absl::Status DropOld();

 private:
  absl::Time WallNow() const { return scheduler_.options().wall_clock(); }
  absl::Status Resume(internal::v1::StoredJob stored);
  // Replays an unreleased job's results, and pins their outputs.
  absl::Status LoadResults(JobRecord& job);
  // For a job that release 0.2.0 released, whose row has no failures.
  absl::Status MigrateFailures(JobRecord& job);
  // Runs `change` on a copy of the job's state, stores it, and then applies it.
  absl::StatusOr<v1::Job> Update(
      const JobPtr& job, absl::FunctionRef<absl::Status(v1::Job&)> change)
      ABSL_LOCKS_EXCLUDED(write_mu_, state_.mu);
  void Apply(const JobPtr& job, v1::Job info)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  void AddSkipped(const JobPtr& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);

  Scheduler& scheduler_;
  JobCatalog& catalog_;
  JobState& state_;
  // Held from reading a job's state until its new one is applied. Taken before
  // `state_.mu`.
  absl::Mutex write_mu_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_JOB_STORE_H_
