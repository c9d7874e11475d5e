#ifndef FARSHORE_SCHEDULER_SESSIONS_SESSION_DIRECTORY_H_
#define FARSHORE_SCHEDULER_SESSIONS_SESSION_DIRECTORY_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "scheduler/cluster_state.h"

namespace farshore {

// Finds, lists and ends sessions, and keeps their leases. Thread-safe.
class SessionDirectory {
 public:
  // `state` must outlive this object.
  explicit SessionDirectory(ClusterState& state) : state_(state) {}

  // The next three methods renew the lease or wake the session, and fail with
  // NotFound if the tenant has no such session.

  // The replica that owns the session. An ended session keeps its owner, so
  // that the worker can say why it ended.
  //   Moved():            the session has no owner at the moment.
  //   FailedPrecondition: it has ended, and its worker cannot be asked.
  absl::StatusOr<Replica> Find(const Tenant& tenant, const std::string& id);
  // Like Find, but also Moved() while a move has frozen the owner.
  absl::StatusOr<Replica> FindSettled(const Tenant& tenant,
                                      const std::string& id);
  absl::StatusOr<v1::Session> Describe(const Tenant& tenant,
                                       const std::string& id);

  // The caller must have checked the right to `request.all_tenants`.
  v1::ListSessionsResponse List(const Tenant& tenant,
                                const v1::ListSessionsRequest& request);
  // Nothing if there is no such session.
  std::optional<Tenant> TenantOf(const std::string& id);
  // Adds sessions and queued opens.
  void Survey(internal::v1::Overview& overview);

  // Frees the session's share of its device. `lost` is as in StoredSession.
  void End(const std::string& id, std::string reason, bool lost = false);
  // Implements ClusterService.TerminateSession, whose errors it has. `by` names
  // the caller to the session's client, as in "an admin". `on_ended` is called
  // once the session counts as ended, and before its worker is told. Blocks.
  absl::StatusOr<v1::TerminateSessionResponse> Terminate(
      const Tenant& tenant, const v1::TerminateSessionRequest& request,
      std::string_view by, absl::FunctionRef<void()> on_ended);
  // Waits until the catalog has the session's changes so far. It fails while a
  // restart could still undo one.
  absl::Status Flush(const std::string& id) {
    return state_.catalog.Flush(SessionTable::RowOf(id));
  }
  // For a silent session that could not be saved. Does nothing if its client is
  // back.
  void EndUnparked(const std::string& id, const absl::Status& why);
  // The device memory of all parked sessions.
  uint64_t ParkedBytes();
  // Ends the oldest parked session, and waits until its blobs are released. See
  // BlobStore::Reclaimer.
  bool EvictParked(const Tenant& tenant);
  // Parks or ends sessions whose lease expired, ends those whose worker never
  // came back, and drops old records. `stall` is how long the scheduler itself
  // was not running, which does not count against leases.
  void Expire(absl::Duration stall);
  // DataLoss if there are sessions that no later scheduler could recover.
  absl::Status CheckAllRecoverable();

 private:
  absl::StatusOr<SessionRecord*> Lookup(const Tenant& tenant,
                                        const std::string& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  // Like Lookup, and renews the session's lease.
  absl::StatusOr<SessionRecord*> Touch(const Tenant& tenant,
                                       const std::string& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  void EndRecord(SessionRecord& session, std::string reason, bool lost)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  void CheckLease(SessionRecord& session, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  void EndSilent(SessionRecord& session, std::string_view and_then)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);

  ClusterState& state_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_SESSION_DIRECTORY_H_
