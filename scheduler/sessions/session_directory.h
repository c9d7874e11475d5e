#ifndef FARSHORE_SCHEDULER_SESSIONS_SESSION_DIRECTORY_H_
#define FARSHORE_SCHEDULER_SESSIONS_SESSION_DIRECTORY_H_

#include <string>

#include "scheduler/cluster_state.h"

namespace farshore {

// Finds, lists and ends sessions, and keeps their leases. Thread-safe.
class SessionDirectory {
 public:
  // `state` must outlive it.
  explicit SessionDirectory(ClusterState& state) : state_(state) {}

  // These three renew the lease, and are NotFound if the tenant has no such
  // session.

  // The replica that owns the session. An ended session still has one, since
  // its worker can say why it ended.
  //   Moved():            it has no owner now.
  //   FailedPrecondition: it has ended, and its worker cannot be asked.
  absl::StatusOr<Replica> Find(const Tenant& tenant, const std::string& id);
  // The same, but Moved() while the owner is frozen too.
  absl::StatusOr<Replica> FindSettled(const Tenant& tenant,
                                      const std::string& id);
  absl::StatusOr<v1::Session> Describe(const Tenant& tenant,
                                       const std::string& id);

  v1::ListSessionsResponse List(const Tenant& tenant,
                                const v1::ListSessionsRequest& request);
  // Adds the sessions and the opens that wait, to an overview that has the
  // devices.
  void Survey(internal::v1::Overview& overview);

  // Frees the session's share of its device. `lost` is as in StoredSession.
  void End(const std::string& id, std::string reason, bool lost = false);
  // Waits until the catalog has the session's changes so far. It fails while a
  // restart could still undo one.
  absl::Status Flush(const std::string& id) {
    return state_.catalog.Flush(SessionTable::RowOf(id));
  }
  // Ends the sessions that are silent or whose workers never came back, and
  // forgets old ones. For `stall` the scheduler itself did not run.
  void Expire(absl::Duration stall);
  // DataLoss if there are sessions that no later scheduler could recover.
  absl::Status CheckAllRecoverable();

 private:
  // For a call of the session's client.
  absl::StatusOr<SessionRecord*> Touch(const Tenant& tenant,
                                       const std::string& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);

  ClusterState& state_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_SESSION_DIRECTORY_H_
