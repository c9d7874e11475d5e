#ifndef FARSHORE_SCHEDULER_SCHEDULER_H_
#define FARSHORE_SCHEDULER_SCHEDULER_H_

#include <memory>

#include "protocol/limits.h"
#include "scheduler/sessions/session_directory.h"
#include "scheduler/sessions/session_opener.h"
#include "scheduler/sessions/session_ownership.h"
#include "scheduler/workers/worker_manager.h"

namespace farshore {

// Owns the components of the scheduler's logic. None of them calls workers in
// the background: SessionReconciler does the slow work of moving and recovering
// sessions. Thread-safe.
class Scheduler {
 public:
  struct Options {
    // `clock` is for timeouts, `wall_clock` for times that are stored or shown.
    Clock clock = MonotonicNow;
    Clock wall_clock = absl::Now;
    // Sessions are visited in order of id, so a simulation has to seed these.
    SessionIdSource new_session_id = RandomSessionId;
    Quotas quotas = NoQuota;
    absl::Duration worker_silence = kWorkerSilence;
    // See CatalogQueue.
    bool catalog_thread = true;
  };

  // Loads the catalog, and gives known workers time to register again.
  // `catalog` and `blobs` must outlive the scheduler.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(Catalog& catalog,
                                                           BlobStore& blobs,
                                                           Options options);

  const Options& options() const { return options_; }
  absl::Time now() const { return options_.clock(); }
  absl::Duration heartbeat_period() const {
    return options_.worker_silence / kHeartbeatsPerSilence;
  }
  BlobStore& blobs() const { return blobs_; }
  CatalogQueue& catalog() { return catalog_; }

  WorkerManager& workers() { return workers_; }
  SessionOpener& opener() { return opener_; }
  SessionDirectory& sessions() { return sessions_; }
  SessionOwnership& ownership() { return ownership_; }
  Checkpoints& checkpoints() { return checkpoints_; }

  // Drops dead workers, silent sessions, overdue opens and old records. Call it
  // several times a second, from one thread.
  void Tick();
  // Waits for the last catalog writes. Call it after SessionReconciler::Stop.
  // An error says what the next scheduler will be missing.
  absl::Status Shutdown();
  void Survey(internal::v1::Overview& overview);

 private:
  Scheduler(Catalog& catalog, BlobStore& blobs, Options options,
            Catalog::Snapshot snapshot);

  const Options options_;
  BlobStore& blobs_;
  CatalogQueue catalog_;
  Checkpoints checkpoints_;
  ClusterState state_;
  WorkerManager workers_{state_};
  SessionOpener opener_{state_, checkpoints_};
  SessionDirectory sessions_{state_};
  SessionOwnership ownership_{state_};
  absl::Time last_tick_ = now();
  const absl::Time lead_time_ = options_.wall_clock();
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SCHEDULER_H_
