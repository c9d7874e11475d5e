// How results reach the catalog, and how the cache gives them.

#include <algorithm>
#include <iterator>

#include "absl/container/flat_hash_set.h"
#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/limits.h"
#include "scheduler/jobs/jobs.h"

namespace farshore {

namespace {

// Of each job in one round, so that lanes and results do not wait for a large
// one.
constexpr size_t kLookupsPerRound = 256;

void Count(const v1::TaskResult& result, v1::Job& job) {
  if (result.verdict() == v1::VERDICT_SUCCEEDED) {
    job.set_succeeded(job.succeeded() + 1);
  } else {
    job.set_failed(job.failed() + 1);
  }
  if (result.cached()) job.set_cached(job.cached() + 1);
  if (job.succeeded() + job.failed() < job.tasks()) return;
  job.set_state(job.failed() == 0 ? v1::JOB_STATE_SUCCEEDED
                                  : v1::JOB_STATE_FAILED);
  job.clear_waiting_for();
  *job.mutable_end_time() = ToTimestamp(absl::Now());
}

// One device of each kind that meets `needs`.
std::vector<const v1::Device*> KindsFor(
    const DeviceNeeds& needs, const std::vector<Scheduler::Offer>& offers) {
  std::vector<const v1::Device*> kinds;
  absl::flat_hash_set<std::string> seen;
  for (const Scheduler::Offer& offer : offers) {
    if (needs.MetBy(*offer.device) &&
        seen.insert(KindOf(*offer.device)).second) {
      kinds.push_back(offer.device.get());
    }
  }
  return kinds;
}

}  // namespace

void Jobs::Dispatch() {
  constexpr absl::Duration kRound = absl::Milliseconds(250);
  constexpr absl::Duration kCleaningPeriod = absl::Hours(1);
  const auto stopping = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return stopping_;
  };
  const auto has_work = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return stopping_ || stirred_;
  };
  absl::Time next_cleaning = MonotonicNow();
  absl::Duration rest;
  for (absl::Status status;;) {
    {
      const absl::MutexLock lock(mu_);
      mu_.AwaitWithTimeout(absl::Condition(&stopping),
                           status.ok() ? rest : kRound);
      mu_.AwaitWithTimeout(absl::Condition(&has_work),
                           status.ok() && running_.empty() && lanes_.empty()
                               ? kCleaningPeriod
                               : kRound);
      if (stopping_) break;
      stirred_ = false;
    }
    const std::vector<Scheduler::Offer> offers = scheduler_.Offers();
    status = StoreResults();
    status.Update(AskCache(offers));
    const absl::Time start = MonotonicNow();
    status.Update(EndOverdue());
    ShareDevices(offers);
    // Those go through all jobs, so with many they must not run for every
    // event.
    rest = std::min(8 * (MonotonicNow() - start), kRound);
    if (MonotonicNow() >= next_cleaning) {
      status.Update(DropOld());
      if (status.ok()) next_cleaning = MonotonicNow() + kCleaningPeriod;
    }
    if (!status.ok()) {
      ABSL_LOG_EVERY_N_SEC(WARNING, 10) << "jobs wait: " << status.message();
    }
  }

  const auto all_done = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return std::ranges::all_of(lanes_, &Lane::done);
  };
  mu_.LockWhen(absl::Condition(&all_done));
  mu_.unlock();
  JoinEndedLanes();
  StoreResults().IgnoreError();
}

absl::Status Jobs::StoreResults() {
  const absl::MutexLock writing(write_mu_);
  std::vector<Finished> finished;
  std::map<JobPtr, v1::Job> infos;
  JobCatalog::Change change;
  {
    const absl::MutexLock lock(mu_);
    finished.swap(finished_);
    std::erase_if(finished,
                  [](const Finished& one) { return !one.job->running(); });
    for (const auto& [job, result, key, pins] : finished) {
      v1::Job& info = infos.try_emplace(job, job->info).first->second;
      change.results.push_back(
          {info.job_id(), info.succeeded() + info.failed(), &result});
      if (key) change.cached.push_back({job->tenant, *key, &result});
      Count(result, info);
    }
  }
  if (finished.empty()) return absl::OkStatus();
  for (const auto& [job, info] : infos)
    change.jobs.push_back(job->Stored(info));
  absl::Status committed = catalog_.Commit(change, absl::Now());

  const absl::MutexLock lock(mu_);
  if (!committed.ok()) {
    // In front, so that each gets the same place if the commit did get through.
    std::ranges::move(finished_, std::back_inserter(finished));
    finished_.swap(finished);
    return committed;
  }
  for (auto& [job, result, key, pins] : finished) {
    job->queue->Complete(result);
    job->NoteIfFailure(result);
    TenantRecord& tenant = tenants_[job->tenant];
    ++(result.verdict() != v1::VERDICT_SUCCEEDED ? tenant.failed
       : result.cached()                         ? tenant.cached
                                                 : tenant.succeeded);
    for (BlobHold& pin : pins) job->outputs.push_back(std::move(pin));
  }
  for (auto& [job, info] : infos) {
    AddSkipped(job);
    Apply(job, std::move(info));
  }
  return committed;
}

void Jobs::AddSkipped(const JobPtr& job) {
  for (v1::TaskResult& result : job->queue->TakeSkipped()) {
    finished_.push_back({job, std::move(result)});
    stirred_ = true;
  }
}

absl::Status Jobs::AskCache(const std::vector<Scheduler::Offer>& offers) {
  // What the cache has depends on the devices.
  if (offers.empty()) return absl::OkStatus();
  std::vector<JobPtr> running;
  mu_.lock();
  std::ranges::copy_if(
      running_, std::back_inserter(running),
      [](const JobPtr& job) { return job->queue->has_unblocked(); });
  mu_.unlock();
  absl::Status status;
  for (const JobPtr& job : running) {
    std::shared_ptr<TaskQueue> queue;
    std::vector<ReadyTask> tasks;
    {
      const absl::MutexLock lock(mu_);
      queue = job->queue;
      if (queue) tasks = queue->TakeUnblocked(kLookupsPerRound);
    }
    absl::flat_hash_map<const DeviceNeeds*, std::vector<const v1::Device*>>
        kinds;
    for (const ReadyTask& ready : tasks) {
      const DeviceNeeds* needs = &queue->NeedsOf(ready.index);
      if (!kinds.contains(needs)) kinds[needs] = KindsFor(*needs, offers);
      // While the cache is out of reach, tasks simply run.
      absl::StatusOr<std::optional<Finished>> cached = std::nullopt;
      if (status.ok()) cached = FromCache(job, ready, kinds[needs]);
      status.Update(cached.status());
      const absl::MutexLock lock(mu_);
      if (cached.ok() && *cached) {
        finished_.push_back(**std::move(cached));
      } else {
        queue->MakeReady(ready);
      }
      stirred_ = true;
    }
  }
  return status;
}

absl::StatusOr<std::optional<Jobs::Finished>> Jobs::FromCache(
    const JobPtr& job, const ReadyTask& ready,
    std::span<const v1::Device* const> kinds) {
  if (job->request.no_cache() || IsTimed(ready.task)) return std::nullopt;
  for (const v1::Device* device : kinds) {
    ABSL_ASSIGN_OR_RETURN(
        std::optional<v1::TaskResult> found,
        catalog_.FindCached(job->tenant, ready.CacheKey(*device)));
    if (!found) continue;
    Finished finished{job, *std::move(found)};
    // The store may have evicted its outputs.
    if (!PinOutputs(job->tenant, finished.result, finished.pins).ok()) continue;
    finished.result.set_cached(true);
    ready.Adopt(finished.result);
    return finished;
  }
  return std::nullopt;
}

absl::Status Jobs::PinOutputs(const Tenant& tenant,
                              const v1::TaskResult& result,
                              Contents::Pins& pins) const {
  const Contents store(scheduler_.blobs(), tenant);
  absl::Status status;
  for (const v1::TaskOutput& output : result.outputs()) {
    status.Update(store.Pin(output.content(), pins));
  }
  return status;
}

absl::Status Jobs::EndOverdue() {
  std::vector<std::pair<Tenant, std::string>> overdue;
  {
    const absl::MutexLock lock(mu_);
    for (const JobPtr& job : running_) {
      if (job->request.has_timeout() &&
          absl::Now() - FromTimestamp(job->info.create_time()) >
              FromProto(job->request.timeout())) {
        overdue.emplace_back(job->tenant, job->info.job_id());
      }
    }
  }
  for (const auto& [tenant, id] : overdue) {
    ABSL_RETURN_IF_ERROR(End(tenant, id, v1::JOB_STATE_TIMED_OUT).status());
  }
  return absl::OkStatus();
}

absl::Status Jobs::DropOld() {
  const absl::Time now = absl::Now();
  const absl::MutexLock writing(write_mu_);
  std::vector<JobPtr> old;
  {
    const absl::MutexLock lock(mu_);
    for (const auto& [key, job] : jobs_) {
      if (!job->running() &&
          now - FromTimestamp(job->info.end_time()) >= kJobLifetime) {
        old.push_back(job);
      }
    }
  }
  for (const JobPtr& job : old) {
    // First, so that a job that the catalog still has is tried again.
    ABSL_RETURN_IF_ERROR(catalog_.DeleteJob(job->info.job_id()));
    const absl::MutexLock lock(mu_);
    if (!job->info.released()) --tenants_[job->tenant].unreleased;
    by_request_.erase({job->tenant, job->request.request_id()});
    jobs_.erase({job->tenant, job->info.job_id()});
  }
  return catalog_.DropCachedBefore(now - kCachedResultLifetime);
}

}  // namespace farshore
