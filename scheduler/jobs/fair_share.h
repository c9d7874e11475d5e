#ifndef FARSHORE_SCHEDULER_JOBS_FAIR_SHARE_H_
#define FARSHORE_SCHEDULER_JOBS_FAIR_SHARE_H_

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "scheduler/jobs/job_table.h"
#include "scheduler/jobs/locality.h"
#include "scheduler/workers/worker_registry.h"

namespace farshore {

// A job's right to one session on one device, in which the job's tasks run. The
// first three fields never change.
struct Grant {
  JobPtr job;
  std::shared_ptr<const v1::Device> device;
  std::string hardware;
  // The device was full, so the session waits in the admission queue.
  bool queued = false;
  // When the session opened.
  std::optional<absl::Time> opened;
  bool took_tasks = false;
  // The session should not open, or should close after its running tasks. Read
  // without the lock.
  std::atomic<bool> revoked = false;
  // The worker is draining, so a lost task does not use up a retry.
  bool draining = false;
  // Null unless the session is open.
  SessionLink* link = nullptr;
};

// Decides which job gets a session on which device, and when a job is
// preempted. Tenants share equally. Within a tenant, higher priority goes
// first, and then the job with the least recent usage. Has no clock and no
// thread. Not thread-safe.
class FairShare {
 public:
  // How long a grant keeps its device while others want it.
  static constexpr absl::Duration kTimeSlice = absl::Seconds(2);
  static constexpr size_t kMaxNewGrantsPerRound = 64;

  // Revokes the grants that should yield, and returns new grants for the caller
  // to run. Also sets each job's `sessions` and `waiting_for`.
  std::vector<Grant*> Rebalance(const std::set<JobPtr>& running,
                                std::span<const DeviceOffer> offers,
                                absl::Time now);
  // Destroys a grant whose session has closed, or has failed with `outcome`.
  void Release(Grant& grant, const absl::Status& outcome, absl::Time now);
  // Revokes the grants of `job` (of all jobs if null), and cancels their tasks.
  void Cancel(const JobPtr& job);

  bool has_grants() const { return !grants_.empty(); }
  int GrantsOf(const JobPtr& job) { return jobs_[job].grants; }
  // The bytes that running tasks need on the grant's hardware.
  uint64_t& MemoryInUse(const Grant& grant) {
    return loads_[grant.hardware].memory;
  }
  Locality& locality() { return locality_; }

 private:
  struct JobShare {
    // Recent usage, plus one time slice for each current grant.
    absl::Duration total() const { return service + (grants * kTimeSlice); }

    // Session time used. It decays, so that old usage soon stops counting.
    absl::Duration service;
    int grants = 0;
    // How many of the grants are about to take their first task.
    size_t opening = 0;
    // The job gets no device of a worse tier, since all its tasks have room on
    // this tier or better. Unset: any tier will do.
    std::optional<DeviceTier> worst_tier;
    // Why the job's latest session failed to open.
    std::string open_failure;
  };

  struct TenantShare {
    // The sum of the tenant's JobShare::total(), as of the latest Ranking.
    absl::Duration total;
    // When the tenant's quota last refused a session.
    absl::Time refused = absl::InfinitePast();
  };

  // What the grants on one physical device use.
  struct Load {
    uint32_t grants = 0;
    uint64_t memory = 0;
    // After a session fails here, no grants are made until this time.
    absl::Time closed_until = absl::InfinitePast();
  };

  // The running jobs, in the order in which they get devices.
  std::vector<JobPtr> Ranking(const std::set<JobPtr>& running);
  // Whether a job has tasks for one more session on `device`.
  bool Wants(const JobPtr& job, const v1::Device& device) const;
  std::optional<DeviceTier> WorstTierFor(const JobRecord& job,
                                         std::span<const DeviceOffer> offers);
  const DeviceOffer* BestOffer(const JobPtr& job,
                               std::span<const DeviceOffer> offers,
                               bool may_queue);
  std::vector<Grant*> NewGrants(const std::set<JobPtr>& running,
                                std::span<const DeviceOffer> offers);
  bool ShouldYield(const Grant& grant, const DeviceOffer* offer,
                   std::span<const JobPtr> ranking) const;

  // The time passed to the latest Rebalance.
  absl::Time now_ = absl::InfinitePast();
  std::list<Grant> grants_;
  absl::flat_hash_map<JobPtr, JobShare> jobs_;
  absl::flat_hash_map<Tenant, TenantShare> tenants_;
  absl::flat_hash_map<std::string, Load> loads_;
  Locality locality_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_FAIR_SHARE_H_
