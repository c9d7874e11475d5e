#include "scheduler/scheduler.h"

#include <algorithm>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/device_totals.h"

namespace farshore {

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(Catalog& catalog,
                                                             BlobStore& blobs,
                                                             Options options) {
  ABSL_ASSIGN_OR_RETURN(Catalog::Snapshot snapshot, catalog.Start());
  return absl::WrapUnique(
      new Scheduler(catalog, blobs, std::move(options), std::move(snapshot)));
}

Scheduler::Scheduler(Catalog& catalog, BlobStore& blobs, Options options,
                     Catalog::Snapshot snapshot)
    : options_(std::move(options)),
      blobs_(blobs),
      catalog_(catalog, options_.catalog_thread),
      checkpoints_(catalog_, blobs, snapshot.checkpoints),
      state_(options_.clock, options_.wall_clock, options_.new_session_id,
             options_.quotas, options_.worker_silence, catalog_, snapshot) {
  for (internal::v1::StoredSession& stored : snapshot.sessions) {
    auto pins =
        KeptCheckpoint::Of(blobs, stored.spec().tenant(), stored.checkpoint())
            .pins;
    const absl::MutexLock lock(state_.mu);
    SessionRecord& session =
        state_.sessions.Add(std::move(stored), std::move(pins), now());
    session.waiting_for = session.parked()
                              ? kAwaitsClient
                              : "a worker, since the scheduler restarted";
    if (!session.spec().job_id().empty()) {
      state_.sessions.End(session, "the scheduler that ran its job has stopped",
                          /*lost=*/true, now());
    } else if (session.stored.worker().empty()) {
      state_.admission.NoteUnplaced(session.id());
    }
  }
}

void Scheduler::Tick() {
  // A longer gap between ticks means that this process was stalled.
  const absl::Duration longest_gap = heartbeat_period();
  const absl::Time time = now();
  const absl::Duration stall =
      std::max(time - std::exchange(last_tick_, time) - longest_gap,
               absl::ZeroDuration());
  workers_.RemoveDead(stall);
  sessions_.Expire(stall);
  catalog_.LogOutages();
}

absl::Status Scheduler::Shutdown() {
  const absl::Status flushed = catalog_.Flush();
  ABSL_RETURN_IF_ERROR(sessions_.CheckAllRecoverable());
  return InContext("the catalog lacks the latest changes to sessions", flushed);
}

void Scheduler::Survey(internal::v1::Overview& overview) {
  workers_.Survey(overview);
  sessions_.Survey(overview);
  SetDeviceTotals(overview);
  *overview.mutable_time() = ToTimestamp(options_.wall_clock());
  *overview.mutable_lead_time() = ToTimestamp(lead_time_);
  overview.set_catalog_problem(CleanText(catalog_.problem().message(), kKiB));
  overview.set_catalog_pending_writes(catalog_.pending_writes());
}

}  // namespace farshore
