#ifndef FARSHORE_SCHEDULER_SCHEDULER_H_
#define FARSHORE_SCHEDULER_SCHEDULER_H_

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/clock.h"
#include "common/limits.h"
#include "common/tenant.h"
#include "common/wait.h"
#include "farshore/internal/v1/cluster.pb.h"
#include "scheduler/placement.h"

namespace farshore {

// How the scheduler reaches one worker. Thread-safe.
class WorkerLink {
 public:
  virtual ~WorkerLink() = default;

  // Blocks until the session runs. Unavailable means that the worker is gone.
  virtual absl::Status StartSession(const internal::v1::SessionSpec& spec) = 0;

  // The worker is lost: calls that wait for it should end. It must not block.
  virtual void Abandon() {}
};

// Where a session's calls go.
struct Route {
  std::shared_ptr<WorkerLink> link;
  std::string address;
  std::string credential;
};

// Knows the workers, their devices and their sessions, and places new sessions.
// It keeps nothing on disk: workers bring their sessions along when they
// register. Thread-safe.
class Scheduler {
 public:
  // If it has `restarted`, workers get a while to come back. Until then, what
  // it does not know is Unavailable, not absent.
  explicit Scheduler(Clock clock, bool restarted = false)
      : clock_(std::move(clock)),
        last_tick_(clock_()),
        settled_at_(restarted ? last_tick_ + kWorkerSilence : last_tick_) {}

  // Replaces any worker with the same id or address.
  void Register(const internal::v1::RegisterRequest& request,
                std::shared_ptr<WorkerLink> link);

  // NotFound if the worker has to register again.
  absl::StatusOr<internal::v1::HeartbeatResponse> Heartbeat(
      const internal::v1::HeartbeatRequest& request);

  // Drops silent workers, overdue opens and old records. Call it several times
  // a second.
  void Tick();

  // Places and starts a session, blocking while it waits for a device. The
  // errors are those of DeviceService.OpenSession.
  absl::StatusOr<v1::OpenSessionResponse> Open(
      const Tenant& tenant, const v1::OpenSessionRequest& request,
      StopCheck stopped);

  // An ended session still has a route, since its worker can say why it ended.
  //   NotFound:           the tenant has no such session.
  //   FailedPrecondition: its worker was lost.
  absl::StatusOr<Route> Find(const Tenant& tenant,
                             const std::string& session_id);

  // Frees the session's share of its device, without waiting for a heartbeat.
  void SessionClosed(const std::string& session_id);

  v1::ListDevicesResponse ListDevices(const v1::DeviceSelector& selector);
  v1::ListWorkersResponse ListWorkers();
  v1::ListSessionsResponse ListSessions(const Tenant& tenant,
                                        const v1::ListSessionsRequest& request);

 private:
  struct WorkerRecord {
    v1::Worker info;
    std::shared_ptr<WorkerLink> link;
    absl::Time last_heard;
    // The living ones.
    absl::flat_hash_set<std::string> sessions;
  };

  struct SessionRecord {
    internal::v1::SessionSpec spec;
    Candidate place;
    v1::Session state;
    bool worker_lost = false;

    bool ended() const { return !state.end_reason().empty(); }
    Demand demand() const;
  };

  // An open on its way through the queue. It lives on its caller's stack.
  struct Waiter {
    const Tenant& tenant;
    const v1::OpenSessionRequest& request;
    absl::Time deadline;
    // The new session's id.
    std::optional<absl::StatusOr<std::string>> outcome;
  };

  using RequestKey = std::pair<Tenant, std::string>;

  absl::StatusOr<std::string> Place(Waiter& waiter, StopCheck stopped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void ServeQueue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Sets the waiter's outcome, unless it has to wait on.
  void TryPlace(Waiter& waiter) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void AddSession(const internal::v1::SessionSpec& spec, const Candidate& place)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void EndSession(SessionRecord& session, std::string reason)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void ForgetRequest(const SessionRecord& session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RemoveWorker(const std::string& id, std::string_view why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<Route> RouteOf(const Tenant& tenant,
                                const std::string& session_id)
      ABSL_SHARED_LOCKS_REQUIRED(mu_);

  const Clock clock_;
  absl::Mutex mu_;
  absl::Time last_tick_ ABSL_GUARDED_BY(mu_);
  const absl::Time settled_at_;
  Placement placement_ ABSL_GUARDED_BY(mu_);
  absl::btree_map<std::string, WorkerRecord> workers_ ABSL_GUARDED_BY(mu_);
  absl::btree_map<std::string, std::unique_ptr<SessionRecord>> sessions_
      ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<RequestKey, std::string> by_request_ ABSL_GUARDED_BY(mu_);
  std::list<Waiter*> queue_ ABSL_GUARDED_BY(mu_);
  // When each session ended, oldest first.
  std::deque<std::pair<absl::Time, std::string>> ended_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SCHEDULER_H_
