#ifndef FARSHORE_SCHEDULER_RECOVERY_SESSION_RECONCILER_H_
#define FARSHORE_SCHEDULER_RECOVERY_SESSION_RECONCILER_H_

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "scheduler/recovery/quota_waivers.h"
#include "scheduler/recovery/recoverable_session.h"
#include "scheduler/scheduler.h"

namespace farshore {

// Moves sessions off draining workers, parks silent ones, restores sessions
// that exist only as checkpoints, and runs recoverable sessions. Thread-safe.
class SessionReconciler {
 public:
  // kInline, for simulations, runs each move inside Tick.
  enum class Moves : uint8_t { kInBackground, kInline };

  // `scheduler` must outlive this object.
  explicit SessionReconciler(
      Scheduler& scheduler, Moves moves = Moves::kInBackground,
      std::shared_ptr<QuotaWaivers> waivers = std::make_shared<QuotaWaivers>())
      : scheduler_(scheduler), waivers_(std::move(waivers)), moves_(moves) {}
  ~SessionReconciler() { Stop(absl::ZeroDuration()); }

  // Call it after each of the scheduler's ticks, from one thread.
  void Tick();

  // Gives moves and final checkpoints up to `grace` to finish, and then
  // disconnects the workers. The blob service must keep running meanwhile.
  void Stop(absl::Duration grace);

  // Null if the session is not recoverable. Renews the lease, and fails as
  // SessionDirectory::Find does.
  absl::StatusOr<std::shared_ptr<RecoverableSession>> FindRecoverable(
      const Tenant& tenant, const std::string& id);

  // Calls `call` with the session's owner, and retries while there is no owner
  // or `call` returns Moved().
  absl::Status CallOwner(const Tenant& tenant, const std::string& id,
                         StopCheck stopped,
                         absl::FunctionRef<absl::Status(const Replica&)> call);

  // CheckpointService.SaveCheckpoint.
  absl::StatusOr<v1::Checkpoint> Save(const Tenant& tenant,
                                      const v1::SaveCheckpointRequest& request,
                                      StopCheck stopped);

 private:
  // The attempts to move one session.
  struct MoveState {
    // The latest attempt, until CollectMoves reads it. True on success.
    std::future<bool> attempt;
    std::string failed_on;
    // The latest attempt was a hand-over, so the next uses the blob store.
    bool must_store = false;
    int failures = 0;
    absl::Time not_before = absl::InfinitePast();
  };

  std::shared_ptr<RecoverableSession> FindOrStart(
      const internal::v1::SessionSpec& spec) ABSL_LOCKS_EXCLUDED(mu_);
  std::shared_ptr<CallLimit> WaitingCallsOf(const std::string& id)
      ABSL_LOCKS_EXCLUDED(mu_);
  void TickRecoverable() ABSL_LOCKS_EXCLUDED(mu_);
  // Collects finished attempts, and returns how many are still running.
  size_t CollectMoves() ABSL_EXCLUSIVE_LOCKS_REQUIRED(tick_mu_);
  bool StartMove(const SessionOwnership::Snapshot& snapshot,
                 MoveState& move_state);
  bool Migrate(const Replica& from, MoveState& move_state);
  // The two ways to migrate: from device to device, or through a stored
  // checkpoint, which can also wait for room.
  absl::Status HandOver(const Replica& from, const Replica& to, uint64_t move);
  absl::Status MoveThroughStore(const Replica& from, uint64_t move,
                                std::string& failed_on);
  bool Park(const Replica& from, uint64_t memory);
  bool Restore(const Replica& to, const internal::v1::Checkpoint& checkpoint);

  Scheduler& scheduler_;
  SessionOwnership& ownership_ = scheduler_.ownership();
  const std::shared_ptr<QuotaWaivers> waivers_;
  const Moves moves_;

  absl::Mutex tick_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  bool stopped_ ABSL_GUARDED_BY(tick_mu_) = false;
  std::map<std::string, MoveState> move_states_ ABSL_GUARDED_BY(tick_mu_);

  absl::Mutex mu_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  // How many calls wait for each session to have an owner.
  absl::flat_hash_map<std::string, std::weak_ptr<CallLimit>> waiting_
      ABSL_GUARDED_BY(mu_);
  // An ended session stays here as long as the scheduler keeps its record.
  absl::flat_hash_map<std::string, std::shared_ptr<RecoverableSession>>
      recoverable_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_SESSION_RECONCILER_H_
