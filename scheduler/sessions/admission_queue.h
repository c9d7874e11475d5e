#ifndef FARSHORE_SCHEDULER_SESSIONS_ADMISSION_QUEUE_H_
#define FARSHORE_SCHEDULER_SESSIONS_ADMISSION_QUEUE_H_

#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "common/hash/random.h"
#include "protocol/quota.h"
#include "scheduler/sessions/session_table.h"
#include "scheduler/workers/worker_registry.h"

namespace farshore {

inline constexpr size_t kSessionIdBytes = 8;

// Makes ids of kSessionIdBytes, in hexadecimal, that never repeat.
using SessionIdSource = std::function<std::string()>;
inline std::string RandomSessionId() { return RandomHex(kSessionIdBytes); }

// On whose behalf a session is opened.
struct Opener {
  v1::Owner owner;
  // Set if the session is to run a job's tasks.
  std::string job_id;
};

// Decides which opens get a device, and when, and creates their session
// records. Not thread-safe.
class AdmissionQueue {
 public:
  // A pending open. It lives on its caller's stack.
  struct Waiter {
    const Tenant& tenant;
    // One request per session of a gang. They differ only in `request_id`.
    std::span<const v1::OpenSessionRequest> requests;
    const Opener& opener;
    // The request, narrowed to the devices that its checkpoint fits.
    const v1::OpenSessionRequest& needs;
    const KeptCheckpoint& origin;
    absl::Time arrived;
    // The new sessions' ids.
    std::optional<absl::StatusOr<std::vector<std::string>>> outcome;
  };

  // `workers` and `sessions` must outlive the queue.
  AdmissionQueue(Clock clock, Clock wall_clock, SessionIdSource new_id,
                 Quotas quotas, WorkerRegistry& workers, SessionTable& sessions)
      : clock_(std::move(clock)),
        wall_clock_(std::move(wall_clock)),
        new_id_(std::move(new_id)),
        quotas_(std::move(quotas)),
        workers_(workers),
        sessions_(sessions) {}

  // Sets the waiter's outcome at once, or queues the waiter for Serve. An open
  // that is resent counts from its first arrival.
  void Add(Waiter& waiter);
  void Withdraw(Waiter& waiter);
  // Lets a parked session await a device, if its tenant's quota allows.
  void Wake(SessionRecord& session);
  // Retries the queued opens. Call it when room is freed, and periodically.
  void Serve();
  // An existing session without a worker has priority over all opens.
  void NoteUnplaced(const std::string& id) { unplaced_.insert(id); }

  const std::list<Waiter*>& waiters() const { return waiters_; }
  size_t CountOf(const Tenant& tenant) const;
  // The queueing time of the opens that got a device.
  const internal::v1::Latencies& latency() const { return latency_; }

 private:
  // Books room for the unplaced sessions, until the result is destroyed.
  std::vector<Booking> HoldRoomForUnplaced();
  // Sets the waiter's outcome, unless it must keep waiting.
  void TryPlace(Waiter& waiter);
  // The sessions that the same requests opened earlier.
  absl::StatusOr<std::vector<std::string>> FindEarlier(const Waiter& waiter);
  absl::StatusOr<std::vector<std::string>> AddSessions(
      const Waiter& waiter, std::span<const Candidate> places);

  // The memory budget of each of the waiter's sessions, or 0 for no limit. If
  // the request sets none, the memory quota is divided by the session quota, or
  // by 4: with `--device-memory 160GiB` alone, each session gets 40 GiB.
  uint64_t BudgetOf(const Waiter& waiter) const;
  // Under a quota, an exclusive session counts as its whole device.
  uint64_t BudgetOn(const Waiter& waiter, const v1::Device& device) const;
  // For `count` more sessions, each with `budget`.
  absl::Status CheckQuota(const Tenant& tenant,
                          const v1::OpenSessionRequest& request, uint64_t count,
                          uint64_t budget) const;
  absl::Status CheckQuota(const Waiter& waiter, uint64_t budget) const {
    return CheckQuota(waiter.tenant, waiter.requests[0], waiter.requests.size(),
                      budget);
  }
  absl::Time FirstArrival(const Waiter& waiter) const;

  const Clock clock_;
  const Clock wall_clock_;
  const SessionIdSource new_id_;
  const Quotas quotas_;
  WorkerRegistry& workers_;
  SessionTable& sessions_;
  std::list<Waiter*> waiters_;
  // The latest opens whose calls broke while they waited, oldest first.
  struct Withdrawn {
    Tenant tenant;
    std::string request_id;
    absl::Time arrived;
  };
  std::deque<Withdrawn> withdrawn_;
  // Sessions awaiting placement. Serve prunes stale entries.
  absl::btree_set<std::string> unplaced_;
  internal::v1::Latencies latency_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_ADMISSION_QUEUE_H_
