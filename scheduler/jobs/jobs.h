#ifndef FARSHORE_SCHEDULER_JOBS_JOBS_H_
#define FARSHORE_SCHEDULER_JOBS_JOBS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/clock.h"
#include "farshore/v1/job_service.pb.h"
#include "scheduler/jobs/locality.h"
#include "scheduler/jobs/task_queue.h"
#include "scheduler/scheduler.h"
#include "storage/job_catalog.h"

namespace farshore {

class Workbench;

// Runs jobs. A *lane* is a session that runs one job's tasks, with a thread
// that feeds it. One more thread stores results, asks the cache, and decides
// which job gets which lane. A result counts once the catalog has it.
// Thread-safe.
class Jobs {
 public:
  // Goes on with the catalog's jobs. Both must outlive the result.
  static absl::StatusOr<std::unique_ptr<Jobs>> Create(Scheduler& scheduler,
                                                      JobCatalog& catalog);
  ~Jobs() { Stop(); }

  // Stops running tasks, which the next scheduler runs again.
  void Stop();

  // JobService's calls: jobs.cc.

  absl::StatusOr<v1::Job> Submit(const Tenant& tenant,
                                 v1::SubmitJobRequest request);
  // Waits for up to `wait` while the job runs.
  absl::StatusOr<v1::Job> Get(const Tenant& tenant, const std::string& id,
                              absl::Duration wait = absl::ZeroDuration());
  v1::ListJobsResponse List(const Tenant& tenant,
                            const v1::ListJobsRequest& request);
  absl::StatusOr<v1::ListResultsResponse> ListResults(
      const Tenant& tenant, const v1::ListResultsRequest& request);
  absl::StatusOr<v1::Job> Cancel(const Tenant& tenant, const std::string& id);
  absl::StatusOr<v1::Job> Release(const Tenant& tenant, const std::string& id);
  void Survey(internal::v1::Overview& overview);

 private:
  // Guarded by `mu_`, but for `tenant` and `request`, which never change.
  struct Record {
    bool running() const { return info.state() == v1::JOB_STATE_RUNNING; }
    internal::v1::StoredJob Stored(v1::Job with_info) const;
    // What it has lately had of the cluster, and is about to have.
    absl::Duration Share() const;
    // Whether it has tasks for one more lane on `device`.
    bool Wants(const v1::Device& device) const;
    void NoteIfFailure(const v1::TaskResult& result);

    Tenant tenant;
    v1::SubmitJobRequest request;
    v1::Job info;
    // Null once it has ended.
    std::shared_ptr<TaskQueue> queue;
    Contents::Pins inputs;
    Contents::Pins outputs;
    // Its sessions' time, which fades, so that no job is owed much for long.
    absl::Duration service;
    // It opens no lane on a worse kind of device, since all its tasks have room
    // on these. Nothing: any kind will do.
    std::optional<DeviceTier> worst_tier;
    int lanes = 0;
    // Those of them that are about to take their first task.
    size_t opening = 0;
    // Why its latest lane did not open.
    std::string open_failure;
    // The first few, shortened.
    std::vector<v1::TaskResult> failures;
  };
  using JobPtr = std::shared_ptr<Record>;

  struct TenantRecord {
    // The sum of its jobs', as of the latest Ranking.
    absl::Duration share;
    // When its quota last refused a lane.
    absl::Time refused = absl::InfinitePast();
    // Its jobs.
    size_t unreleased = 0;
    // Its tasks.
    uint64_t succeeded = 0;
    uint64_t failed = 0;
    uint64_t cached = 0;
  };

  // A result on its way to the catalog.
  struct Finished {
    JobPtr job;
    v1::TaskResult result;
    // Under which the cache gets it.
    std::optional<Digest> key;
    Contents::Pins pins;
  };

  // What the lanes on one piece of hardware take of it.
  struct Load {
    uint32_t lanes = 0;
    uint64_t memory = 0;
    // After a failure.
    absl::Time closed_until = absl::InfinitePast();
  };

  // Guarded by `mu_`, but for the first three, which never change, and
  // `unwanted`.
  struct Lane {
    JobPtr job;
    std::shared_ptr<const v1::Device> device;
    std::string hardware;
    // It counts in its job's `opening`.
    bool opening = false;
    // Since when it has a session. Until then it may be in the queue of opens.
    std::optional<absl::Time> opened;
    // It should not open, or should close after its running tasks.
    std::atomic<bool> unwanted = false;
    // Its worker is being drained, which is no task's fault.
    bool draining = false;
    SessionLink* link = nullptr;
    bool done = false;
    std::thread thread;
  };

  Jobs(Scheduler& scheduler, JobCatalog& catalog)
      : scheduler_(scheduler), catalog_(catalog) {}

  // Reads and checks a job's tasks, and pins their inputs.
  absl::Status LoadTasks(Record& job, bool inputs_must_exist);
  absl::Status Resume(internal::v1::StoredJob stored);
  absl::Status CheckDevices(const TaskQueue& queue);
  // The job that the same request made earlier, or null if there is room for a
  // new one.
  absl::StatusOr<JobPtr> Admit(const Record& job)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Add(const JobPtr& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<JobPtr> Find(const Tenant& tenant, const std::string& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Stores what `change` makes of a job's state, and then applies it.
  absl::StatusOr<v1::Job> Update(
      const Tenant& tenant, const std::string& id,
      absl::FunctionRef<absl::Status(v1::Job&)> change)
      ABSL_LOCKS_EXCLUDED(write_mu_, mu_);
  absl::StatusOr<v1::Job> End(const Tenant& tenant, const std::string& id,
                              v1::JobState state);
  void Apply(const JobPtr& job, v1::Job info)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // The one thread's work: jobs_results.cc.

  void Dispatch();
  absl::Status StoreResults() ABSL_LOCKS_EXCLUDED(write_mu_, mu_);
  absl::Status AskCache(const std::vector<Scheduler::Offer>& offers);
  absl::StatusOr<std::optional<Finished>> FromCache(
      const JobPtr& job, const ReadyTask& ready,
      std::span<const v1::Device* const> kinds);
  absl::Status PinOutputs(const Tenant& tenant, const v1::TaskResult& result,
                          Contents::Pins& pins) const;
  absl::Status EndOverdue();
  absl::Status DropOld();
  void AddSkipped(const JobPtr& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // Which job gets which device: jobs_sharing.cc.

  void ShareDevices(const std::vector<Scheduler::Offer>& offers)
      ABSL_LOCKS_EXCLUDED(mu_);
  // The running jobs, the most deserving first. Priorities count only within a
  // tenant.
  std::vector<JobPtr> Ranking() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // See Record::worst_tier.
  std::optional<DeviceTier> WorstTierFor(
      const Record& job, std::span<const Scheduler::Offer> offers)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  const Scheduler::Offer* BestOffer(const Record& job,
                                    std::span<const Scheduler::Offer> offers,
                                    bool may_queue)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void StartLanes(const std::vector<Scheduler::Offer>& offers)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool ShouldYield(const Lane& lane, const Scheduler::Offer* offer,
                   std::span<const JobPtr> ranking) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  void JoinEndedLanes() ABSL_LOCKS_EXCLUDED(mu_);

  // A lane's thread: jobs_lane.cc.

  void RunLane(Lane& lane);
  absl::Status OpenAndFeed(Lane& lane);
  void Feed(Lane& lane, Workbench& bench);
  // Waits a moment if there is none. `memory` gets what they need at a time.
  std::vector<ReadyTask> TakeTasks(Lane& lane, size_t most, bool fresh,
                                   uint64_t& memory);
  // An empty `results` gives the tasks back, to be run alone.
  void Finish(Lane& lane, std::span<const ReadyTask> tasks,
              std::vector<v1::TaskResult> results);

  // How long a lane keeps its device while others want it.
  static constexpr absl::Duration kTurn = absl::Seconds(2);

  Scheduler& scheduler_;
  JobCatalog& catalog_;

  // Held from reading a job's state until its new one is applied.
  absl::Mutex write_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  absl::Mutex mu_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  // The one thread has something to do.
  bool stirred_ ABSL_GUARDED_BY(mu_) = false;
  // By tenant and id, which puts a tenant's newest first.
  std::map<std::pair<Tenant, std::string>, JobPtr, std::greater<>> jobs_
      ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<std::pair<Tenant, std::string>, JobPtr> by_request_
      ABSL_GUARDED_BY(mu_);
  std::set<JobPtr> running_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<Tenant, TenantRecord> tenants_ ABSL_GUARDED_BY(mu_);

  std::vector<Finished> finished_ ABSL_GUARDED_BY(mu_);
  std::list<Lane> lanes_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<std::string, Load> loads_ ABSL_GUARDED_BY(mu_);
  absl::Time last_shared_ ABSL_GUARDED_BY(mu_) = MonotonicNow();
  Locality locality_ ABSL_GUARDED_BY(mu_);
  std::thread dispatcher_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_JOBS_H_
