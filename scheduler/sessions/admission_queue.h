#ifndef FARSHORE_SCHEDULER_SESSIONS_ADMISSION_QUEUE_H_
#define FARSHORE_SCHEDULER_SESSIONS_ADMISSION_QUEUE_H_

#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "protocol/quota.h"
#include "scheduler/sessions/session_table.h"
#include "scheduler/workers/worker_registry.h"

namespace farshore {

inline constexpr size_t kSessionIdBytes = 8;

// Decides which opens get a device, and when, and makes their sessions'
// records. Not thread-safe.
class AdmissionQueue {
 public:
  // An open on its way through the queue. It lives on its caller's stack.
  struct Waiter {
    const Tenant& tenant;
    // One for each session. They differ only in their ids.
    std::span<const v1::OpenSessionRequest> requests;
    const std::string& job_id;
    // The request as placement sees it.
    const v1::OpenSessionRequest& needs;
    const KeptCheckpoint& origin;
    absl::Time arrived;
    // The new sessions' ids.
    std::optional<absl::StatusOr<std::vector<std::string>>> outcome;
  };

  // Both must outlive it.
  AdmissionQueue(Clock clock, Quotas quotas, WorkerRegistry& workers,
                 SessionTable& sessions)
      : clock_(std::move(clock)),
        quotas_(std::move(quotas)),
        workers_(workers),
        sessions_(sessions) {}

  // Sets the waiter's outcome, or else queues it, and Serve sets that later.
  void Add(Waiter& waiter);
  void Withdraw(Waiter& waiter);
  // Call it whenever a device may have room again, and as time passes.
  void Serve();
  // A session without a worker goes before any open.
  void NoteUnplaced(const std::string& id) { unplaced_.insert(id); }

  const std::list<Waiter*>& waiters() const { return waiters_; }
  size_t CountOf(const Tenant& tenant) const;
  // How long the opens that got a device had waited.
  const internal::v1::Latencies& latency() const { return latency_; }

 private:
  // Books what room there is for them, while the result lives.
  std::vector<Booking> HoldRoomForUnplaced();
  // Sets the waiter's outcome, unless it has to wait on.
  void TryPlace(Waiter& waiter);
  // The sessions that the same requests opened earlier.
  absl::StatusOr<std::vector<std::string>> FindEarlier(const Waiter& waiter);
  absl::StatusOr<std::vector<std::string>> AddSessions(
      const Waiter& waiter, std::span<const Candidate> places);

  // The most memory that each of the waiter's sessions may have, or 0 for no
  // limit.
  uint64_t BudgetOf(const Waiter& waiter) const;
  // Under a quota, an exclusive session counts as its whole device.
  uint64_t BudgetOn(const Waiter& waiter, const v1::Device& device) const;
  absl::Status CheckQuota(const Waiter& waiter, uint64_t budget) const;

  const Clock clock_;
  const Quotas quotas_;
  WorkerRegistry& workers_;
  SessionTable& sessions_;
  std::list<Waiter*> waiters_;
  // Sessions awaiting placement. Serve prunes stale entries.
  absl::btree_set<std::string> unplaced_;
  internal::v1::Latencies latency_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_ADMISSION_QUEUE_H_
