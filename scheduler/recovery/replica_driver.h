#ifndef FARSHORE_SCHEDULER_RECOVERY_REPLICA_DRIVER_H_
#define FARSHORE_SCHEDULER_RECOVERY_REPLICA_DRIVER_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/synchronization/mutex.h"
#include "scheduler/recovery/batch_journal.h"
#include "scheduler/recovery/checkpoint_policy.h"
#include "scheduler/scheduler.h"

namespace farshore {

// The backoff after `failures` consecutive failures to place a session.
absl::Duration RetryPause(int failures);

inline absl::Status SchedulerStopping() {
  return absl::UnavailableError("the scheduler is stopping");
}

// The period during which one replica owns a recoverable session.
struct OwnerTerm {
  // Cancels the stream and every other call to the replica.
  void End(std::string_view why) {
    if (end_reason.empty()) end_reason = why;
    link->Cancel();
  }

  Replica replica;
  std::unique_ptr<SessionLink> link = replica.link->Attach(replica.spec);
  // Only the reply reader's thread uses these two fields, until it is joined.
  bool answered_any = false;
  // The reply to the batch that ended the replica.
  std::optional<v1::SubmitResponse> fault;

  // The next owner has pulled its state. Only the driver's thread uses this.
  bool handed_over = false;

  // The rest is guarded by RecoveryState::mu. How many unanswered batches were
  // sent to the replica, and when the first of them started running.
  size_t sent = 0;
  absl::Time running_since;
  // Logged bulk calls have been replayed up to this id, so clients' calls for
  // ids up to it may proceed.
  uint64_t bulks_replayed = 0;
  bool draining = false;
  // It was ended to park the session, without a new checkpoint.
  bool parking = false;
  std::string end_reason;
};

// The state shared between a RecoverableSession and its ReplicaDriver.
struct RecoveryState {
  // See BatchJournal::Close.
  void Close(absl::Status why) ABSL_LOCKS_EXCLUDED(mu) {
    Outbox outbox;
    const absl::MutexLock lock(mu);
    journal.Close(std::move(why), outbox);
    if (term) term->End("the session has ended");
  }

  BatchJournal journal ABSL_GUARDED_BY(mu);
  CheckpointPolicy checkpoints ABSL_GUARDED_BY(mu);
  absl::Mutex mu;
  std::shared_ptr<OwnerTerm> term ABSL_GUARDED_BY(mu);
  // An error while batches are blocked on an unreachable catalog.
  absl::Status catalog_error ABSL_GUARDED_BY(mu);
  bool stopping ABSL_GUARDED_BY(mu) = false;
};

// Finds or recovers a recoverable session's owning replica, and sends it the
// batches. Each epoch has one stream: if the stream breaks, the replica is
// abandoned and a new one is built from the checkpoint and the log. So no
// replica gets a batch twice.
class ReplicaDriver {
 public:
  // `scheduler` and `state` must outlive this object.
  ReplicaDriver(Scheduler& scheduler, const internal::v1::SessionSpec& spec,
                RecoveryState& state)
      : scheduler_(scheduler),
        id_(spec.session_id()),
        contents_(scheduler.blobs(), spec.tenant()),
        state_(state) {}

  // Blocks until the session ends or the scheduler stops.
  void Run();

 private:
  // An error from any of these ends Run.
  absl::Status Drive();
  // After a restart, checkpoints a replica that ran batches whose log was lost.
  absl::Status TakeOver();
  absl::Status LoadJournal();
  absl::StatusOr<std::shared_ptr<OwnerTerm>> FindOrRecoverOwner();
  absl::Status Serve(const std::shared_ptr<OwnerTerm>& term);
  // Waits until the catalog has the session's changes so far. Batches are
  // refused while that fails.
  absl::Status AwaitCatalog();
  // Sleeps. Fails at once if the session ends or the scheduler stops.
  absl::Status Pause(absl::Duration time) ABSL_LOCKS_EXCLUDED(state_.mu);

  bool ReplayMayUseLibraries();
  absl::Status CatchUp(const OwnerTerm& term);
  // Makes a reserved replica, which is up to date, the owner.
  absl::Status Promote(const Replica& next);
  // Moves a draining owner's state straight to another worker. The checkpoint
  // and the log stay as they are. False if the owner is still the owner.
  bool HandOver(const Replica& owner);
  void SetTerm(std::shared_ptr<OwnerTerm> term);
  void SendBatches(OwnerTerm& term);
  absl::Status MarkAhead();
  void TakeReplies(OwnerTerm& term);
  // Logs the first unanswered batch's reply, and sends it.
  void Answer(v1::SubmitResponse reply);
  absl::Status Checkpoint(const Replica& owner, bool stay);
  // Stores the log, so that the session needs neither its replica nor this
  // process.
  absl::Status StoreLog();

  Scheduler& scheduler_;
  SessionOwnership& ownership_ = scheduler_.ownership();
  const std::string id_;
  const Contents contents_;
  RecoveryState& state_;
  // Mirrors `ahead` in the session's row; see SessionOwnership::SetAhead.
  bool ahead_ = false;
  // Pins the log that the session's catalog row refers to.
  Contents::Pins stored_log_pins_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_REPLICA_DRIVER_H_
