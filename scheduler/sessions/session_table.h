#ifndef FARSHORE_SCHEDULER_SESSIONS_SESSION_TABLE_H_
#define FARSHORE_SCHEDULER_SESSIONS_SESSION_TABLE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "scheduler/catalog_queue.h"
#include "scheduler/placement/placement.h"
#include "scheduler/sessions/checkpoints.h"

namespace farshore {

// The `waiting_for` of a parked session.
inline constexpr char kAwaitsClient[] = "its client, since it is parked";

// What the scheduler knows of one session.
struct SessionRecord {
  const std::string& id() const { return spec().session_id(); }
  const internal::v1::SessionSpec& spec() const { return stored.spec(); }
  bool recoverable() const { return spec().request().recoverable(); }
  bool pinned() const {
    return spec().request().pinned() || !pinned_reason.empty();
  }
  bool parked() const { return stored.parked(); }
  // Whether it needs a device, and has none.
  bool unplaced() const {
    return !ended() && stored.worker().empty() && !silent && !parked();
  }
  bool ended() const { return !stored.end_reason().empty(); }
  // Only a budget that the client asked for reserves memory; one derived from a
  // quota does not.
  Demand demand() const {
    return {
        .memory = spec().request().memory() > 0 ? spec().memory() : memory_used,
        .exclusive = spec().exclusive()};
  }
  // The requirements for placing the session's next replica.
  v1::OpenSessionRequest Needs() const;
  std::string_view RequiredNumerics() const {
    return needs_same_numerics ? stored.numerics() : std::string_view();
  }
  v1::Session Describe() const;
  void Log(std::string_view message) const;

  // As in the catalog, but with the credential.
  internal::v1::StoredSession stored;
  std::shared_ptr<const Contents::Pins> checkpoint_pins;
  // The checkpoint pins of the row that was last queued for the catalog.
  std::shared_ptr<const Contents::Pins> row_pins;
  // The CatalogQueue version of the write that last changed the owner.
  uint64_t owner_write = 0;

  // The owner's share of its device, while its worker is in the cluster.
  std::optional<Booking> booking;
  // The replica that is being prepared as the next owner, and its share of the
  // target device.
  std::optional<std::pair<internal::v1::SessionSpec, Booking>> next;
  // The epoch of the latest `next`. Epochs are per session, since a shared
  // counter would leak other tenants' activity.
  uint64_t last_offered_epoch = 0;
  // The move that has frozen the owner, or 0.
  uint64_t move = 0;
  // Why the owner was lost during that move, if it was.
  std::string lost_in_move;
  // The first replica has not started yet.
  bool starting = false;
  // Its lease has run out, and it is parked once it has no replica.
  bool silent = false;

  uint64_t memory_used = 0;
  uint64_t next_sequence = 1;
  uint64_t replayed_launches = 0;
  // These two fields come from the worker's latest heartbeat.
  std::string pinned_reason;
  std::optional<absl::Duration> holding_device;
  // The next replica has to replay work whose results depend on
  // `stored.numerics`.
  bool needs_same_numerics = false;
  std::string waiting_for;
  absl::Time last_call;
};

// The row of a session whose first replica is on `device`.
internal::v1::StoredSession NewStoredSession(
    const internal::v1::SessionSpec& spec, const v1::Device& device);

// The live and recently ended sessions. Each change is queued for the catalog,
// and no method waits for the write. Not thread-safe.
class SessionTable {
 public:
  using Records = absl::btree_map<std::string, std::unique_ptr<SessionRecord>>;

  // Totals over a tenant's live sessions, other than the parked ones.
  struct Usage {
    uint64_t sessions = 0;
    uint64_t budgets = 0;
  };

  // `catalog` must outlive this object. `generation` counts the scheduler's
  // starts.
  SessionTable(CatalogQueue& catalog, uint32_t generation)
      : catalog_(catalog), epoch_base_(uint64_t{generation - 1} << 32) {}

  // The row's name in the CatalogQueue.
  static std::string RowOf(const std::string& id) { return "session " + id; }

  const Records& records() const { return records_; }
  // Both return null if there is no such session.
  SessionRecord* Find(const std::string& id) const;
  SessionRecord* FindByRequest(const Tenant& tenant,
                               const std::string& request_id) const;

  Usage UsageOf(const Tenant& tenant) const;

  // The live sessions that `worker` owns.
  std::vector<SessionRecord*> On(const std::string& worker) const;

  // Adds the record in memory only; see Store.
  SessionRecord& Add(internal::v1::StoredSession stored,
                     std::shared_ptr<const Contents::Pins> pins,
                     absl::Time now);
  // Gives `spec` an epoch above `last_epoch`, and a credential, for `device`.
  void Assign(internal::v1::SessionSpec& spec, uint64_t last_epoch,
              const v1::Device& device) const;
  // Returns a move number that is higher than all earlier ones.
  uint64_t NewMove() { return epoch_base_ + ++moves_; }

  // Queues the record for the catalog, and returns the write's version.
  uint64_t Store(SessionRecord& session, Catalog::Survives survives);
  // Until a change of owner is stored, a restart would undo it. So until
  // OwnerIsStored, the old replica must stay, and no client may reach the new
  // replica.
  void StoreOwner(SessionRecord& session) {
    session.owner_write = Store(session, Catalog::Survives::kPowerCut);
  }
  bool OwnerIsStored(const SessionRecord& session) const {
    return catalog_.IsStored(RowOf(session.id()), session.owner_write);
  }

  // A parked session has no replica, and counts only as stored bytes.
  void SetParked(SessionRecord& session, bool parked);
  // The one that has been silent longest, of all tenants if `tenant` is empty.
  // Null if there is none.
  SessionRecord* OldestParked(const Tenant& tenant) const;

  // Frees all that the session holds. `lost` is as in StoredSession.
  void End(SessionRecord& session, std::string reason, bool lost,
           absl::Time now);
  // Lets a resent open make a new session.
  void ForgetRequest(SessionRecord& session);
  void DropOld(absl::Time now);

 private:
  // When each session ended, oldest first.
  using EndTimes = std::deque<std::pair<absl::Time, std::string>>;

  // Adds the session to its tenant's usage, or takes it away.
  void Count(const SessionRecord& session, bool in);
  void NoteEnd(const SessionRecord& session, absl::Time now);
  void DropBefore(absl::Time time, EndTimes& ends);

  CatalogQueue& catalog_;
  // Epochs and moves count from here, above those of every earlier scheduler.
  const uint64_t epoch_base_;
  uint64_t moves_ = 0;
  Records records_;
  absl::flat_hash_map<Tenant, Usage> usage_;
  absl::flat_hash_map<std::pair<Tenant, std::string>, SessionRecord*>
      by_request_;
  // Apart, since their lifetimes differ.
  EndTimes ended_;
  EndTimes terminated_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_SESSION_TABLE_H_
