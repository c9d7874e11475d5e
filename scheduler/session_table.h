#ifndef FARSHORE_SCHEDULER_SESSION_TABLE_H_
#define FARSHORE_SCHEDULER_SESSION_TABLE_H_

#include <cstddef>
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
#include "scheduler/checkpoints.h"
#include "scheduler/placement.h"
#include "storage/catalog.h"

namespace farshore {

// What the scheduler knows of one session.
struct SessionRecord {
  const std::string& id() const { return spec().session_id(); }
  const internal::v1::SessionSpec& spec() const { return stored.spec(); }
  bool recoverable() const { return spec().request().recoverable(); }
  bool pinned() const {
    return spec().request().pinned() || !pinned_reason.empty();
  }
  bool ended() const { return !stored.end_reason().empty(); }
  // A budget that only a quota gave it reserves nothing.
  Demand demand() const {
    return {
        .memory = spec().request().memory() > 0 ? spec().memory() : memory_used,
        .exclusive = spec().exclusive()};
  }
  // What placement has to find for its next copy.
  v1::OpenSessionRequest Needs() const;
  std::string_view RequiredNumerics() const {
    return needs_same_numerics ? stored.numerics() : std::string_view();
  }
  v1::Session Describe() const;
  void Log(std::string_view message) const;

  // As in the catalog, but with the credential.
  internal::v1::StoredSession stored;
  std::shared_ptr<const Contents::Pins> checkpoint_pins;

  // The owner's share of its device, while its worker is in the cluster.
  std::optional<Booking> booking;
  // A copy that is being made ready to own the session.
  std::optional<std::pair<internal::v1::SessionSpec, Booking>> next;
  // That of its latest such copy. Each session counts for itself, since a
  // shared count would tell a tenant of the others' sessions.
  uint64_t last_offered_epoch = 0;
  // The move that has frozen the owner, or 0.
  uint64_t move = 0;
  // Why the owner was lost during that move, if it was.
  std::string lost_in_move;
  // Its first copy has yet to run.
  bool starting = false;

  uint64_t memory_used = 0;
  uint64_t next_sequence = 1;
  // These two are as its worker last reported.
  std::string pinned_reason;
  std::optional<absl::Duration> holding_device;
  // Its next copy has to replay work whose results depend on `stored.numerics`.
  bool needs_same_numerics = false;
  std::string waiting_for;
  absl::Time last_call;
};

// The row of a session whose first copy is on `device`.
internal::v1::StoredSession NewStoredSession(
    const internal::v1::SessionSpec& spec, const v1::Device& device);

// The sessions, living or lately ended, in step with the catalog. A change that
// cannot be refused, such as an end, stays pending until the catalog takes it.
// Not thread-safe.
class SessionTable {
 public:
  using Records = absl::btree_map<std::string, std::unique_ptr<SessionRecord>>;

  // Of a tenant's living sessions.
  struct Usage {
    uint64_t sessions = 0;
    uint64_t budgets = 0;
  };

  // `catalog` must outlive it.
  explicit SessionTable(Catalog& catalog) : catalog_(catalog) {}

  const Records& records() const { return records_; }
  // Both are null if there is none.
  SessionRecord* Find(const std::string& id) const;
  SessionRecord* FindByRequest(const Tenant& tenant,
                               const std::string& request_id) const;

  Usage UsageOf(const Tenant& tenant) const;

  // It does not write to the catalog.
  SessionRecord& Add(internal::v1::StoredSession stored, absl::Time now);
  // Changes the record only if the catalog takes the change for good.
  absl::Status Commit(SessionRecord& session,
                      internal::v1::StoredSession stored);
  // Writes the record as it is, now or else at a later Flush.
  void Note(const SessionRecord& session);

  // Frees all that the session holds. `lost` is as in StoredSession.
  void End(SessionRecord& session, std::string reason, bool lost,
           absl::Time now);
  // Lets a resent open make a new session.
  void ForgetRequest(SessionRecord& session);
  // Their rows go at the next Flush.
  void DropOld(absl::Time now);

  // Retries the session's pending write, if it has one.
  absl::Status Flush(const std::string& id);
  // Retries up to `most` pending writes, and stops at the first that fails.
  absl::Status FlushSome(size_t most);

 private:
  struct PendingWrite {
    // Nothing deletes the row.
    std::optional<internal::v1::StoredSession> row;
    Catalog::Survives survives = Catalog::Survives::kCrash;
  };

  absl::Status Write(internal::v1::StoredSession stored,
                     Catalog::Survives survives);
  void WriteOrDefer(const SessionRecord& session, Catalog::Survives survives);

  Catalog& catalog_;
  Records records_;
  // By session id. A later write replaces an earlier one.
  absl::btree_map<std::string, PendingWrite> pending_;
  absl::flat_hash_map<Tenant, Usage> usage_;
  absl::flat_hash_map<std::pair<Tenant, std::string>, SessionRecord*>
      by_request_;
  // When each session ended, oldest first.
  std::deque<std::pair<absl::Time, std::string>> ended_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSION_TABLE_H_
