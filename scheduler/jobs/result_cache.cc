#include "scheduler/jobs/result_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore {

namespace {

// Per job, so that a large job does not delay other work.
constexpr size_t kLookupsPerRound = 256;

// One device of each kind that meets `needs`.
std::vector<const v1::Device*> KindsFor(const DeviceNeeds& needs,
                                        std::span<const DeviceOffer> offers) {
  std::vector<const v1::Device*> kinds;
  absl::flat_hash_set<std::string> seen;
  for (const DeviceOffer& offer : offers) {
    if (needs.MetBy(*offer.device) &&
        seen.insert(KindOf(*offer.device)).second) {
      kinds.push_back(offer.device.get());
    }
  }
  return kinds;
}

}  // namespace

absl::Status ResultCache::LookUpUnblocked(std::span<const DeviceOffer> offers) {
  // Cache keys include the kind of device, so lookups wait for a worker.
  if (offers.empty()) return absl::OkStatus();
  std::vector<JobPtr> running;
  state_.mu.lock();
  std::ranges::copy_if(
      state_.table.running(), std::back_inserter(running),
      [](const JobPtr& job) { return job->queue->has_unblocked(); });
  state_.mu.unlock();
  absl::Status status;
  for (const JobPtr& job : running) {
    std::shared_ptr<TaskQueue> queue;
    std::vector<ReadyTask> tasks;
    {
      const absl::MutexLock lock(state_.mu);
      queue = job->queue;
      if (queue) tasks = queue->TakeUnblocked(kLookupsPerRound);
    }
    absl::flat_hash_map<const DeviceNeeds*, std::vector<const v1::Device*>>
        kinds;
    for (const ReadyTask& ready : tasks) {
      const DeviceNeeds* needs = &queue->NeedsOf(ready.index);
      if (!kinds.contains(needs)) kinds[needs] = KindsFor(*needs, offers);
      absl::StatusOr<std::optional<FinishedTask>> cached = std::nullopt;
      if (status.ok() || !ready.task.input_error().empty()) {
        cached = Find(job, ready, kinds[needs]);
      }
      status.Update(cached.status());
      const absl::MutexLock lock(state_.mu);
      if (cached.ok() && *cached) {
        state_.finished.push_back(**std::move(cached));
      } else {
        queue->MakeReady(ready);
      }
      state_.dispatcher_has_work = true;
    }
  }
  return status;
}

absl::StatusOr<std::optional<FinishedTask>> ResultCache::Find(
    const JobPtr& job, const ReadyTask& ready,
    std::span<const v1::Device* const> kinds) {
  // Such a task's result is known without running it, as a cached one is.
  if (!ready.task.input_error().empty()) {
    FinishedTask failed{job};
    failed.result.set_verdict(v1::VERDICT_UNREADABLE);
    failed.result.set_message(
        CleanText(ready.task.input_error(), kMaxErrorBytes));
    ready.Adopt(failed.result);
    return failed;
  }
  if (!Covers(*job, ready.task)) return std::nullopt;
  for (const v1::Device* device : kinds) {
    ABSL_ASSIGN_OR_RETURN(
        std::optional<v1::TaskResult> found,
        catalog_.FindCached(job->tenant, ready.CacheKey(*device)));
    if (!found) continue;
    FinishedTask finished{job, *std::move(found)};
    // The store may have evicted the cached outputs.
    if (!PinOutputs({scheduler_.blobs(), job->tenant}, finished.result,
                    finished.pins)
             .ok())
      continue;
    finished.result.set_cached(true);
    ready.Adopt(finished.result);
    return finished;
  }
  return std::nullopt;
}

}  // namespace farshore
