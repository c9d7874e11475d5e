#include "scheduler/sessions/session_directory.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "protocol/end_reasons.h"
#include "protocol/errors.h"
#include "protocol/requests.h"
#include "protocol/session_spec.h"

namespace farshore {

absl::StatusOr<SessionRecord*> SessionDirectory::Lookup(const Tenant& tenant,
                                                        const std::string& id) {
  SessionRecord* session = state_.sessions.Find(id);
  if (session && session->spec().tenant() != tenant) session = nullptr;
  // A power cut can lose the latest opens, until their workers register again.
  if (!session && id.size() == 2 * kSessionIdBytes &&
      !state_.workers.settled()) {
    return NotSettled();
  }
  if (!session) {
    return absl::NotFoundError(
        absl::StrCat("there is no session ", Quoted(id)));
  }
  return session;
}

absl::StatusOr<SessionRecord*> SessionDirectory::Touch(const Tenant& tenant,
                                                       const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Lookup(tenant, id));
  session->last_call = state_.clock();
  if (std::exchange(session->silent, false) && session->unplaced()) {
    state_.admission.NoteUnplaced(id);
  }
  if (session->parked()) state_.admission.Wake(*session);
  return session;
}

absl::StatusOr<Replica> SessionDirectory::Find(const Tenant& tenant,
                                               const std::string& id) {
  const absl::MutexLock lock(state_.mu);
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Touch(tenant, id));
  return state_.OwnerOf(*session);
}

absl::StatusOr<Replica> SessionDirectory::FindSettled(const Tenant& tenant,
                                                      const std::string& id) {
  const absl::MutexLock lock(state_.mu);
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Touch(tenant, id));
  if (session->move != 0 && !session->ended()) return Moved();
  return state_.OwnerOf(*session);
}

absl::StatusOr<v1::Session> SessionDirectory::Describe(const Tenant& tenant,
                                                       const std::string& id) {
  const absl::MutexLock lock(state_.mu);
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Touch(tenant, id));
  return session->Describe();
}

v1::ListSessionsResponse SessionDirectory::List(
    const Tenant& tenant, const v1::ListSessionsRequest& request) {
  v1::ListSessionsResponse response;
  const absl::MutexLock lock(state_.mu);
  const bool all = request.all_tenants();
  response.set_queued(all ? state_.admission.waiters().size()
                          : state_.admission.CountOf(tenant));
  *response.mutable_list_time() = ToTimestamp(state_.wall_clock());
  const SessionTable::Records& records = state_.sessions.records();
  for (auto it = records.lower_bound(request.page_token()); it != records.end();
       ++it) {
    const SessionRecord& session = *it->second;
    if (session.ended() || (!all && session.spec().tenant() != tenant))
      continue;
    if (response.sessions_size() == PageSize(request.page_size())) {
      response.set_next_page_token(it->first);
      break;
    }
    *response.add_sessions() = session.Describe();
  }
  return response;
}

std::optional<Tenant> SessionDirectory::TenantOf(const std::string& id) {
  const absl::MutexLock lock(state_.mu);
  const SessionRecord* session = state_.sessions.Find(id);
  return session ? std::optional(session->spec().tenant()) : std::nullopt;
}

void SessionDirectory::Survey(internal::v1::Overview& overview) {
  const absl::MutexLock lock(state_.mu);
  *overview.mutable_open_queue_latency() = state_.admission.latency();
  auto& tenants = *overview.mutable_tenants();
  for (const auto& [id, session] : state_.sessions.records()) {
    if (session->ended()) continue;
    const Tenant& tenant = session->spec().tenant();
    auto& listed = *overview.add_sessions();
    listed.set_tenant(tenant);
    *listed.mutable_session() = session->Describe();
    if (session->parked()) continue;
    const SessionTable::Usage usage = state_.sessions.UsageOf(tenant);
    tenants[tenant].mutable_use()->set_sessions(usage.sessions);
    tenants[tenant].mutable_use()->set_device_memory(
        tenants[tenant].use().device_memory() +
        std::max(session->spec().memory(), MemoryTaken(listed.session())));
  }
  for (const auto* waiter : state_.admission.waiters()) {
    auto& tenant = tenants[waiter->tenant];
    tenant.set_queued_opens(tenant.queued_opens() + 1);
  }
}

void SessionDirectory::End(const std::string& id, std::string reason,
                           bool lost) {
  const absl::MutexLock lock(state_.mu);
  SessionRecord* session = state_.sessions.Find(id);
  if (!session || session->ended()) return;
  EndRecord(*session, std::move(reason), lost);
  state_.admission.Serve();
}

void SessionDirectory::EndRecord(SessionRecord& session, std::string reason,
                                 bool lost) {
  // A frozen replica would answer Moved() forever, so stop routing calls to it.
  if (session.move != 0) session.stored.clear_worker();
  state_.sessions.End(session, std::move(reason), lost, state_.clock());
}

absl::StatusOr<v1::TerminateSessionResponse> SessionDirectory::Terminate(
    const Tenant& tenant, const v1::TerminateSessionRequest& request,
    std::string_view by, absl::FunctionRef<void()> on_ended) {
  ABSL_RETURN_IF_ERROR(CheckAllKnown(request.unknown_fields().empty()));
  ABSL_RETURN_IF_ERROR(CheckReason(request.reason()));
  const std::string& id = request.session_id();
  v1::TerminateSessionResponse response;
  absl::StatusOr<Replica> replica;
  // Held until the worker has freed the memory, which a queued open may need.
  std::optional<Booking> booking;
  {
    const absl::MutexLock lock(state_.mu);
    ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Lookup(tenant, id));
    response.set_already_ended(session->ended());
    if (!session->ended()) {
      replica = state_.OwnerOf(*session);
      if (session->booking) booking.emplace(*std::move(session->booking));
      // As a lost session, the scheduler itself answers its client's calls, and
      // can go on doing so after the worker has forgotten it.
      EndRecord(
          *session,
          absl::StrCat(kTerminatedBy, by, request.reason().empty() ? "" : ": ",
                       request.reason()),
          /*lost=*/true);
    }
    *response.mutable_session() = session->Describe();
  }
  on_ended();
  // If this fails, the answer to the worker's next heartbeat ends the replica.
  if (replica.ok()) replica->End(response.session().end_reason()).IgnoreError();
  {
    const absl::MutexLock lock(state_.mu);
    booking.reset();
    state_.admission.Serve();
  }
  if (const absl::Status stored = Flush(id); !stored.ok()) {
    return absl::UnavailableError(absl::StrCat(
        "the session has ended, but the catalog does not have that yet; "
        "close it again to be sure: ",
        stored.message()));
  }
  return response;
}

void SessionDirectory::EndSilent(SessionRecord& session,
                                 std::string_view and_then) {
  state_.sessions.End(
      session,
      absl::StrCat(SilentFor(FromProto(session.spec().lease())), and_then),
      /*lost=*/false, state_.clock());
}

void SessionDirectory::EndUnparked(const std::string& id,
                                   const absl::Status& why) {
  const absl::MutexLock lock(state_.mu);
  SessionRecord* session = state_.sessions.Find(id);
  if (!session || !session->silent) return;
  // A frozen replica would answer Moved() forever, so stop routing calls to it.
  session->stored.clear_worker();
  EndSilent(*session,
            absl::StrCat(", and could not be parked: ", why.message()));
}

uint64_t SessionDirectory::ParkedBytes() {
  const absl::MutexLock lock(state_.mu);
  uint64_t bytes = 0;
  for (const auto& [id, session] : state_.sessions.records()) {
    if (session->parked()) bytes += session->memory_used;
  }
  return bytes;
}

bool SessionDirectory::EvictParked(const Tenant& tenant) {
  std::string id;
  {
    const absl::MutexLock lock(state_.mu);
    SessionRecord* oldest = state_.sessions.OldestParked(tenant);
    if (!oldest) return false;
    id = oldest->id();
    EndSilent(*oldest,
              ", and the blob store needed the room where it was parked");
  }
  return Flush(id).ok();
}

void SessionDirectory::CheckLease(SessionRecord& session, absl::Time now) {
  const absl::Duration silence = now - session.last_call;
  const bool placed = !session.stored.worker().empty();
  if (session.parked()) {
    if (silence <= kParkingTime) return;
    EndSilent(session, absl::StrCat(", and then parked for ", kParkingTime));
  } else if (session.silent && !placed && !session.next) {
    state_.sessions.SetParked(session, true);
  } else if (session.starting || (placed && !session.recoverable())) {
    // Workers track the leases of sessions that clients can call directly.
    session.last_call = now;
  } else if (silence > FromProto(session.spec().lease()) &&
             state_.workers.settled()) {
    session.silent = MayPark(session.spec().request());
    if (!session.silent) EndSilent(session, "");
  }
}

void SessionDirectory::Expire(absl::Duration stall) {
  const absl::MutexLock lock(state_.mu);
  const absl::Time now = state_.clock();
  size_t parked = 0;
  for (const auto& [id, session] : state_.sessions.records()) {
    if (session->ended()) continue;
    const std::string& worker = session->stored.worker();
    if (!worker.empty() && !session->booking && session->move == 0 &&
        state_.workers.settled()) {
      if (!state_.workers.Find(worker)) {
        state_.lost_workers.Add(worker, /*address=*/"",
                                "it did not come back after the scheduler's "
                                "restart or failover");
      }
      state_.LoseOwner(*session,
                       absl::StrCat("its worker ", worker,
                                    " was lost while the scheduler was away"));
    }
    session->last_call = std::min(now, session->last_call + stall);
    if (!session->ended()) CheckLease(*session, now);
    if (session->parked()) ++parked;
  }
  for (; parked > kMaxParkedSessions; --parked) {
    EndSilent(*state_.sessions.OldestParked(""),
              ", and too many other sessions were parked after it");
  }
  state_.sessions.DropOld(now);
  state_.admission.Serve();
}

absl::Status SessionDirectory::CheckAllRecoverable() {
  const absl::MutexLock lock(state_.mu);
  std::vector<std::string_view> dropped;
  for (const auto& [id, session] : state_.sessions.records()) {
    if (!session->ended() && session->stored.ahead() &&
        session->stored.worker().empty()) {
      dropped.push_back(id);
    }
  }
  if (dropped.empty()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      "these sessions are lost, since they have no worker and their logs could "
      "not be stored: ",
      absl::StrJoin(dropped, ", ")));
}

}  // namespace farshore
