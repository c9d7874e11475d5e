#include "scheduler/jobs/fair_share.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "common/text.h"
#include "protocol/limits.h"

namespace farshore {

namespace {

// While one task compiles or copies, another keeps the device busy.
constexpr uint32_t kGrantsPerDevice = 2;
// Grants that wait in the admission queue for a full device.
constexpr int kMaxQueuedGrants = 64;
// In this time a job's service decays to about a third.
constexpr absl::Duration kDecayTime = absl::Seconds(10);
// How long a tenant gets no grant, once its quota has refused a session.
constexpr absl::Duration kQuotaPause = absl::Milliseconds(500);

}  // namespace

std::vector<Grant*> FairShare::Rebalance(const std::set<JobPtr>& running,
                                         std::span<const DeviceOffer> offers,
                                         absl::Time now) {
  const double kept =
      std::exp(-absl::FDivDuration(now - std::exchange(now_, now), kDecayTime));
  absl::erase_if(jobs_, [](const auto& entry) {
    return !entry.first->running() && entry.second.grants == 0;
  });
  absl::erase_if(loads_, [now](const auto& entry) {
    return entry.second.grants == 0 && entry.second.closed_until < now;
  });
  for (const JobPtr& job : running) {
    job->queue->ReleaseDelayed(now);
    JobShare& share = jobs_[job];
    share.worst_tier = WorstTierFor(*job, offers);
    share.service = (share.service * kept) +
                    (kDecayTime * (1 - kept) * job->info.sessions());
    share.opening = 0;
  }
  for (const Grant& grant : grants_) {
    JobShare& share = jobs_[grant.job];
    if (grant.opened) share.open_failure.clear();
    if (!grant.queued && !grant.took_tasks) ++share.opening;
  }
  std::vector<Grant*> granted = NewGrants(running, offers);

  const std::vector<JobPtr> ranking = Ranking(running);
  for (const JobPtr& job : ranking) {
    job->info.clear_sessions();
    job->info.set_waiting_for(jobs_[job].open_failure);
    for (const DeviceNeeds* needs : job->queue->Needs()) {
      if (std::ranges::none_of(offers, [&](const DeviceOffer& offer) {
            return !offer.closed && needs->MetBy(*offer.device);
          })) {
        job->info.set_waiting_for(
            absl::StrCat("a worker with a device (", needs->ToString(), ")"));
      }
    }
  }
  absl::flat_hash_map<std::string_view, const DeviceOffer*> by_device;
  for (const DeviceOffer& offer : offers)
    by_device[offer.device->id()] = &offer;
  for (Grant& grant : grants_) {
    if (!grant.job->running()) continue;
    const DeviceOffer* offer = by_device[grant.device->id()];
    grant.revoked = ShouldYield(grant, offer, ranking);
    if (offer) grant.draining = offer->closed;
    if (grant.link)
      grant.job->info.set_sessions(grant.job->info.sessions() + 1);
  }
  return granted;
}

void FairShare::Release(Grant& grant, const absl::Status& outcome,
                        absl::Time now) {
  constexpr absl::Duration kPauseAfterFailure = absl::Seconds(1);
  JobShare& share = jobs_[grant.job];
  Load& load = loads_[grant.hardware];
  if (grant.opened) share.open_failure.clear();
  if (!outcome.ok() && !absl::IsCancelled(outcome)) {
    if (IsOverQuota(outcome)) {
      tenants_[grant.job->tenant].refused = now;
    } else {
      load.closed_until = now + kPauseAfterFailure;
    }
    share.open_failure = absl::StrCat(
        "a session: ", CleanText(outcome.message(), kMaxTaskNameBytes));
  }
  --share.grants;
  --load.grants;
  grants_.remove_if([&](const Grant& each) { return &each == &grant; });
}

void FairShare::Cancel(const JobPtr& job) {
  for (Grant& grant : grants_) {
    if (job && grant.job != job) continue;
    grant.revoked = true;
    if (grant.link) grant.link->Cancel();
  }
}

std::vector<JobPtr> FairShare::Ranking(const std::set<JobPtr>& running) {
  for (auto& [name, tenant] : tenants_) tenant.total = absl::ZeroDuration();
  for (const JobPtr& job : running)
    tenants_[job->tenant].total += jobs_[job].total();
  std::vector<JobPtr> ranking(running.begin(), running.end());
  std::ranges::sort(ranking, {}, [&](const JobPtr& job) {
    return std::tuple(tenants_.at(job->tenant).total,
                      -int64_t{job->request.priority()}, jobs_.at(job).total(),
                      std::string_view(job->info.job_id()));
  });
  return ranking;
}

bool FairShare::Wants(const JobPtr& job, const v1::Device& device) const {
  const JobShare& share = jobs_.at(job);
  return (!share.worst_tier || TierOf(device) <= *share.worst_tier) &&
         job->queue->ReadyFor(device) > share.opening;
}

std::optional<DeviceTier> FairShare::WorstTierFor(
    const JobRecord& job, std::span<const DeviceOffer> offers) {
  std::optional<DeviceTier> worst;
  for (const DeviceNeeds* needs : job.queue->Needs()) {
    std::optional<DeviceTier> best;
    for (const DeviceOffer& offer : offers) {
      const DeviceTier tier = TierOf(*offer.device);
      if ((!best || tier < *best) && !offer.closed && !offer.full &&
          now_ >= loads_[offer.hardware].closed_until &&
          needs->MetBy(*offer.device)) {
        best = tier;
      }
    }
    if (!best) return std::nullopt;
    worst = std::max(worst, best);
  }
  return worst;
}

const DeviceOffer* FairShare::BestOffer(const JobPtr& job,
                                        std::span<const DeviceOffer> offers,
                                        bool may_queue) {
  if (now_ - tenants_[job->tenant].refused < kQuotaPause) return nullptr;
  const DeviceOffer* best = nullptr;
  // Lower is better.
  std::tuple<bool, DeviceTier, bool, int, uint32_t> best_rank;
  for (const DeviceOffer& offer : offers) {
    const v1::Device& device = *offer.device;
    const Load& load = loads_[offer.hardware];
    if (offer.closed || (offer.full && !may_queue) ||
        now_ < load.closed_until ||
        load.grants >= std::min(kGrantsPerDevice, offer.max_sessions) ||
        !Wants(job, device)) {
      continue;
    }
    const AffinityKeys& next =
        job->queue->TraitsOf(*job->queue->Choose(device, locality_)).affinity;
    const decltype(best_rank) rank(offer.full, TierOf(device), load.grants > 0,
                                   -locality_.Score(device.worker(), next),
                                   offer.sessions);
    if (!best || rank < best_rank)
      std::tie(best, best_rank) = std::pair(&offer, rank);
  }
  return best;
}

std::vector<Grant*> FairShare::NewGrants(const std::set<JobPtr>& running,
                                         std::span<const DeviceOffer> offers) {
  auto queued = std::ranges::count_if(grants_, [](const Grant& grant) {
    return grant.queued && !grant.opened;
  });
  std::vector<Grant*> granted;
  while (granted.size() < kMaxNewGrantsPerRound) {
    const DeviceOffer* offer = nullptr;
    const std::vector<JobPtr> ranking = Ranking(running);
    const auto job = std::ranges::find_if(ranking, [&](const JobPtr& each) {
      offer = BestOffer(each, offers, queued < kMaxQueuedGrants);
      return offer != nullptr;
    });
    if (job == ranking.end()) break;
    granted.push_back(&grants_.emplace_back(*job, offer->device,
                                            offer->hardware, offer->full));
    JobShare& share = jobs_[*job];
    ++share.grants;
    ++loads_[offer->hardware].grants;
    if (offer->full) {
      ++queued;
    } else {
      ++share.opening;
    }
  }
  return granted;
}

bool FairShare::ShouldYield(const Grant& grant, const DeviceOffer* offer,
                            std::span<const JobPtr> ranking) const {
  const JobPtr& job = grant.job;
  if (!offer || offer->closed) return true;
  if (!grant.opened && job->queue->ReadyFor(*grant.device) == 0) return true;
  const bool slice_expired = grant.opened && now_ - *grant.opened > kTimeSlice;
  if (slice_expired && offer->awaited) return true;

  const auto goes_first = [&](const JobPtr& rival) {
    if (rival->tenant != job->tenant) {
      const TenantShare& other = tenants_.at(rival->tenant);
      // A tenant that is at its quota could not take the device.
      return slice_expired &&
             other.total + (2 * kTimeSlice) < tenants_.at(job->tenant).total &&
             now_ - other.refused > 4 * kQuotaPause;
    }
    if (rival->request.priority() != job->request.priority()) {
      return rival->request.priority() > job->request.priority();
    }
    return slice_expired &&
           jobs_.at(rival).total() + (2 * kTimeSlice) < jobs_.at(job).total();
  };
  return std::ranges::any_of(ranking, [&](const JobPtr& rival) {
    // The rival may want the hardware through its other API.
    return goes_first(rival) &&
           std::ranges::any_of(offer->siblings, [&](const auto& device) {
             return Wants(rival, *device);
           });
  });
}

}  // namespace farshore
