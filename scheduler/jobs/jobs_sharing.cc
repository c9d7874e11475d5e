// Which job gets a lane on which device, and when it has to give one up.

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "common/clock.h"
#include "scheduler/jobs/jobs.h"

namespace farshore {

namespace {

// While one task compiles or copies, another keeps the device busy.
constexpr uint32_t kLanesPerDevice = 2;
// Lanes that wait among the opens for a full device.
constexpr int kMostQueuedLanes = 64;
constexpr int kMostNewLanesPerRound = 64;
// In this time a job's service fades to a third.
constexpr absl::Duration kMemory = absl::Seconds(10);
// How long a tenant opens no lane, once its quota has refused one.
constexpr absl::Duration kQuotaPause = absl::Milliseconds(500);

}  // namespace

absl::Duration Jobs::Record::Share() const { return service + (lanes * kTurn); }

bool Jobs::Record::Wants(const v1::Device& device) const {
  return (!worst_tier || TierOf(device) <= *worst_tier) &&
         queue->ReadyFor(device) > opening;
}

void Jobs::ShareDevices(const std::vector<Scheduler::Offer>& offers) {
  JoinEndedLanes();
  const absl::MutexLock lock(mu_);
  if (stopping_) return;
  const absl::Time now = MonotonicNow();
  const double kept = std::exp(
      -absl::FDivDuration(now - std::exchange(last_shared_, now), kMemory));
  for (const JobPtr& job : running_) {
    job->queue->Wake(now);
    job->worst_tier = WorstTierFor(*job, offers);
    job->service =
        (job->service * kept) + (kMemory * (1 - kept) * job->info.sessions());
  }
  StartLanes(offers);

  absl::flat_hash_map<std::string_view, const Scheduler::Offer*> by_device;
  for (const Scheduler::Offer& offer : offers) {
    by_device[offer.device->id()] = &offer;
  }
  const std::vector<JobPtr> ranking = Ranking();
  for (const JobPtr& job : ranking) {
    job->info.clear_sessions();
    job->info.set_waiting_for(job->open_failure);
    for (const DeviceNeeds* needs : job->queue->Needs()) {
      if (std::ranges::none_of(offers, [&](const Scheduler::Offer& offer) {
            return !offer.closed && needs->MetBy(*offer.device);
          })) {
        job->info.set_waiting_for(
            absl::StrCat("a worker with a device (", needs->ToString(), ")"));
      }
    }
  }
  for (Lane& lane : lanes_) {
    if (!lane.job->running()) continue;
    const Scheduler::Offer* offer = by_device[lane.device->id()];
    lane.unwanted = ShouldYield(lane, offer, ranking);
    if (offer) lane.draining = offer->closed;
    if (lane.link) lane.job->info.set_sessions(lane.job->info.sessions() + 1);
  }
  absl::erase_if(loads_, [now](const auto& entry) {
    return entry.second.lanes == 0 && entry.second.closed_until < now;
  });
}

std::vector<Jobs::JobPtr> Jobs::Ranking() {
  for (auto& [name, tenant] : tenants_) tenant.share = absl::ZeroDuration();
  for (const JobPtr& job : running_)
    tenants_[job->tenant].share += job->Share();
  std::vector<JobPtr> ranking(running_.begin(), running_.end());
  std::ranges::sort(
      ranking, {}, [&](const JobPtr& job) ABSL_SHARED_LOCKS_REQUIRED(mu_) {
        return std::tuple(tenants_.at(job->tenant).share,
                          -int64_t{job->request.priority()}, job->Share(),
                          std::string_view(job->info.job_id()));
      });
  return ranking;
}

std::optional<DeviceTier> Jobs::WorstTierFor(
    const Record& job, std::span<const Scheduler::Offer> offers) {
  const absl::Time now = MonotonicNow();
  std::optional<DeviceTier> worst;
  for (const DeviceNeeds* needs : job.queue->Needs()) {
    std::optional<DeviceTier> best;
    for (const Scheduler::Offer& offer : offers) {
      const DeviceTier tier = TierOf(*offer.device);
      if ((!best || tier < *best) && !offer.closed && !offer.full &&
          now >= loads_[offer.hardware].closed_until &&
          needs->MetBy(*offer.device)) {
        best = tier;
      }
    }
    if (!best) return std::nullopt;
    worst = std::max(worst, best);
  }
  return worst;
}

const Scheduler::Offer* Jobs::BestOffer(
    const Record& job, std::span<const Scheduler::Offer> offers,
    bool may_queue) {
  const absl::Time now = MonotonicNow();
  if (now - tenants_[job.tenant].refused < kQuotaPause) return nullptr;
  const Scheduler::Offer* best = nullptr;
  // Lower is better.
  std::tuple<bool, DeviceTier, bool, int, uint32_t> best_rank;
  for (const Scheduler::Offer& offer : offers) {
    const v1::Device& device = *offer.device;
    const Load& load = loads_[offer.hardware];
    if (offer.closed || (offer.full && !may_queue) || now < load.closed_until ||
        load.lanes >= std::min(kLanesPerDevice, offer.max_sessions) ||
        !job.Wants(device)) {
      continue;
    }
    const Luggage& next =
        job.queue->TraitsOf(*job.queue->Choose(device, locality_)).luggage;
    const decltype(best_rank) rank(offer.full, TierOf(device), load.lanes > 0,
                                   -locality_.Score(device.worker(), next),
                                   offer.sessions);
    if (!best || rank < best_rank)
      std::tie(best, best_rank) = std::pair(&offer, rank);
  }
  return best;
}

void Jobs::StartLanes(const std::vector<Scheduler::Offer>& offers) {
  auto queued = std::ranges::count_if(
      lanes_, [](const Lane& lane) { return !lane.opened && !lane.opening; });
  for (int started = 0; started < kMostNewLanesPerRound; ++started) {
    const Scheduler::Offer* offer = nullptr;
    const std::vector<JobPtr> ranking = Ranking();
    const auto job = std::ranges::find_if(
        ranking, [&](const JobPtr& each) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
          offer = BestOffer(*each, offers, queued < kMostQueuedLanes);
          return offer != nullptr;
        });
    if (job == ranking.end()) return;
    Lane& lane = lanes_.emplace_back(*job, offer->device, offer->hardware);
    lane.opening = !offer->full;
    if (lane.opening) {
      ++lane.job->opening;
    } else {
      ++queued;
    }
    ++lane.job->lanes;
    ++loads_[lane.hardware].lanes;
    lane.thread = std::thread(&Jobs::RunLane, this, std::ref(lane));
  }
  stirred_ = true;
}

bool Jobs::ShouldYield(const Lane& lane, const Scheduler::Offer* offer,
                       std::span<const JobPtr> ranking) const {
  const Record& job = *lane.job;
  if (!offer || offer->closed) return true;
  if (!lane.opened && job.queue->ReadyFor(*lane.device) == 0) return true;
  const bool had_its_turn =
      lane.opened && MonotonicNow() - *lane.opened > kTurn;
  if (had_its_turn && offer->awaited) return true;
  const TenantRecord& own = tenants_.at(job.tenant);
  const auto goes_first = [&](const Record& rival) ABSL_SHARED_LOCKS_REQUIRED(
                              mu_) {
    if (const TenantRecord& other = tenants_.at(rival.tenant); &other != &own) {
      // One that is at its quota could not take the device.
      return had_its_turn && other.share + (2 * kTurn) < own.share &&
             MonotonicNow() - other.refused > 4 * kQuotaPause;
    }
    if (rival.request.priority() != job.request.priority()) {
      return rival.request.priority() > job.request.priority();
    }
    return had_its_turn && rival.Share() + (2 * kTurn) < job.Share();
  };
  for (const JobPtr& rival : ranking) {
    if (!goes_first(*rival)) continue;
    // The rival may want the hardware through its other API.
    for (const auto& device : offer->faces) {
      if (rival->Wants(*device)) return true;
    }
  }
  return false;
}

void Jobs::JoinEndedLanes() {
  std::list<Lane> ended;
  {
    const absl::MutexLock lock(mu_);
    for (auto it = lanes_.begin(); it != lanes_.end();) {
      const auto lane = it++;
      if (lane->done) ended.splice(ended.end(), lanes_, lane);
    }
  }
  for (Lane& lane : ended) lane.thread.join();
}

}  // namespace farshore
