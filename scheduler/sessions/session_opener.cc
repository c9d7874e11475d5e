#include "scheduler/sessions/session_opener.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "common/names.h"
#include "common/text.h"
#include "common/threads/parallel.h"
#include "protocol/errors.h"
#include "protocol/requests.h"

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

absl::StatusOr<v1::OpenSessionResponse> SessionOpener::Open(
    const Tenant& tenant, const v1::OpenSessionRequest& request,
    StopCheck stopped, const Opener& opener) {
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::OpenSessionResponse> opened,
                        OpenAll(tenant, {&request, 1}, stopped, opener));
  return std::move(opened[0]);
}

absl::StatusOr<v1::OpenGangResponse> SessionOpener::OpenGang(
    const Tenant& tenant, const v1::OpenGangRequest& request, StopCheck stopped,
    const Opener& opener) {
  ABSL_RETURN_IF_ERROR(CheckAllKnown(request.unknown_fields().empty()));
  if (request.count() < 1 || request.count() > kMaxGang) {
    return absl::InvalidArgumentError(
        absl::StrCat("count must be from 1 to ", kMaxGang));
  }
  v1::OpenSessionRequest each = request.session();
  // Members would wake one at a time, so two gangs could block each other.
  if (!each.has_park() && request.count() > 1) each.set_park(false);
  std::vector<v1::OpenSessionRequest> members(request.count(), each);
  for (size_t i = 0; v1::OpenSessionRequest& member : members) {
    if (member.request_id().empty()) break;
    absl::StrAppendFormat(member.mutable_request_id(), "/%03d%04d", i++,
                          members.size());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::OpenSessionResponse> opened,
                        OpenAll(tenant, members, stopped, opener));
  v1::OpenGangResponse response;
  response.mutable_sessions()->Add(opened.begin(), opened.end());
  return response;
}

absl::StatusOr<std::vector<v1::OpenSessionResponse>> SessionOpener::OpenAll(
    const Tenant& tenant, std::span<const v1::OpenSessionRequest> requests,
    StopCheck stopped, const Opener& opener) {
  const v1::OpenSessionRequest& request = requests[0];
  ABSL_RETURN_IF_ERROR(CheckOpen(request));
  // Otherwise each retry would make a session, end it, and queue both writes.
  if (request.recoverable()) ABSL_RETURN_IF_ERROR(state_.catalog.problem());
  v1::OpenSessionRequest needs = request;
  Checkpoints::Named origin;
  const absl::Status origin_fits = [&]() -> absl::Status {
    if (request.checkpoint().empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(origin,
                          checkpoints_.Find(tenant, request.checkpoint()));
    return FitToCheckpoint(origin.info, needs);
  }();

  const AdmissionQueue::Waiter waiter{.tenant = tenant,
                                      .requests = requests,
                                      .opener = opener,
                                      .needs = needs,
                                      .origin = origin.kept,
                                      .arrived = state_.clock()};

  std::vector<std::string> ids;
  absl::Status started;
  // A worker that failed is skipped until its next heartbeat, so a retry may
  // find another.
  do {
    absl::StatusOr<std::vector<std::string>> placed =
        Place(waiter, origin_fits, stopped);
    if (!placed.ok()) return ids.empty() ? placed.status() : started;
    ids = *std::move(placed);
    for (const std::string& id : ids) {
      if (absl::Status stored = AwaitStored(id); !stored.ok()) {
        const absl::MutexLock lock(state_.mu);
        Abandon(ids);
        return stored;
      }
    }
    started = ParallelFor(ids.size(), ids.size(),
                          [&](size_t i) { return StartFirstReplica(ids[i]); });
    if (!started.ok() && ids.size() > 1) {
      const absl::MutexLock lock(state_.mu);
      Abandon(ids);
    }
  } while (absl::IsUnavailable(started));
  ABSL_RETURN_IF_ERROR(started);

  std::vector<v1::OpenSessionResponse> responses;
  for (const std::string& id : ids) {
    ABSL_ASSIGN_OR_RETURN(responses.emplace_back(), ResponseFor(id));
    if (origin.kept.pins) *responses.back().mutable_checkpoint() = origin.info;
  }
  return responses;
}

absl::StatusOr<std::vector<std::string>> SessionOpener::Place(
    AdmissionQueue::Waiter waiter, const absl::Status& refusal,
    StopCheck stopped) {
  const absl::MutexLock lock(state_.mu);
  if (state_.disconnected)
    return absl::UnavailableError("the scheduler is stopping");
  if (!state_.sessions.FindByRequest(waiter.tenant,
                                     waiter.requests[0].request_id())) {
    ABSL_RETURN_IF_ERROR(refusal);
  }
  state_.admission.Add(waiter);
  absl::Status waited = AwaitUnlessStopped(
      state_.mu, [&] { return waiter.outcome.has_value(); }, stopped);
  if (waiter.outcome) return *std::move(waiter.outcome);
  state_.admission.Withdraw(waiter);
  return waited;
}

absl::Status SessionOpener::AwaitStored(const std::string& id) {
  state_.mu.lock();
  const SessionRecord* session = state_.sessions.Find(id);
  const bool needed = session && session->starting && session->recoverable();
  state_.mu.unlock();
  return needed ? state_.catalog.Flush(SessionTable::RowOf(id))
                : absl::OkStatus();
}

absl::Status SessionOpener::StartFirstReplica(const std::string& id) {
  absl::StatusOr<Replica> replica;
  internal::v1::StoredSession stored;
  {
    const absl::MutexLock lock(state_.mu);
    const SessionRecord* session = state_.sessions.Find(id);
    if (!session || !session->starting || session->ended())
      return absl::OkStatus();
    replica = state_.OwnerOf(*session);
    stored = session->stored;
  }
  absl::Status started =
      replica.ok() ? replica->Start(stored.checkpoint()) : replica.status();
  const absl::MutexLock lock(state_.mu);
  SessionRecord* session = state_.sessions.Find(id);
  if (!session || !session->starting) return started;
  if (started.ok()) {
    session->starting = false;
    if (session->recoverable() || !session->stored.has_checkpoint())
      return started;
    session->stored.clear_checkpoint();
    session->checkpoint_pins.reset();
    state_.sessions.Store(*session, Catalog::Survives::kCrash);
    return started;
  }
  if (replica.ok() && absl::IsUnavailable(started))
    state_.workers.Suspect(replica->worker);
  Abandon({&id, 1});
  return InContext(
      absl::StrCat("cannot start a session on ", stored.spec().device()),
      started);
}

void SessionOpener::Abandon(std::span<const std::string> ids) {
  for (const std::string& id : ids) {
    SessionRecord* session = state_.sessions.Find(id);
    if (!session) continue;
    state_.sessions.ForgetRequest(*session);
    state_.sessions.End(*session, "it did not start", /*lost=*/true,
                        state_.clock());
  }
  state_.admission.Serve();
}

absl::StatusOr<v1::OpenSessionResponse> SessionOpener::ResponseFor(
    const std::string& id) {
  const absl::MutexLock lock(state_.mu);
  SessionRecord* session = state_.sessions.Find(id);
  if (!session) return absl::NotFoundError("the session has ended");
  session->last_call = state_.clock();
  const absl::StatusOr<Replica> owner = state_.OwnerOf(*session);
  // A resend may find its session between two workers. The client needs the
  // device, so it has to try again.
  if (IsMoved(owner.status())) {
    return absl::UnavailableError(
        absl::StrCat("the session waits for ", session->waiting_for));
  }
  ABSL_RETURN_IF_ERROR(owner.status());
  v1::OpenSessionResponse response;
  response.set_session_id(id);
  *response.mutable_lease() = session->spec().lease();
  if (const auto place = state_.workers.placement().Find(
          owner->worker, owner->spec.device())) {
    *response.mutable_device() = *place->device;
  }
  if (!session->recoverable()) {
    response.set_direct_address(owner->address);
    response.set_direct_credential(owner->spec.credential());
  }
  return response;
}

}  // namespace farshore
