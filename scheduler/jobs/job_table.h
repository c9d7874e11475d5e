#ifndef FARSHORE_SCHEDULER_JOBS_JOB_TABLE_H_
#define FARSHORE_SCHEDULER_JOBS_JOB_TABLE_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "farshore/internal/v1/overview.pb.h"
#include "protocol/quota.h"
#include "scheduler/jobs/task_queue.h"
#include "storage/blobs/contents.h"

namespace farshore {

// One job. `tenant` and `request` never change; JobState::mu guards the rest
// once the job is in its table.
struct JobRecord {
  bool running() const { return info.state() == v1::JOB_STATE_RUNNING; }
  // The job's catalog row, with `with_info` as its state.
  internal::v1::StoredJob Stored(v1::Job with_info) const;
  void NoteIfFailure(const v1::TaskResult& result);
  // Whether some failed results belong in `failures`, and are not there.
  bool LacksFailures() const;

  Tenant tenant;
  v1::SubmitJobRequest request;
  v1::Job info;
  // Null once the job has ended.
  std::shared_ptr<TaskQueue> queue;
  Contents::Pins inputs;
  Contents::Pins outputs;
  // The first few failed results, with shortened messages.
  std::vector<v1::TaskResult> failures;
};
using JobPtr = std::shared_ptr<JobRecord>;

// All jobs, in memory, and the limits on how many there may be. Not
// thread-safe.
class JobTable {
 public:
  explicit JobTable(Quotas quotas) : quotas_(std::move(quotas)) {}

  // Returns the job that an identical request created, or null if a new job is
  // allowed. Fails if a limit or quota forbids one.
  absl::StatusOr<JobPtr> Admit(const JobRecord& job);
  void Add(const JobPtr& job);
  // Sets a job's state, once stored. Returns true if that ends the job.
  bool Apply(const JobPtr& job, v1::Job info);
  void CountResult(const Tenant& tenant, const v1::TaskResult& result);
  void Remove(const JobPtr& job);

  absl::StatusOr<JobPtr> Find(const Tenant& tenant,
                              const std::string& id) const;
  // Nothing if there is no such job.
  std::optional<Tenant> TenantOf(const std::string& id) const;
  size_t CountOutside(const Tenant& tenant) const;
  const std::set<JobPtr>& running() const { return running_; }
  std::vector<JobPtr> EndedBefore(absl::Time time) const;
  v1::ListJobsResponse List(const Tenant& tenant,
                            const v1::ListJobsRequest& request) const;
  void Survey(internal::v1::Overview& overview) const;

 private:
  struct TenantCounts {
    // These count jobs.
    size_t jobs = 0;
    size_t unreleased = 0;
    // These count tasks.
    uint64_t succeeded = 0;
    uint64_t failed = 0;
    uint64_t cached = 0;
  };

  const Quotas quotas_;
  // Descending, so the newest job comes first.
  std::map<std::string, JobPtr, std::greater<>> by_id_;
  // Keyed by tenant and id, descending, so a tenant's newest job comes first.
  std::map<std::pair<Tenant, std::string>, JobPtr, std::greater<>> jobs_;
  absl::flat_hash_map<std::pair<Tenant, std::string>, JobPtr> by_request_;
  std::set<JobPtr> running_;
  absl::flat_hash_map<Tenant, TenantCounts> tenants_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_JOB_TABLE_H_
