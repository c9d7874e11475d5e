#ifndef FARSHORE_SCHEDULER_CLUSTER_STATE_H_
#define FARSHORE_SCHEDULER_CLUSTER_STATE_H_

#include <string>

#include "absl/synchronization/mutex.h"
#include "scheduler/sessions/admission_queue.h"
#include "scheduler/workers/lost_workers.h"

namespace farshore {

// The state that the scheduler's components share, under one lock. No I/O is
// done while that lock is held.
struct ClusterState {
  ClusterState(Clock now, Clock wall_now, SessionIdSource new_session_id,
               Quotas quotas, absl::Duration worker_silence,
               CatalogQueue& queue, const Catalog::Snapshot& snapshot)
      : clock(std::move(now)),
        wall_clock(std::move(wall_now)),
        catalog(queue),
        workers(clock, worker_silence, catalog, snapshot),
        lost_workers(wall_clock),
        sessions(catalog, snapshot.generation),
        admission(clock, wall_clock, std::move(new_session_id),
                  std::move(quotas), workers, sessions) {}

  // FailedPrecondition once the session has ended.
  absl::StatusOr<SessionRecord*> Living(const std::string& id) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu);
  // See SessionDirectory::Find.
  absl::StatusOr<Replica> OwnerOf(const SessionRecord& session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu);
  // Handles the loss of the session's owning replica. A recoverable session
  // then awaits placement. Any other session ends, unless it is being moved.
  void LoseOwner(SessionRecord& session, std::string why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu);

  // As in Scheduler::Options.
  const Clock clock;
  const Clock wall_clock;
  CatalogQueue& catalog;
  absl::Mutex mu;
  WorkerRegistry workers ABSL_GUARDED_BY(mu);
  LostWorkers lost_workers ABSL_GUARDED_BY(mu);
  SessionTable sessions ABSL_GUARDED_BY(mu);
  AdmissionQueue admission ABSL_GUARDED_BY(mu);
  // The scheduler is stopping, and takes no more workers or opens.
  bool disconnected ABSL_GUARDED_BY(mu) = false;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_CLUSTER_STATE_H_
