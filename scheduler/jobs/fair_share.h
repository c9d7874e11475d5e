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

// A job's claim to one session on one device, in which its tasks run. The first
// three fields never change.
struct Grant {
  JobPtr job;
  std::shared_ptr<const v1::Device> device;
  std::string hardware;
  // The device was full, so the session waits in the admission queue.
  bool queued = false;
  // Since when it has its session.
  std::optional<absl::Time> opened;
  bool took_tasks = false;
  // Its session should not open, or should close after its running tasks. Read
  // without the lock.
  std::atomic<bool> revoked = false;
  // Its worker is being drained, which is no task's fault.
  bool draining = false;
  // Null unless it has its session.
  SessionLink* link = nullptr;
};

// The policy of which job gets a session on which device, and when it has to
// give one up. Tenants share equally. Within a tenant, priority counts, and
// then how little a job has lately had. It has no clock and no thread. Not
// thread-safe.
class FairShare {
 public:
  // How long a grant keeps its device while others want it.
  static constexpr absl::Duration kTurn = absl::Seconds(2);
  static constexpr size_t kMostNewGrantsPerRound = 64;

  // Revokes the grants that should yield, and returns new ones for the caller
  // to run. It also sets each job's `sessions` and `waiting_for`.
  std::vector<Grant*> Rebalance(const std::set<JobPtr>& running,
                                std::span<const DeviceOffer> offers,
                                absl::Time now);
  // Destroys a grant whose session has closed, or has failed with `outcome`.
  void Release(Grant& grant, const absl::Status& outcome, absl::Time now);
  // Revokes the grants of `job`, or else all, and cancels their running tasks.
  void Cancel(const JobPtr& job);

  bool has_grants() const { return !grants_.empty(); }
  // How many grants a job has.
  int GrantsOf(const JobPtr& job) { return jobs_[job].grants; }
  // What the running tasks on the grant's hardware need of its memory.
  uint64_t& MemoryInUse(const Grant& grant) {
    return loads_[grant.hardware].memory;
  }
  Locality& locality() { return locality_; }

 private:
  struct JobShare {
    // What it has lately had of the cluster, and is about to have.
    absl::Duration total() const { return service + (grants * kTurn); }

    // Its sessions' time, which decays, so that no job is owed much for long.
    absl::Duration service;
    int grants = 0;
    // Those of them that are about to take their first task.
    size_t opening = 0;
    // It gets no worse kind of device, since all its tasks have room on these.
    // Nothing: any kind will do.
    std::optional<DeviceTier> worst_tier;
    // Why its latest session did not open.
    std::string open_failure;
  };

  struct TenantShare {
    // The sum of its jobs', as of the latest Ranking.
    absl::Duration total;
    // When its quota last refused a session.
    absl::Time refused = absl::InfinitePast();
  };

  // What the grants on one piece of hardware take of it.
  struct Load {
    uint32_t grants = 0;
    uint64_t memory = 0;
    // After a failure.
    absl::Time closed_until = absl::InfinitePast();
  };

  // The running jobs, the most deserving first.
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

  // Of the latest Rebalance.
  absl::Time now_ = absl::InfinitePast();
  std::list<Grant> grants_;
  absl::flat_hash_map<JobPtr, JobShare> jobs_;
  absl::flat_hash_map<Tenant, TenantShare> tenants_;
  absl::flat_hash_map<std::string, Load> loads_;
  Locality locality_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_FAIR_SHARE_H_
