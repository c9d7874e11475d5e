#include "scheduler/cluster_state.h"

#include <utility>

#include "absl/log/absl_log.h"
#include "protocol/errors.h"

namespace farshore {

absl::StatusOr<SessionRecord*> ClusterState::Living(
    const std::string& id) const {
  SessionRecord* session = sessions.Find(id);
  if (session && !session->ended()) return session;
  return Failure(v1::ERROR_REASON_SESSION_ENDED, "the session has ended",
                 session ? ": " + session->stored.end_reason() : "");
}

absl::StatusOr<Replica> ClusterState::OwnerOf(const SessionRecord& session) {
  const WorkerRecord* worker = workers.Find(session.stored.worker());
  if (!session.ended()) {
    if (!session.booking || !sessions.OwnerIsStored(session)) return Moved();
  } else if (session.stored.lost() || !worker ||
             session.spec().credential().empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the session has ended: ", session.stored.end_reason()));
  }
  return Replica{worker->link, worker->info.id(), worker->info.address(),
                 session.spec()};
}

void ClusterState::LoseOwner(SessionRecord& session, std::string why) {
  session.booking.reset();
  if (session.recoverable()) {
    ABSL_LOG(INFO) << "session " << session.id() << " needs recovery: " << why;
    session.move = 0;
    session.waiting_for = "a device";
    session.stored.clear_worker();
    admission.NoteUnplaced(session.id());
  } else if (session.move != 0) {
    // The move may already have taken a checkpoint, which saves the session.
    session.lost_in_move = std::move(why);
  } else {
    sessions.End(session, std::move(why), /*lost=*/true, clock());
  }
}

}  // namespace farshore
