#include "scheduler/sessions/admission_queue.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/text.h"
#include "google/protobuf/util/message_differencer.h"
#include "protocol/latency.h"
#include "protocol/limits.h"

namespace farshore {

absl::Time AdmissionQueue::FirstArrival(const Waiter& waiter) const {
  const std::string& id = waiter.requests[0].request_id();
  if (id.empty()) return waiter.arrived;
  // The resend may come before the earlier call is seen to have broken.
  for (const Waiter* other : waiters_) {
    if (other->tenant == waiter.tenant &&
        other->requests[0].request_id() == id) {
      return other->arrived;
    }
  }
  for (const Withdrawn& other : withdrawn_) {
    if (other.tenant == waiter.tenant && other.request_id == id) {
      return other.arrived;
    }
  }
  return waiter.arrived;
}

void AdmissionQueue::Add(Waiter& waiter) {
  waiter.arrived = FirstArrival(waiter);
  if (waiters_.empty()) workers_.placement().StartRound();
  {
    const std::vector<Booking> held = HoldRoomForUnplaced();
    TryPlace(waiter);
  }
  if (waiter.outcome) return;
  if (waiters_.size() >= kMaxQueuedOpens) {
    waiter.outcome = absl::ResourceExhaustedError(
        absl::StrCat(kMaxQueuedOpens, " opens are waiting already; try later"));
  } else if (const uint64_t most = quotas_(waiter.tenant).sessions();
             most > 0 && CountOf(waiter.tenant) >= most) {
    // Without this limit, one tenant could fill the queue.
    waiter.outcome = OverQuota(waiter.tenant, absl::StrCat(most, " sessions"),
                               "as many opens are waiting already");
  } else {
    const auto later = [&](const Waiter* other) {
      return other->arrived > waiter.arrived;
    };
    waiters_.insert(std::ranges::find_if(waiters_, later), &waiter);
  }
}

void AdmissionQueue::Withdraw(Waiter& waiter) {
  waiters_.remove(&waiter);
  if (withdrawn_.size() == kMaxQueuedOpens) withdrawn_.pop_front();
  withdrawn_.emplace_back(waiter.tenant, waiter.requests[0].request_id(),
                          waiter.arrived);
  Serve();
}

void AdmissionQueue::Wake(SessionRecord& session) {
  const internal::v1::SessionSpec& spec = session.spec();
  const absl::Status allowed =
      CheckQuota(spec.tenant(), spec.request(), /*count=*/1, spec.memory());
  if (!allowed.ok()) {
    session.waiting_for = absl::StrCat("its quota: ", allowed.message());
    return;
  }
  sessions_.SetParked(session, false);
  NoteUnplaced(session.id());
}

size_t AdmissionQueue::CountOf(const Tenant& tenant) const {
  return std::ranges::count_if(
      waiters_, [&](const Waiter* waiter) { return waiter->tenant == tenant; });
}

void AdmissionQueue::Serve() {
  workers_.placement().StartRound();
  absl::erase_if(unplaced_, [&](const std::string& id) {
    const SessionRecord* session = sessions_.Find(id);
    return !session || !session->unplaced();
  });
  if (waiters_.empty()) return;
  const std::vector<Booking> held = HoldRoomForUnplaced();
  // The tenant with the fewest sessions goes first, and each tenant's opens
  // keep their order.
  waiters_.sort([&](const Waiter* a, const Waiter* b) {
    return a->tenant != b->tenant && sessions_.UsageOf(a->tenant).sessions <
                                         sessions_.UsageOf(b->tenant).sessions;
  });
  for (Waiter* waiter : waiters_) TryPlace(*waiter);
  waiters_.remove_if(
      [](const Waiter* waiter) { return waiter->outcome.has_value(); });
}

std::vector<Booking> AdmissionQueue::HoldRoomForUnplaced() {
  std::vector<Booking> held;
  for (const std::string& id : unplaced_) {
    const SessionRecord* session = sessions_.Find(id);
    if (!session || session->ended() || session->booking || session->next)
      continue;
    if (const absl::StatusOr<Candidate> place = workers_.placement().Choose(
            session->Needs(), /*will_wait=*/false,
            /*avoid=*/{}, session->RequiredNumerics());
        place.ok()) {
      held.emplace_back(*place, session->demand());
    }
  }
  return held;
}

void AdmissionQueue::TryPlace(Waiter& waiter) {
  const v1::OpenSessionRequest& request = waiter.requests[0];
  if (sessions_.FindByRequest(waiter.tenant, request.request_id())) {
    waiter.outcome = FindEarlier(waiter);
    return;
  }
  if (absl::Status allowed = CheckQuota(waiter, BudgetOf(waiter));
      !allowed.ok()) {
    waiter.outcome = std::move(allowed);
    return;
  }
  const bool will_wait = clock_() < waiter.arrived + FromProto(request.wait());
  const absl::StatusOr<std::vector<Candidate>> place =
      workers_.placement().ChooseSeveral(waiter.needs, waiter.requests.size(),
                                         will_wait);
  if (place.ok()) {
    waiter.outcome = AddSessions(waiter, *place);
  } else if (!absl::IsUnavailable(place.status())) {
    waiter.outcome = place.status();
  } else if (will_wait) {
    return;
  } else if (workers_.all().empty() && !workers_.settled()) {
    waiter.outcome = NotSettled();
  } else if (std::ranges::any_of(workers_.all(), [](const auto& entry) {
               return entry.second.suspect;
             })) {
    waiter.outcome = absl::UnavailableError(
        "a worker is not answering, and no other has room");
  } else {
    waiter.outcome = absl::ResourceExhaustedError(absl::StrCat(
        place.status().message(),
        request.has_wait()
            ? absl::StrCat(", after a wait of ", FromProto(request.wait()))
            : "; set `wait` to queue"));
  }
}

absl::StatusOr<std::vector<std::string>> AdmissionQueue::FindEarlier(
    const Waiter& waiter) {
  std::vector<std::string> ids;
  for (const v1::OpenSessionRequest& request : waiter.requests) {
    const SessionRecord* earlier =
        sessions_.FindByRequest(waiter.tenant, request.request_id());
    if (!earlier || !google::protobuf::util::MessageDifferencer::Equals(
                        earlier->spec().request(), request)) {
      return absl::AlreadyExistsError(
          absl::StrCat("request_id ", Quoted(request.request_id()),
                       " was used for a different request"));
    }
    ids.push_back(earlier->id());
  }
  return ids;
}

absl::StatusOr<std::vector<std::string>> AdmissionQueue::AddSessions(
    const Waiter& waiter, std::span<const Candidate> places) {
  for (const Candidate& place : places) {
    ABSL_RETURN_IF_ERROR(CheckQuota(waiter, BudgetOn(waiter, *place.device)));
  }
  std::vector<std::string> ids;
  for (const Candidate& place : places) {
    const v1::OpenSessionRequest& request = waiter.requests[ids.size()];
    internal::v1::SessionSpec spec;
    spec.set_session_id(ids.emplace_back(new_id_()));
    spec.set_tenant(waiter.tenant);
    spec.set_job_id(waiter.opener.job_id);
    *spec.mutable_owner() = waiter.opener.owner;
    *spec.mutable_create_time() = ToTimestamp(wall_clock_());
    spec.set_memory(BudgetOn(waiter, *place.device));
    spec.set_exclusive(request.exclusive());
    *spec.mutable_lease() =
        request.has_lease() ? request.lease() : ToProto(kDefaultLease);
    *spec.mutable_request() = request;
    sessions_.Assign(spec, /*last_epoch=*/0, *place.device);
    internal::v1::StoredSession stored = NewStoredSession(spec, *place.device);
    if (waiter.origin.pins) {
      *stored.mutable_checkpoint() = waiter.origin.checkpoint;
    }

    SessionRecord& session =
        sessions_.Add(std::move(stored), waiter.origin.pins, clock_());
    session.starting = true;
    session.Log("a session opened");
    session.booking.emplace(place, session.demand());
    // Opening a non-recoverable session skips the fsync: after a crash, its
    // worker restores the record when it registers again.
    sessions_.Store(session, request.recoverable()
                                 ? Catalog::Survives::kPowerCut
                                 : Catalog::Survives::kCrash);
  }
  if (waiter.opener.job_id.empty())
    Observe(clock_() - waiter.arrived, latency_);
  return ids;
}

uint64_t AdmissionQueue::BudgetOf(const Waiter& waiter) const {
  constexpr uint64_t kDefaultShares = 4;
  const uint64_t asked = waiter.requests[0].memory();
  const internal::v1::Quota quota = quotas_(waiter.tenant);
  if (asked > 0 || quota.device_memory() == 0) return asked;
  const uint64_t shares =
      quota.sessions() > 0 ? quota.sessions() : kDefaultShares;
  return std::max(
      {quota.device_memory() / shares, waiter.needs.memory(), uint64_t{1}});
}

uint64_t AdmissionQueue::BudgetOn(const Waiter& waiter,
                                  const v1::Device& device) const {
  return waiter.requests[0].exclusive() &&
                 quotas_(waiter.tenant).device_memory() > 0
             ? device.memory()
             : std::min(BudgetOf(waiter), device.memory());
}

absl::Status AdmissionQueue::CheckQuota(const Tenant& tenant,
                                        const v1::OpenSessionRequest& request,
                                        uint64_t count, uint64_t budget) const {
  const internal::v1::Quota quota = quotas_(tenant);
  const SessionTable::Usage usage = sessions_.UsageOf(tenant);
  if (quota.sessions() > 0 && usage.sessions + count > quota.sessions()) {
    return OverQuota(tenant, absl::StrCat(quota.sessions(), " sessions"),
                     "it has ", usage.sessions, " open");
  }
  const uint64_t most = quota.device_memory();
  if (most > 0 && budget > (most - std::min(most, usage.budgets)) / count) {
    return OverQuota(
        tenant, absl::StrCat(FormatBytes(most), " of device memory"),
        "its sessions have ", FormatBytes(usage.budgets),
        ", and a new one would get ", FormatBytes(budget),
        request.exclusive() ? "; an exclusive one counts as its whole device"
                            : "; close one, or set a smaller `memory`");
  }
  return absl::OkStatus();
}

}  // namespace farshore
