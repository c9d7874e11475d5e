#ifndef FARSHORE_SCHEDULER_JOBS_JOBS_H_
#define FARSHORE_SCHEDULER_JOBS_JOBS_H_

#include <future>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "scheduler/jobs/job_store.h"
#include "scheduler/jobs/result_cache.h"

namespace farshore {

// Implements JobService's calls, and runs the dispatcher: a thread that stores
// results, queries the result cache, and starts a JobSession for each grant
// that FairShare makes. Thread-safe.
class Jobs {
 public:
  // Resumes the catalog's jobs. The arguments must outlive the result.
  static absl::StatusOr<std::unique_ptr<Jobs>> Create(Scheduler& scheduler,
                                                      JobCatalog& catalog);
  ~Jobs() { Stop(); }

  // Stops running tasks, which the next scheduler runs again.
  void Stop();

  absl::StatusOr<v1::Job> Submit(const Tenant& tenant,
                                 v1::SubmitJobRequest request,
                                 const v1::Owner& owner = {});
  // Waits for up to `wait` while the job runs.
  absl::StatusOr<v1::Job> Get(const Tenant& tenant, const std::string& id,
                              absl::Duration wait = absl::ZeroDuration());
  // The caller must have checked the right to `request.all_tenants`.
  v1::ListJobsResponse List(const Tenant& tenant,
                            const v1::ListJobsRequest& request);
  absl::StatusOr<v1::ListResultsResponse> ListResults(
      const Tenant& tenant, const v1::ListResultsRequest& request);
  // `reason` becomes the job's `cancel_reason`.
  absl::StatusOr<v1::Job> Cancel(const Tenant& tenant, const std::string& id,
                                 std::string reason = "");
  absl::StatusOr<v1::Job> Release(const Tenant& tenant, const std::string& id);
  // Nothing if there is no such job.
  std::optional<Tenant> TenantOf(const std::string& id);
  // How many jobs the other tenants have.
  size_t CountOutside(const Tenant& tenant);
  void Survey(internal::v1::Overview& overview);

 private:
  Jobs(Scheduler& scheduler, JobCatalog& catalog)
      : scheduler_(scheduler),
        state_{JobTable(scheduler.options().quotas)},
        store_(scheduler, catalog, state_),
        cache_(scheduler, catalog, state_) {}

  absl::StatusOr<JobPtr> Find(const Tenant& tenant, const std::string& id);
  absl::Status CheckDevices(const TaskQueue& queue);

  // These run on the dispatcher's thread.
  void Dispatch();
  absl::Status EndOverdue();
  void StartSessions(std::span<const DeviceOffer> offers);

  Scheduler& scheduler_;
  JobState state_;
  JobStore store_;
  ResultCache cache_;
  // Used only by the dispatcher. Destroying a future waits for its JobSession.
  std::list<std::future<void>> sessions_;
  std::thread dispatcher_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_JOBS_H_
