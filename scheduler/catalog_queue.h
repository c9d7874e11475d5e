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
#include "storage/catalog.h"

namespace farshore {

// Does the scheduler's catalog I/O on a thread of its own, so that a database
// that hangs holds up no lock, and no caller for longer than kCatalogTimeout.
// Thread-safe.
//
// A change is decided in memory, and then queued here as a write of one row.
// Writes go in order, each again until it is stored.
class CatalogQueue {
 public:
  using Write = std::function<absl::Status(Catalog&, Catalog::Survives)>;

  // `catalog` must outlive it. Without `threaded`, for simulations, only those
  // who wait do I/O.
  CatalogQueue(Catalog& catalog, bool threaded);
  ~CatalogQueue();

  // Replaces any queued write of `row`, and returns its own version. `keep`
  // lives until it is stored: the pins of the blobs that the old row names. It
  // never blocks.
  uint64_t Put(const std::string& row, Catalog::Survives survives, Write write,
               std::shared_ptr<const void> keep = nullptr);
  bool IsStored(const std::string& row, uint64_t version);

  // Waits for the writes so far of `row`, or else of all rows. After an error
  // they are still stored when the catalog is back.
  absl::Status Flush(const std::optional<std::string>& row = std::nullopt);

  // Runs `call`, which uses the catalog, once. After a timeout it has either
  // not begun and never will, or it runs on: so it has to own what it uses.
  template <typename T>
  absl::StatusOr<T> Call(std::function<absl::StatusOr<T>()> call) {
    const auto result = std::make_shared<absl::StatusOr<T>>();
    absl::Status ran =
        Run([result, call = std::move(call)] { *result = call(); });
    if (!ran.ok()) return ran;
    return std::move(*result);
  }
  // Returns when no such call is running. One that hangs holds it up.
  void AwaitCalls();

  // Why the catalog is out of reach, if it is.
  absl::Status problem();
  size_t pending_writes();

 private:
  struct PendingRow {
    Write write;
    Catalog::Survives survives = Catalog::Survives::kCrash;
    uint64_t version = 0;
    uint64_t stored_version = 0;
    std::vector<std::shared_ptr<const void>> kept;
  };
  // It is null once it has run.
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
  // When the I/O that is running began.
  absl::Time busy_since_ ABSL_GUARDED_BY(mu_) = absl::InfiniteFuture();
  // The outcome of the latest write or ping, and how many writes have failed.
  absl::Status latest_ ABSL_GUARDED_BY(mu_);
  uint64_t failures_ ABSL_GUARDED_BY(mu_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::thread thread_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_CATALOG_QUEUE_H_
