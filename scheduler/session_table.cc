#include "scheduler/session_table.h"

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/limits.h"
#include "common/log.h"
#include "scheduler/numerics.h"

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
  v1::Session state;
  state.set_session_id(id());
  if (!stored.worker().empty()) state.set_device(spec().device());
  state.set_worker(stored.worker());
  state.set_end_reason(stored.end_reason());
  state.set_next_sequence(next_sequence);
  state.set_memory_used(ended() ? 0 : memory_used);
  state.set_memory_budget(spec().memory());
  state.set_exclusive(spec().exclusive());
  state.set_recoverable(recoverable());
  state.set_pinned(pinned());
  state.set_pinned_reason(pinned_reason);
  state.set_epoch(spec().epoch());
  state.set_job_id(spec().job_id());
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
  stored.set_numerics(NumericsOf(device));
  // A worker's or a device's id says only where to start.
  v1::DeviceSelector& fits = *stored.mutable_fits();
  fits.set_api(device.api());
  fits.set_architecture(device.architecture());
  fits.set_name(spec.request().device().name());
  *fits.mutable_labels() = spec.request().device().labels();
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

SessionRecord& SessionTable::Add(internal::v1::StoredSession stored,
                                 absl::Time now) {
  SessionRecord& session = *(records_[stored.spec().session_id()] =
                                 std::make_unique<SessionRecord>());
  session.stored = std::move(stored);
  session.memory_used = session.stored.checkpoint().summary().memory();
  session.last_call = now;
  if (const std::string& request_id = session.spec().request().request_id();
      !request_id.empty()) {
    by_request_.try_emplace({session.spec().tenant(), request_id}, &session);
  }
  if (session.ended()) {
    ended_.emplace_back(now, session.id());
  } else {
    Usage& usage = usage_[session.spec().tenant()];
    ++usage.sessions;
    usage.budgets += session.spec().memory();
  }
  return session;
}

absl::Status SessionTable::Write(internal::v1::StoredSession stored,
                                 Catalog::Survives survives) {
  stored.mutable_spec()->clear_credential();
  return catalog_.PutSession(stored, survives);
}

absl::Status SessionTable::Commit(SessionRecord& session,
                                  internal::v1::StoredSession stored) {
  ABSL_RETURN_IF_ERROR(Write(stored, Catalog::Survives::kPowerCut));
  pending_.erase(session.id());
  session.stored = std::move(stored);
  return absl::OkStatus();
}

void SessionTable::Note(const SessionRecord& session) {
  WriteOrDefer(session, Catalog::Survives::kCrash);
}

void SessionTable::WriteOrDefer(const SessionRecord& session,
                                Catalog::Survives survives) {
  pending_[session.id()] = {session.stored, survives};
  Flush(session.id()).IgnoreError();
}

absl::Status SessionTable::Flush(const std::string& id) {
  const auto it = pending_.find(id);
  if (it == pending_.end()) return absl::OkStatus();
  const auto& [row, survives] = it->second;
  absl::Status status =
      row ? Write(*row, survives) : catalog_.DeleteSession(id);
  if (status.ok()) {
    pending_.erase(it);
  } else {
    ABSL_LOG_EVERY_N_SEC(WARNING, 10)
        << "changes to " << pending_.size()
        << " sessions wait for the catalog: " << status.message();
  }
  return status;
}

absl::Status SessionTable::FlushSome(size_t most) {
  for (; most > 0 && !pending_.empty(); --most) {
    ABSL_RETURN_IF_ERROR(Flush(std::string(pending_.begin()->first)));
  }
  return absl::OkStatus();
}

void SessionTable::End(SessionRecord& session, std::string reason, bool lost,
                       absl::Time now) {
  if (session.ended()) return;
  session.Log("a session ended: " + reason);
  Usage& usage = usage_[session.spec().tenant()];
  --usage.sessions;
  usage.budgets -= session.spec().memory();
  // Otherwise a power cut could bring it back.
  const bool restorable =
      session.recoverable() || session.stored.has_checkpoint();
  session.stored.set_end_reason(std::move(reason));
  session.stored.set_lost(lost);
  session.stored.clear_checkpoint();
  session.stored.clear_log();
  WriteOrDefer(session, restorable ? Catalog::Survives::kPowerCut
                                   : Catalog::Survives::kCrash);
  session.checkpoint_pins.reset();
  session.booking.reset();
  session.next.reset();
  ended_.emplace_back(now, session.id());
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
  for (;
       !ended_.empty() && (ended_.size() > kMaxEndedSessions ||
                           now - ended_.front().first > kEndedSessionLifetime);
       ended_.pop_front()) {
    const std::string& id = ended_.front().second;
    ForgetRequest(*Find(id));
    pending_[id] = {};
    records_.erase(id);
  }
}

}  // namespace farshore
