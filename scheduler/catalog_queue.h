#ifndef FARSHORE_SCHEDULER_CATALOG_QUEUE_H_
#define FARSHORE_SCHEDULER_CATALOG_QUEUE_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/linked_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "storage/catalog/catalog.h"

namespace farshore {

// Runs the scheduler's catalog I/O on its own thread, so that a hung database
// blocks no lock, and blocks no caller for longer than kCatalogTimeout.
// Thread-safe.
//
// A change is decided in memory, and then queued here as a write of one row.
// Writes run in order, and each is retried until it is stored.
class CatalogQueue {
 public:
  using Write = std::function<absl::Status(Catalog&, Catalog::Survives)>;

  // `catalog` must outlive the queue. Without `threaded` (for simulations),
  // Flush and Call do the I/O on the caller's thread.
  CatalogQueue(Catalog& catalog, bool threaded);
  ~CatalogQueue();

  // Queues `write` in place of any queued write of `row`, and returns a version
  // for IsStored. Never blocks. `keep` stays alive until the write is stored;
  // callers pass the pins of the blobs that the old row refers to.
  uint64_t Put(const std::string& row, Catalog::Survives survives, Write write,
               std::shared_ptr<const void> keep = nullptr);
  bool IsStored(const std::string& row, uint64_t version);

  // Waits for the queued writes of `row`, or of all rows if none is given. On
  // error the writes stay queued, and are stored when the catalog recovers.
  absl::Status Flush(const std::optional<std::string>& row = std::nullopt);
  // Flush, for a change that its caller keeps whatever the outcome. The error
  // says so.
  absl::Status Commit(const std::string& row);

  // Runs `call`, which uses the catalog, with no retry. After a timeout, `call`
  // either never starts or keeps running, so it must own all that it uses.
  template <typename T>
  absl::StatusOr<T> Call(std::function<absl::StatusOr<T>()> call) {
    const auto result = std::make_shared<absl::StatusOr<T>>();
    absl::Status ran =
        Run([result, call = std::move(call)] { *result = call(); });
    if (!ran.ok()) return ran;
    return std::move(*result);
  }
  // Blocks until no function given to Call is running, even if one hangs.
  void AwaitCalls();

  // Ok, or why the catalog is unreachable.
  absl::Status problem();
  // Logs the start or the end of an outage since the last call. The queue's own
  // thread cannot, since it may be the one that hangs.
  void LogOutages();
  size_t pending_writes();

 private:
  struct PendingRow {
    Write write;
    Catalog::Survives survives = Catalog::Survives::kCrash;
    uint64_t version = 0;
    uint64_t stored_version = 0;
    std::vector<std::shared_ptr<const void>> kept;
  };
  // The function is set to null once it has run.
  using PendingCall = std::shared_ptr<std::function<void()>>;

  absl::Status Run(std::function<void()> call) ABSL_LOCKS_EXCLUDED(mu_);
  void Serve() ABSL_LOCKS_EXCLUDED(mu_);
  // These three release the lock during their I/O.
  void RunFirstCall() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void WriteFirstRow() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status Unlocked(absl::FunctionRef<absl::Status()> io)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Fails at `deadline`, or as soon as the catalog is known to hang.
  absl::Status Await(absl::FunctionRef<bool()> done, absl::Time deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool Stored(const std::string& row, uint64_t version) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  bool Hangs() const ABSL_SHARED_LOCKS_REQUIRED(mu_);

  Catalog& catalog_;
  absl::Mutex mu_;
  absl::linked_hash_map<std::string, PendingRow> rows_ ABSL_GUARDED_BY(mu_);
  std::list<PendingCall> calls_ ABSL_GUARDED_BY(mu_);
  bool in_call_ ABSL_GUARDED_BY(mu_) = false;
  uint64_t last_version_ ABSL_GUARDED_BY(mu_) = 0;
  // When the current I/O began. InfiniteFuture while idle.
  absl::Time busy_since_ ABSL_GUARDED_BY(mu_) = absl::InfiniteFuture();
  // The outcome of the latest write or ping, and how many writes have failed.
  absl::Status latest_ ABSL_GUARDED_BY(mu_);
  uint64_t failures_ ABSL_GUARDED_BY(mu_) = 0;
  bool logged_down_ ABSL_GUARDED_BY(mu_) = false;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::thread thread_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_CATALOG_QUEUE_H_
