// How a session passes from one copy to the next. The catalog has each change
// before anyone acts on it.

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/random.h"
#include "scheduler/numerics.h"
#include "scheduler/scheduler.h"

namespace farshore {

absl::StatusOr<SessionRecord*> Scheduler::Living(const std::string& id) const {
  SessionRecord* session = sessions_.Find(id);
  if (session && !session->ended()) return session;
  return Failure(v1::ERROR_REASON_SESSION_ENDED, "the session has ended",
                 session ? ": " + session->stored.end_reason() : "");
}

bool Scheduler::OnDrainingWorker(const SessionRecord& session) const {
  return session.booking &&
         workers_.at(session.stored.worker()).info.draining();
}

absl::StatusOr<Scheduler::Standing> Scheduler::StandingOf(
    const std::string& id) {
  const absl::ReaderMutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Living(id));
  Standing standing{.stored = session->stored,
                    .draining = OnDrainingWorker(*session)};
  if (absl::StatusOr<Route> route = RouteOf(*session); route.ok()) {
    standing.owner = *std::move(route);
  }
  return standing;
}

std::vector<std::string> Scheduler::InNeedOfCare() {
  std::vector<std::string> ids;
  const absl::ReaderMutexLock lock(mu_);
  for (const auto& [id, session] : sessions_.records()) {
    if (session->ended() || session->starting) continue;
    if (session->recoverable() || session->stored.worker().empty() ||
        (OnDrainingWorker(*session) && !session->pinned())) {
      ids.push_back(id);
    }
  }
  return ids;
}

void Scheduler::Assign(internal::v1::SessionSpec& spec, uint64_t last_epoch,
                       const v1::Device& device) const {
  spec.set_epoch(std::max(last_epoch, epoch_base_) + 1);
  spec.set_credential(NewSecret());
  spec.set_device(device.id());
}

absl::StatusOr<uint64_t> Scheduler::BeginMove(const std::string& id) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Living(id));
  return session->move = ++last_move_;
}

absl::StatusOr<Route> Scheduler::Reserve(const std::string& id,
                                         const std::string& avoid,
                                         bool same_numerics) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Living(id));
  session->needs_same_numerics = same_numerics;

  // A session that exists goes before the opens that wait.
  placement_.StartRound();
  absl::StatusOr<Candidate> place =
      placement_.Choose(session->Needs(), /*will_wait=*/false, avoid,
                        session->RequiredNumerics());
  // A copy there would replace the owner before the catalog has the move.
  if (place.ok() && place->device->worker() == session->stored.worker()) {
    place = absl::UnavailableError("only its own worker has room");
  }
  if (place.ok()) {
    internal::v1::SessionSpec& spec =
        session->next
            .emplace(session->spec(), Booking(*place, session->demand()))
            .first;
    Assign(spec, std::max(session->last_offered_epoch, spec.epoch()),
           *place->device);
    session->last_offered_epoch = spec.epoch();
  }
  ServeQueue();
  if (!place.ok() || !session->next) {
    session->waiting_for = absl::StrCat("a device: ", place.status().message());
    return absl::UnavailableError(place.status().message());
  }
  const WorkerRecord& worker = workers_.at(place->device->worker());
  return Route{worker.link, worker.info.id(), worker.info.address(),
               session->next->first};
}

absl::Status Scheduler::CommitMove(const std::string& id) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Living(id));
  if (!session->next) return absl::UnavailableError("its new worker was lost");
  auto& [spec, booking] = *session->next;
  internal::v1::StoredSession stored = session->stored;
  *stored.mutable_spec() = spec;
  stored.set_worker(booking.device().worker());
  stored.set_numerics(NumericsOf(booking.device()));
  if (!session->recoverable()) stored.clear_checkpoint();
  ABSL_RETURN_IF_ERROR(sessions_.Commit(*session, std::move(stored)));
  ABSL_LOG(INFO) << "session " << id << " goes on at " << spec.device()
                 << ", in epoch " << spec.epoch();
  if (!session->recoverable()) session->checkpoint_pins.reset();
  session->booking.emplace(std::move(booking));
  session->holding_device.reset();
  session->needs_same_numerics = false;
  session->next.reset();
  session->move = 0;
  session->lost_in_move.clear();
  session->waiting_for.clear();
  return absl::OkStatus();
}

void Scheduler::CancelMove(const std::string& id, const absl::Status& why) {
  const absl::MutexLock lock(mu_);
  SessionRecord* session = Living(id).value_or(nullptr);
  if (!session) return;
  ABSL_LOG(WARNING) << "session " << id << ": " << why.message();
  if (session->next && absl::IsUnavailable(why)) {
    Suspect(session->next->second.device().worker());
  }
  session->next.reset();
  session->move = 0;
  session->waiting_for = absl::StrCat("another try: ", why.message());
  if (!session->lost_in_move.empty()) {
    LoseOwner(*session, std::exchange(session->lost_in_move, {}));
  }
  ServeQueue();
}

absl::Status Scheduler::KeepCheckpoint(const std::string& id,
                                       KeptCheckpoint kept, bool stay) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Living(id));
  internal::v1::StoredSession stored = session->stored;
  *stored.mutable_checkpoint() = std::move(kept.checkpoint);
  stored.set_ahead(false);
  stored.clear_log();
  if (!stay) stored.clear_worker();
  ABSL_RETURN_IF_ERROR(sessions_.Commit(*session, std::move(stored)));
  session->checkpoint_pins = std::move(kept.pins);
  session->memory_used = session->stored.checkpoint().summary().memory();
  if (stay && session->booking) session->waiting_for.clear();
  if (stay) return absl::OkStatus();
  session->booking.reset();
  session->move = 0;
  session->lost_in_move.clear();
  session->waiting_for = "a device";
  homeless_.insert(id);
  return absl::OkStatus();
}

absl::Status Scheduler::KeepLog(const std::string& id, const v1::Content& log) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Living(id));
  internal::v1::StoredSession stored = session->stored;
  *stored.mutable_log() = log;
  stored.set_ahead(false);
  stored.clear_worker();
  ABSL_RETURN_IF_ERROR(sessions_.Commit(*session, std::move(stored)));
  session->booking.reset();
  return absl::OkStatus();
}

absl::Status Scheduler::MarkAhead(const std::string& id) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(SessionRecord * session, Living(id));
  internal::v1::StoredSession stored = session->stored;
  stored.set_ahead(true);
  stored.clear_log();
  return sessions_.Commit(*session, std::move(stored));
}

void Scheduler::Vacate(const std::string& id, std::string_view why,
                       bool for_good) {
  const absl::MutexLock lock(mu_);
  SessionRecord* session = Living(id).value_or(nullptr);
  if (!session) return;
  if (!session->stored.worker().empty()) LoseOwner(*session, std::string(why));
  if (for_good) sessions_.Note(*session);
}

void Scheduler::LoseOwner(SessionRecord& session, std::string why) {
  session.booking.reset();
  if (session.recoverable()) {
    ABSL_LOG(INFO) << "session " << session.id() << " needs recovery: " << why;
    session.move = 0;
    session.waiting_for = "a device";
    session.stored.clear_worker();
    homeless_.insert(session.id());
  } else if (session.move != 0) {
    // The move may have its checkpoint already.
    session.lost_in_move = std::move(why);
  } else {
    sessions_.End(session, std::move(why), /*lost=*/true, clock_());
  }
}

}  // namespace farshore
