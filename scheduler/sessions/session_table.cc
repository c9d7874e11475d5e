#include "scheduler/sessions/session_table.h"

#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/hash/random.h"
#include "common/log.h"
#include "protocol/end_reasons.h"
#include "protocol/limits.h"
#include "protocol/session_spec.h"
#include "scheduler/placement/numerics.h"

namespace farshore {

v1::OpenSessionRequest SessionRecord::Needs() const {
  v1::OpenSessionRequest needs;
  *needs.mutable_device() = stored.fits();
  needs.set_memory(demand().memory);
  needs.set_exclusive(demand().exclusive);
  return needs;
}

void SessionRecord::Log(std::string_view message) const {
  LogEvent({id(), spec().job_id(), spec().tenant(), stored.worker()}, message);
}

v1::Session SessionRecord::Describe() const {
  v1::Session state = DescribeSpec(spec());
  if (!stored.worker().empty()) state.set_device(spec().device());
  state.set_worker(stored.worker());
  state.set_end_reason(stored.end_reason());
  state.set_next_sequence(next_sequence);
  state.set_replayed_launches(replayed_launches);
  state.set_memory_used(ended() ? 0 : memory_used);
  if (booking) state.set_memory_reserved(ReservedOn(booking->device(), spec()));
  state.set_pinned(pinned());
  state.set_pinned_reason(pinned_reason);
  state.set_parked(parked());
  if (!ended()) state.set_waiting_for(waiting_for);
  if (booking && holding_device) {
    *state.mutable_holding_device() = ToProto(*holding_device);
  }
  return state;
}

internal::v1::StoredSession NewStoredSession(
    const internal::v1::SessionSpec& spec, const v1::Device& device) {
  internal::v1::StoredSession stored;
  *stored.mutable_spec() = spec;
  stored.set_worker(device.worker());
  stored.set_numerics(NumericsOf(device, spec.request().device()));
  // The selector's worker and device ids apply only to the first placement.
  v1::DeviceSelector& fits = *stored.mutable_fits();
  fits.set_api(device.api());
  fits.set_architecture(device.architecture());
  fits.set_name(spec.request().device().name());
  *fits.mutable_labels() = spec.request().device().labels();
  if (!spec.request().device().pytorch().empty()) {
    fits.set_pytorch(device.pytorch());
  }
  return stored;
}

SessionRecord* SessionTable::Find(const std::string& id) const {
  const auto it = records_.find(id);
  return it == records_.end() ? nullptr : it->second.get();
}

SessionRecord* SessionTable::FindByRequest(
    const Tenant& tenant, const std::string& request_id) const {
  const auto it = by_request_.find(std::pair(tenant, request_id));
  return it == by_request_.end() ? nullptr : it->second;
}

SessionTable::Usage SessionTable::UsageOf(const Tenant& tenant) const {
  const auto it = usage_.find(tenant);
  return it == usage_.end() ? Usage() : it->second;
}

std::vector<SessionRecord*> SessionTable::On(const std::string& worker) const {
  std::vector<SessionRecord*> owned;
  for (const auto& [id, session] : records_) {
    if (!session->ended() && session->stored.worker() == worker) {
      owned.push_back(session.get());
    }
  }
  return owned;
}

SessionRecord& SessionTable::Add(internal::v1::StoredSession stored,
                                 std::shared_ptr<const Contents::Pins> pins,
                                 absl::Time now) {
  SessionRecord& session = *(records_[stored.spec().session_id()] =
                                 std::make_unique<SessionRecord>());
  session.stored = std::move(stored);
  session.memory_used = session.stored.checkpoint().summary().memory();
  session.row_pins = session.checkpoint_pins = std::move(pins);
  session.last_call = now;
  if (const std::string& request_id = session.spec().request().request_id();
      !request_id.empty()) {
    by_request_.try_emplace({session.spec().tenant(), request_id}, &session);
  }
  if (session.ended()) {
    NoteEnd(session, now);
  } else if (!session.parked()) {
    Count(session, true);
  }
  return session;
}

void SessionTable::Count(const SessionRecord& session, bool in) {
  Usage& usage = usage_[session.spec().tenant()];
  const uint64_t budget = session.spec().memory();
  usage = in ? Usage{usage.sessions + 1, usage.budgets + budget}
             : Usage{usage.sessions - 1, usage.budgets - budget};
}

void SessionTable::SetParked(SessionRecord& session, bool parked) {
  session.Log(parked ? "a silent session was parked" : "a session woke");
  Count(session, !parked);
  session.silent = false;
  session.waiting_for = parked ? kAwaitsClient : "a device";
  session.stored.set_parked(parked);
  Store(session, Catalog::Survives::kCrash);
}

SessionRecord* SessionTable::OldestParked(const Tenant& tenant) const {
  SessionRecord* oldest = nullptr;
  for (const auto& [id, session] : records_) {
    if (session->parked() &&
        (tenant.empty() || session->spec().tenant() == tenant) &&
        (!oldest || session->last_call < oldest->last_call)) {
      oldest = session.get();
    }
  }
  return oldest;
}

void SessionTable::Assign(internal::v1::SessionSpec& spec, uint64_t last_epoch,
                          const v1::Device& device) const {
  spec.set_epoch(std::max(last_epoch, epoch_base_) + 1);
  spec.set_credential(NewSecret());
  spec.set_device(device.id());
}

uint64_t SessionTable::Store(SessionRecord& session,
                             Catalog::Survives survives) {
  internal::v1::StoredSession row = session.stored;
  row.mutable_spec()->clear_credential();
  return catalog_.Put(
      RowOf(session.id()), survives,
      [row = std::move(row)](Catalog& catalog, Catalog::Survives needed) {
        return catalog.PutSession(row, needed);
      },
      std::exchange(session.row_pins, session.checkpoint_pins));
}

void SessionTable::End(SessionRecord& session, std::string reason, bool lost,
                       absl::Time now) {
  if (session.ended()) return;
  session.Log("a session ended: " + reason);
  if (!session.parked()) Count(session, false);
  session.stored.clear_parked();
  // Sync the end of a restorable session, or a power cut could revive it.
  const bool restorable =
      session.recoverable() || session.stored.has_checkpoint();
  session.stored.set_end_reason(std::move(reason));
  session.stored.set_lost(lost);
  session.stored.clear_checkpoint();
  session.stored.clear_log();
  session.checkpoint_pins.reset();
  Store(session,
        restorable ? Catalog::Survives::kPowerCut : Catalog::Survives::kCrash);
  session.booking.reset();
  session.next.reset();
  NoteEnd(session, now);
}

void SessionTable::NoteEnd(const SessionRecord& session, absl::Time now) {
  (WasTerminated(session.stored.end_reason()) ? terminated_ : ended_)
      .emplace_back(now, session.id());
}

void SessionTable::ForgetRequest(SessionRecord& session) {
  v1::OpenSessionRequest& request =
      *session.stored.mutable_spec()->mutable_request();
  if (FindByRequest(session.spec().tenant(), request.request_id()) ==
      &session) {
    by_request_.erase(std::pair(session.spec().tenant(), request.request_id()));
  }
  request.clear_request_id();
}

void SessionTable::DropOld(absl::Time now) {
  DropBefore(now - kEndedSessionLifetime, ended_);
  DropBefore(now - kTerminatedSessionLifetime, terminated_);
}

void SessionTable::DropBefore(absl::Time time, EndTimes& ends) {
  for (; !ends.empty() &&
         (ends.size() > kMaxEndedSessions || ends.front().first < time);
       ends.pop_front()) {
    const std::string& id = ends.front().second;
    ForgetRequest(*Find(id));
    catalog_.Put(
        RowOf(id), Catalog::Survives::kCrash,
        [id](Catalog& catalog, auto) { return catalog.DeleteSession(id); });
    records_.erase(id);
  }
}

}  // namespace farshore
