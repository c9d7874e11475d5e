#ifndef FARSHORE_SCHEDULER_SESSIONS_SESSION_OWNERSHIP_H_
#define FARSHORE_SCHEDULER_SESSIONS_SESSION_OWNERSHIP_H_

#include <optional>
#include <string>
#include <vector>

#include "scheduler/cluster_state.h"

namespace farshore {

// Decides which replica of a session owns it. An epoch that has lost a session
// never gets it back, and heartbeats tell workers to discard such replicas. A
// change holds at once, and shows once the catalog has it; see
// SessionTable::StoreOwner.
//
// Thread-safe, but one thread at a time may move a session. No call blocks.
// They fail with FailedPrecondition once the session has ended.
class SessionOwnership {
 public:
  struct Snapshot {
    internal::v1::StoredSession stored;
    // Nothing if there is no owner, or its worker has yet to come back.
    std::optional<Replica> owner;
    bool draining = false;
  };

  // `state` must outlive it.
  explicit SessionOwnership(ClusterState& state) : state_(state) {}

  absl::StatusOr<Snapshot> Get(const std::string& id);
  // The living sessions that are recoverable, have no owner, or should leave
  // their worker.
  std::vector<std::string> ToReconcile();

  // Returns the number under which to freeze the owner.
  absl::StatusOr<uint64_t> BeginMove(const std::string& id);
  // Books a device for a replica with a new epoch, on another worker than
  // `avoid` if it can. With `same_numerics`, its libraries have to give the
  // same results as the last owner's. Unavailable if none has room.
  absl::StatusOr<Replica> Reserve(const std::string& id,
                                  const std::string& avoid,
                                  bool same_numerics = false);
  // Makes that replica the owner.
  absl::Status CommitMove(const std::string& id);
  // Gives up that replica, and lets a frozen owner go on.
  void CancelMove(const std::string& id, const absl::Status& why);
  // Makes `kept` what the session is restored from. Without `stay`, its owner
  // is given up too.
  absl::Status KeepCheckpoint(const std::string& id, KeptCheckpoint kept,
                              bool stay);

  // For recoverable sessions.

  // Whether the owner may have run batches that the checkpoint lacks. The
  // catalog has to say so before the first of them runs.
  absl::Status SetAhead(const std::string& id, bool ahead);
  // Makes `log` what the session is replayed from, and gives up its owner.
  absl::Status KeepLog(const std::string& id, const v1::Content& log);
  // Gives up the owner. A restarted scheduler, which has no log, may still take
  // that replica over, unless this is `for_good`.
  void Vacate(const std::string& id, std::string_view why, bool for_good);

 private:
  bool OnDrainingWorker(const SessionRecord& session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);

  ClusterState& state_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_SESSION_OWNERSHIP_H_
