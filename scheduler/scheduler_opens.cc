// How opens wait for a device, and become sessions.

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/errors.h"
#include "common/limits.h"
#include "common/names.h"
#include "common/parallel.h"
#include "common/random.h"
#include "common/text.h"
#include "google/protobuf/util/message_differencer.h"
#include "scheduler/requests.h"
#include "scheduler/scheduler.h"

namespace farshore {

namespace {

absl::Status CheckOpen(const v1::OpenSessionRequest& request) {
  ABSL_RETURN_IF_ERROR(
      CheckAllKnown(request.unknown_fields().empty() &&
                    request.device().unknown_fields().empty() &&
                    v1::Api_IsValid(request.device().api())));
  ABSL_RETURN_IF_ERROR(CheckRequestId(request.request_id()));
  if (request.pinned() &&
      (request.recoverable() || !request.checkpoint().empty())) {
    return absl::InvalidArgumentError(
        "a pinned session can be neither recoverable nor started from a "
        "checkpoint");
  }
  if (request.has_lease()) {
    ABSL_RETURN_IF_ERROR(
        CheckedDuration("lease", request.lease(), kMinLease).status());
  }
  if (request.has_max_replay()) {
    if (!request.recoverable()) {
      return absl::InvalidArgumentError(
          "max_replay is for recoverable sessions");
    }
    ABSL_RETURN_IF_ERROR(CheckedDuration("max_replay", request.max_replay(),
                                         absl::Milliseconds(1))
                             .status());
  }
  return CheckedDuration("wait", request.wait(), absl::ZeroDuration()).status();
}

// Narrows an open to the devices that its checkpoint resumes on.
absl::Status FitToCheckpoint(const v1::Checkpoint& saved,
                             v1::OpenSessionRequest& needs) {
  v1::DeviceSelector& device = *needs.mutable_device();
  if (device.api() == v1::API_UNSPECIFIED) device.set_api(saved.api());
  if (device.architecture().empty()) {
    device.set_architecture(saved.architecture());
  }
  if (device.api() != saved.api() ||
      device.architecture() != saved.architecture()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "checkpoint ", Quoted(saved.name()), " resumes only on ",
        NameOf(saved.api()), " with the architecture ", saved.architecture()));
  }
  if (needs.memory() == 0) needs.set_memory(saved.memory());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::OpenSessionResponse> Scheduler::Open(
    const Tenant& tenant, const v1::OpenSessionRequest& request,
    StopCheck stopped, const std::string& job_id) {
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::OpenSessionResponse> opened,
                        OpenAll(tenant, {&request, 1}, stopped, job_id));
  return std::move(opened[0]);
}

absl::StatusOr<v1::OpenGangResponse> Scheduler::OpenGang(
    const Tenant& tenant, const v1::OpenGangRequest& request,
    StopCheck stopped) {
  ABSL_RETURN_IF_ERROR(CheckAllKnown(request.unknown_fields().empty()));
  if (request.count() < 1 || request.count() > kMaxGang) {
    return absl::InvalidArgumentError(
        absl::StrCat("count must be from 1 to ", kMaxGang));
  }
  std::vector<v1::OpenSessionRequest> members(request.count(),
                                              request.session());
  for (size_t i = 0; v1::OpenSessionRequest& member : members) {
    if (member.request_id().empty()) break;
    absl::StrAppendFormat(member.mutable_request_id(), "/%03d%04d", i++,
                          members.size());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::OpenSessionResponse> opened,
                        OpenAll(tenant, members, stopped, /*job_id=*/""));
  v1::OpenGangResponse response;
  response.mutable_sessions()->Add(opened.begin(), opened.end());
  return response;
}

absl::StatusOr<std::vector<v1::OpenSessionResponse>> Scheduler::OpenAll(
    const Tenant& tenant, std::span<const v1::OpenSessionRequest> requests,
    StopCheck stopped, const std::string& job_id) {
  const v1::OpenSessionRequest& request = requests[0];
  ABSL_RETURN_IF_ERROR(CheckOpen(request));
  v1::OpenSessionRequest needs = request;
  Checkpoints::Named origin;
  // This does not stop a resend from finding its session.
  const absl::Status origin_fits = [&]() -> absl::Status {
    if (request.checkpoint().empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(origin,
                          checkpoints_.Find(tenant, request.checkpoint()));
    return FitToCheckpoint(origin.info, needs);
  }();

  const absl::Time deadline = clock_() + FromProto(request.wait());
  const absl::MutexLock lock(mu_);
  absl::Status started = absl::UnavailableError("the scheduler is stopping");
  std::vector<std::string> ids;
  while (absl::IsUnavailable(started) && !disconnected_) {
    if (!sessions_.FindByRequest(tenant, request.request_id())) {
      ABSL_RETURN_IF_ERROR(origin_fits);
    }
    Waiter waiter{.tenant = tenant,
                  .requests = requests,
                  .job_id = job_id,
                  .needs = needs,
                  .origin = origin.kept,
                  .deadline = deadline};
    absl::StatusOr<std::vector<std::string>> placed = Place(waiter, stopped);
    // A worker that failed is passed over until its next heartbeat, so a retry
    // may find it again.
    if (!placed.ok()) return ids.empty() ? placed.status() : started;
    ids = *std::move(placed);
    started = StartAll(ids);
  }
  ABSL_RETURN_IF_ERROR(started);

  std::vector<v1::OpenSessionResponse> responses;
  for (const std::string& id : ids) {
    ABSL_ASSIGN_OR_RETURN(responses.emplace_back(), Opened(tenant, id));
    if (origin.kept.pins) *responses.back().mutable_checkpoint() = origin.info;
  }
  return responses;
}

absl::StatusOr<v1::OpenSessionResponse> Scheduler::Opened(
    const Tenant& tenant, const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Called(tenant, id));
  v1::OpenSessionResponse response;
  response.set_session_id(id);
  *response.mutable_lease() = session->spec().lease();
  // A resend may find its session between two workers. The client needs the
  // device, so it has to try again.
  if (IsMoved(RouteOf(*session).status())) {
    return absl::UnavailableError(
        absl::StrCat("the session waits for ", session->waiting_for));
  }
  ABSL_ASSIGN_OR_RETURN(const Route route, RouteOf(*session));
  if (const auto place = placement_.Find(route.worker, route.spec.device())) {
    *response.mutable_device() = *place->device;
  }
  if (!session->recoverable()) {
    response.set_direct_address(route.address);
    response.set_direct_credential(route.spec.credential());
  }
  return response;
}

void Scheduler::Abandon(std::span<const std::string> ids) {
  for (const std::string& id : ids) {
    SessionRecord* session = sessions_.Find(id);
    if (!session) continue;
    sessions_.ForgetRequest(*session);
    sessions_.End(*session, "it did not start", /*lost=*/true, clock_());
  }
}

absl::Status Scheduler::StartAll(std::span<const std::string> ids) {
  if (ids.size() == 1) return StartFirstCopy(ids[0]);
  mu_.unlock();
  absl::Status started = ParallelFor(ids.size(), ids.size(), [&](size_t i) {
    const absl::MutexLock lock(mu_);
    return StartFirstCopy(ids[i]);
  });
  mu_.lock();
  if (!started.ok()) {
    Abandon(ids);
    ServeQueue();
  }
  return started;
}

absl::Status Scheduler::StartFirstCopy(const std::string& id) {
  SessionRecord* session = sessions_.Find(id);
  if (!session || !session->starting || session->ended()) {
    return absl::OkStatus();
  }
  const absl::StatusOr<Route> route = RouteOf(*session);
  const internal::v1::Checkpoint checkpoint = session->stored.checkpoint();
  const std::string device = session->spec().device();
  mu_.unlock();
  absl::Status started = route.ok() ? route->Start(checkpoint) : route.status();
  mu_.lock();
  session = sessions_.Find(id);
  if (!session || !std::exchange(session->starting, false)) return started;
  if (started.ok()) {
    if (!session->recoverable() && session->stored.has_checkpoint()) {
      session->stored.clear_checkpoint();
      sessions_.Note(*session);
    }
    if (!session->recoverable()) session->checkpoint_pins.reset();
    return started;
  }
  Abandon({&id, 1});
  if (route.ok() && absl::IsUnavailable(started)) Suspect(route->worker);
  ServeQueue();
  return InContext(absl::StrCat("cannot start a session on ", device), started);
}

absl::StatusOr<std::vector<std::string>> Scheduler::Place(Waiter& waiter,
                                                          StopCheck stopped) {
  if (queue_.empty()) placement_.StartRound();
  {
    const std::vector<Booking> held = HoldRoomForHomeless();
    TryPlace(waiter);
  }
  if (!waiter.outcome) {
    if (queue_.size() >= kMaxQueuedOpens) {
      return absl::ResourceExhaustedError(absl::StrCat(
          kMaxQueuedOpens, " opens are waiting already; try later"));
    }
    // Or one tenant could fill the queue.
    if (const uint64_t most = quotas_(waiter.tenant).sessions();
        most > 0 &&
        std::cmp_greater_equal(std::ranges::count_if(queue_,
                                                     [&](const Waiter* other) {
                                                       return other->tenant ==
                                                              waiter.tenant;
                                                     }),
                               most)) {
      return OverQuota(waiter.tenant, absl::StrCat(most, " sessions"),
                       "as many opens are waiting already");
    }
    queue_.push_back(&waiter);
    absl::Status waited = AwaitUnlessStopped(
        mu_, [&] { return waiter.outcome.has_value(); }, stopped);
    if (!waiter.outcome) {
      queue_.remove(&waiter);
      ServeQueue();
      return waited;
    }
  }
  return *waiter.outcome;
}

std::vector<Booking> Scheduler::HoldRoomForHomeless() {
  std::vector<Booking> held;
  for (const std::string& id : homeless_) {
    const SessionRecord* session = sessions_.Find(id);
    if (!session || session->ended() || session->booking || session->next)
      continue;
    if (const absl::StatusOr<Candidate> place =
            placement_.Choose(session->Needs(), /*will_wait=*/false,
                              /*avoid=*/{}, session->RequiredNumerics());
        place.ok()) {
      held.emplace_back(*place, session->demand());
    }
  }
  return held;
}

void Scheduler::ServeQueue() {
  placement_.StartRound();
  if (queue_.empty()) return;
  const std::vector<Booking> held = HoldRoomForHomeless();
  // The tenant with the fewest sessions goes first, and each one's opens keep
  // their order.
  queue_.sort([&](const Waiter* a,
                  const Waiter* b) ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return a->tenant != b->tenant && sessions_.UsageOf(a->tenant).sessions <
                                         sessions_.UsageOf(b->tenant).sessions;
  });
  for (Waiter* waiter : queue_) TryPlace(*waiter);
  queue_.remove_if(
      [](const Waiter* waiter) { return waiter->outcome.has_value(); });
}

absl::StatusOr<std::vector<std::string>> Scheduler::FindEarlier(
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

uint64_t Scheduler::BudgetOf(const Waiter& waiter) const {
  // Into how many parts a memory quota is cut, if sessions have none.
  constexpr uint64_t kDefaultShares = 4;
  const uint64_t asked = waiter.requests[0].memory();
  const internal::v1::Quota quota = quotas_(waiter.tenant);
  if (asked > 0 || quota.device_memory() == 0) return asked;
  const uint64_t shares =
      quota.sessions() > 0 ? quota.sessions() : kDefaultShares;
  return std::max(
      {quota.device_memory() / shares, waiter.needs.memory(), uint64_t{1}});
}

uint64_t Scheduler::BudgetOn(const Waiter& waiter,
                             const v1::Device& device) const {
  return waiter.requests[0].exclusive() &&
                 quotas_(waiter.tenant).device_memory() > 0
             ? device.memory()
             : std::min(BudgetOf(waiter), device.memory());
}

absl::Status Scheduler::CheckQuota(const Waiter& waiter,
                                   uint64_t budget) const {
  const internal::v1::Quota quota = quotas_(waiter.tenant);
  const SessionTable::Usage usage = sessions_.UsageOf(waiter.tenant);
  const uint64_t count = waiter.requests.size();
  if (quota.sessions() > 0 && usage.sessions + count > quota.sessions()) {
    return OverQuota(waiter.tenant, absl::StrCat(quota.sessions(), " sessions"),
                     "it has ", usage.sessions, " open");
  }
  const uint64_t most = quota.device_memory();
  if (most > 0 && budget > (most - std::min(most, usage.budgets)) / count) {
    return OverQuota(waiter.tenant,
                     absl::StrCat(FormatBytes(most), " of device memory"),
                     "its sessions have ", FormatBytes(usage.budgets),
                     ", and a new one would get ", FormatBytes(budget),
                     waiter.requests[0].exclusive()
                         ? "; an exclusive one counts as its whole device"
                         : "; close one, or set a smaller `memory`");
  }
  return absl::OkStatus();
}

void Scheduler::TryPlace(Waiter& waiter) {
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
  const bool will_wait = clock_() < waiter.deadline;
  const absl::StatusOr<std::vector<Candidate>> place =
      placement_.ChooseSeveral(waiter.needs, waiter.requests.size(), will_wait);
  if (place.ok()) {
    waiter.outcome = AddSessions(waiter, *place);
  } else if (!absl::IsUnavailable(place.status())) {
    waiter.outcome = place.status();
  } else if (will_wait) {
    return;
  } else if (workers_.empty() && !settled()) {
    waiter.outcome = NotSettled();
  } else if (std::ranges::any_of(workers_, [](const auto& entry) {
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

absl::StatusOr<std::vector<std::string>> Scheduler::AddSessions(
    const Waiter& waiter, std::span<const Candidate> places) {
  for (const Candidate& place : places) {
    ABSL_RETURN_IF_ERROR(CheckQuota(waiter, BudgetOn(waiter, *place.device)));
  }
  std::vector<std::string> ids;
  for (const Candidate& place : places) {
    const v1::OpenSessionRequest& request = waiter.requests[ids.size()];
    internal::v1::SessionSpec spec;
    spec.set_session_id(ids.emplace_back(RandomHex(kSessionIdBytes)));
    spec.set_tenant(waiter.tenant);
    spec.set_job_id(waiter.job_id);
    spec.set_memory(BudgetOn(waiter, *place.device));
    spec.set_exclusive(request.exclusive());
    *spec.mutable_lease() =
        request.has_lease() ? request.lease() : ToProto(kDefaultLease);
    *spec.mutable_request() = request;
    Assign(spec, /*last_epoch=*/0, *place.device);
    internal::v1::StoredSession stored = NewStoredSession(spec, *place.device);
    if (waiter.origin.pins) {
      *stored.mutable_checkpoint() = waiter.origin.checkpoint;
    }

    SessionRecord& session = sessions_.Add(stored, clock_());
    session.checkpoint_pins = waiter.origin.pins;
    session.starting = true;
    session.Log("a session opened");
    session.booking.emplace(place, session.demand());
    // Its worker can vouch for any other session, which spares the open a wait
    // for the disk.
    if (!request.recoverable()) {
      sessions_.Note(session);
    } else if (absl::Status status = sessions_.Commit(session, stored);
               !status.ok()) {
      Abandon(ids);
      return status;
    }
  }
  return ids;
}

}  // namespace farshore
