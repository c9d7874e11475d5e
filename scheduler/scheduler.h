#ifndef FARSHORE_SCHEDULER_SCHEDULER_H_
#define FARSHORE_SCHEDULER_SCHEDULER_H_

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/clock.h"
#include "common/quota.h"
#include "common/tenant.h"
#include "common/wait.h"
#include "farshore/internal/v1/overview.pb.h"
#include "scheduler/checkpoints.h"
#include "scheduler/placement.h"
#include "scheduler/session_table.h"
#include "scheduler/worker_link.h"

namespace farshore {

// Knows the workers and their devices, places sessions, and decides which copy
// of a session owns it. An epoch that has lost a session never gets it back,
// and heartbeats tell workers to discard such copies. It has no thread; Keeper
// does the slow work of moving and recovering. Thread-safe.
class Scheduler {
 public:
  // Takes up what the catalog has, and gives its workers a while to come back.
  // `catalog` and `blobs` must outlive the scheduler.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(
      Clock clock, Catalog& catalog, BlobStore& blobs, Quotas quotas = NoQuota);

  const Clock& clock() const { return clock_; }
  BlobStore& blobs() const { return blobs_; }
  Checkpoints& checkpoints() { return checkpoints_; }
  const Quotas& quotas() const { return quotas_; }

  // Workers: scheduler_workers.cc.

  // AlreadyExists if another worker is registered at the same address, and
  // still answers there. It blocks while it asks.
  absl::Status CheckAddressFree(const v1::Worker& joining);
  // Replaces any other worker with the same address.
  void Register(const internal::v1::RegisterRequest& request,
                std::shared_ptr<WorkerLink> link);
  // NotFound if the worker has to register again.
  absl::StatusOr<internal::v1::HeartbeatResponse> Heartbeat(
      const internal::v1::HeartbeatRequest& request);
  absl::StatusOr<v1::DrainWorkerResponse> Drain(
      const v1::DrainWorkerRequest& request);
  v1::ListDevicesResponse ListDevices(const v1::DeviceSelector& selector);
  v1::ListWorkersResponse ListWorkers();

  // A device, and how its hardware stands.
  struct Offer {
    std::shared_ptr<const v1::Device> device;
    // The same for the hardware's other devices, which with this one are its
    // `faces`.
    std::string hardware;
    std::vector<std::shared_ptr<const v1::Device>> faces;
    uint32_t sessions = 0;
    uint32_t max_sessions = 0;
    // Its worker takes no new sessions.
    bool closed = false;
    // An open waits for it.
    bool awaited = false;
    // A new open would have to wait.
    bool full = false;
  };
  std::vector<Offer> Offers();
  // Ends every call that waits for a worker, for good.
  void Disconnect();

  // Opens: scheduler_opens.cc.

  // Places and starts a session, blocking while it waits for a device. The
  // errors are those of DeviceService.OpenSession.
  absl::StatusOr<v1::OpenSessionResponse> Open(
      const Tenant& tenant, const v1::OpenSessionRequest& request,
      StopCheck stopped, const std::string& job_id = "");
  // Likewise for DeviceService.OpenGang.
  absl::StatusOr<v1::OpenGangResponse> OpenGang(
      const Tenant& tenant, const v1::OpenGangRequest& request,
      StopCheck stopped);

  // Sessions: scheduler.cc. The first three renew the lease, and are NotFound
  // if the tenant has no such session.

  // Where the owner is. An ended session still has a route, since its worker
  // can say why it ended.
  //   Moved():            it has no owner now.
  //   FailedPrecondition: it has ended, and its worker cannot be asked.
  absl::StatusOr<Route> Find(const Tenant& tenant, const std::string& id);
  // The same, but Moved() while the owner is frozen too.
  absl::StatusOr<Route> FindSettled(const Tenant& tenant,
                                    const std::string& id);
  absl::StatusOr<v1::Session> Describe(const Tenant& tenant,
                                       const std::string& id);
  v1::ListSessionsResponse ListSessions(const Tenant& tenant,
                                        const v1::ListSessionsRequest& request);
  // Frees the session's share of its device. `lost` is as in StoredSession.
  void End(const std::string& id, std::string reason, bool lost = false);
  // End and Vacate take effect even while the catalog is away, and Tick writes
  // them later. This fails while a restart could still undo one for `id`.
  absl::Status Flush(const std::string& id);
  // Drops dead workers, silent sessions, overdue opens and old records. Call it
  // several times a second.
  void Tick();
  // For a scheduler that stops, after its Keeper: makes the last writes. An
  // error says what the next scheduler will lack.
  absl::Status Shutdown();
  // Adds the workers, the sessions and the opens that wait.
  void Survey(internal::v1::Overview& overview);

  // Ownership: scheduler_ownership.cc. One thread at a time may move a session.
  // These fail with FailedPrecondition once it has ended.

  struct Standing {
    internal::v1::StoredSession stored;
    // Nothing if there is no owner, or its worker has yet to come back.
    std::optional<Route> owner;
    bool draining = false;
  };
  absl::StatusOr<Standing> StandingOf(const std::string& id);
  // The living sessions that are recoverable, have no owner, or should leave
  // their worker.
  std::vector<std::string> InNeedOfCare();

  // Returns the number under which to freeze the owner.
  absl::StatusOr<uint64_t> BeginMove(const std::string& id);
  // Books a device for a copy with a new epoch, on another worker than `avoid`
  // if it can. With `same_numerics`, its libraries have to give the same
  // results as the last owner's. Unavailable if none has room.
  absl::StatusOr<Route> Reserve(const std::string& id, const std::string& avoid,
                                bool same_numerics = false);
  // Makes that copy the owner.
  absl::Status CommitMove(const std::string& id);
  // Gives up that copy, and lets a frozen owner go on.
  void CancelMove(const std::string& id, const absl::Status& why);

  // Makes `kept` what the session is restored from. Without `stay`, its owner
  // is given up too.
  absl::Status KeepCheckpoint(const std::string& id, KeptCheckpoint kept,
                              bool stay);
  // Call it before a recoverable session runs the first batch after a
  // checkpoint.
  absl::Status MarkAhead(const std::string& id);
  // Makes `log` what a recoverable session is replayed from, and gives up its
  // owner.
  absl::Status KeepLog(const std::string& id, const v1::Content& log);
  // Gives up a recoverable session's owner. A restarted scheduler, which has no
  // log, may still take that copy over, unless this is `for_good`.
  void Vacate(const std::string& id, std::string_view why, bool for_good);

 private:
  struct WorkerRecord {
    // Applies `info.draining` and `suspect` to placement.
    void OpenOrClose() const;
    v1::Worker Describe() const;

    v1::Worker info;
    std::shared_ptr<WorkerLink> link;
    std::vector<std::shared_ptr<Hardware>> hardware;
    absl::Time last_heard;
    // A call to it failed since then.
    bool suspect = false;
    // It refused a connection at the last tick. A second attempt comes before
    // the next.
    bool refused = false;
    // It asked for its drain, and goes when that is done.
    bool stopping = false;
    // How many living copies it last reported.
    size_t copies = 0;
    google::protobuf::Map<std::string, internal::v1::DeviceActivity> activity;
  };

  // An open on its way through the queue. It lives on its caller's stack.
  struct Waiter {
    const Tenant& tenant;
    // One for each session. They differ only in their ids.
    std::span<const v1::OpenSessionRequest> requests;
    const std::string& job_id;
    // The request as placement sees it.
    const v1::OpenSessionRequest& needs;
    const KeptCheckpoint& origin;
    absl::Time deadline;
    // The new sessions' ids.
    std::optional<absl::StatusOr<std::vector<std::string>>> outcome;
  };

  Scheduler(Clock clock, Catalog& catalog, BlobStore& blobs, Quotas quotas,
            Catalog::Snapshot snapshot);

  void Reclaim(const WorkerRecord& worker,
               const internal::v1::RegisterRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Takes in a report of one copy, and says whether to discard it.
  std::optional<internal::v1::Discard> Reconcile(const v1::Session& report)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status SetDraining(WorkerRecord& worker, bool draining)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Suspect(const std::string& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RemoveDeadWorkers(absl::Time now, absl::Duration stall)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RemoveWorker(const std::string& id, std::string_view why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // The living ones that it owns.
  std::vector<SessionRecord*> SessionsOn(const std::string& worker) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);

  // All or none.
  absl::StatusOr<std::vector<v1::OpenSessionResponse>> OpenAll(
      const Tenant& tenant, std::span<const v1::OpenSessionRequest> requests,
      StopCheck stopped, const std::string& job_id) ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<v1::OpenSessionResponse> Opened(const Tenant& tenant,
                                                 const std::string& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<std::vector<std::string>> Place(Waiter& waiter,
                                                 StopCheck stopped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void ServeQueue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Books what room there is for the sessions that wait for a device, which go
  // before any open.
  std::vector<Booking> HoldRoomForHomeless() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // The most memory that each of the waiter's sessions may have, or 0 for no
  // limit.
  uint64_t BudgetOf(const Waiter& waiter) const;
  // Under a quota, an exclusive session counts as its whole device.
  uint64_t BudgetOn(const Waiter& waiter, const v1::Device& device) const;
  absl::Status CheckQuota(const Waiter& waiter, uint64_t budget) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  // Sets the waiter's outcome, unless it has to wait on.
  void TryPlace(Waiter& waiter) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // The sessions that the same requests opened earlier.
  absl::StatusOr<std::vector<std::string>> FindEarlier(const Waiter& waiter)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<std::vector<std::string>> AddSessions(
      const Waiter& waiter, std::span<const Candidate> places)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Ends sessions that their opener will never learn of.
  void Abandon(std::span<const std::string> ids)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Both release the lock while workers start the sessions.
  absl::Status StartAll(std::span<const std::string> ids)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status StartFirstCopy(const std::string& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  void RetryWrites() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<SessionRecord*> Called(const Tenant& tenant,
                                        const std::string& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<SessionRecord*> Living(const std::string& id) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  absl::StatusOr<Route> RouteOf(const SessionRecord& session) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  void LoseOwner(SessionRecord& session, std::string why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool OnDrainingWorker(const SessionRecord& session) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  // Gives `spec` an epoch above `last_epoch`, and a credential, for `device`.
  void Assign(internal::v1::SessionSpec& spec, uint64_t last_epoch,
              const v1::Device& device) const;
  bool settled() const ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return clock_() >= settled_at_;
  }

  const Clock clock_;
  Catalog& catalog_;
  BlobStore& blobs_;
  const Quotas quotas_;
  // Epochs and moves count from here, above those of every earlier scheduler.
  const uint64_t epoch_base_;
  Checkpoints checkpoints_;

  absl::Mutex mu_;
  absl::Time last_tick_ ABSL_GUARDED_BY(mu_);
  // Until then, a worker that is not known may yet come back.
  absl::Time settled_at_ ABSL_GUARDED_BY(mu_);
  absl::Time next_flush_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
  uint64_t last_move_ ABSL_GUARDED_BY(mu_);
  bool disconnected_ ABSL_GUARDED_BY(mu_) = false;
  uint64_t workers_lost_ ABSL_GUARDED_BY(mu_) = 0;
  Placement placement_ ABSL_GUARDED_BY(mu_);
  absl::btree_map<std::string, WorkerRecord> workers_ ABSL_GUARDED_BY(mu_);
  // Workers that were draining when they were last known, and since when.
  absl::flat_hash_map<std::string, absl::Time> were_draining_
      ABSL_GUARDED_BY(mu_);
  SessionTable sessions_ ABSL_GUARDED_BY(mu_);
  // The living sessions that have no worker, and some that no longer do.
  absl::btree_set<std::string> homeless_ ABSL_GUARDED_BY(mu_);
  std::list<Waiter*> queue_ ABSL_GUARDED_BY(mu_);
};

// What calls get when a restarted scheduler cannot know the answer yet.
absl::Status NotSettled();

inline constexpr size_t kSessionIdBytes = 8;

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SCHEDULER_H_
