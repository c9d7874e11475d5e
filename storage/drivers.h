#ifndef FARSHORE_STORAGE_DRIVERS_H_
#define FARSHORE_STORAGE_DRIVERS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/blobs/blob_store.h"
#include "storage/catalog/database.h"

namespace farshore {

// PostgreSQL and S3. Their libraries are large, so they are in a module of
// their own, storage/drivers/, which is loaded only by a scheduler that uses
// them.

// A database that several schedulers share, of which one leads. Only the leader
// can write: other schedulers' writes are Aborted.
class SharedDatabase : public Database {
 public:
  // How long leadership lasts without a renewal.
  static constexpr absl::Duration kLease = absl::Seconds(4);

  // Tries to become the leader. Returns nullopt on success, else the current
  // leader's address. With `restarted`, a leader at `address` is known to be
  // dead.
  virtual absl::StatusOr<std::optional<std::string>> Campaign(
      const std::string& address, bool restarted) = 0;
  // FailedPrecondition if the catalog records a blob store other than `store`.
  // With `settle`, records `store` if the catalog has none yet.
  virtual absl::Status CheckBlobStore(const std::string& store,
                                      bool settle) = 0;
  // Aborted if another scheduler has become the leader.
  virtual absl::Status RenewLease() = 0;
  // Whether the lease is fresh enough to rule out another leader. Never blocks.
  virtual bool HoldsLease() const = 0;
  // Releases the lease, so that another scheduler can lead at once.
  virtual void Resign() = 0;
};

// Objects by key. Unavailable means that a call can be made again. Thread-safe.
class Bucket {
 public:
  virtual ~Bucket() = default;

  // Stores what `source` passes to its sink, wholly or not at all.
  virtual absl::Status Put(
      const std::string& key,
      absl::FunctionRef<absl::Status(ByteSink)> source) = 0;
  // Reads a non-empty range. Returns fewer bytes if the object ends early.
  //   NotFound: there is no such object, or it ends before `offset`.
  virtual absl::StatusOr<std::string> Get(const std::string& key,
                                          uint64_t offset, uint64_t size) = 0;
  virtual absl::Status Delete(const std::string& key) = 0;
  virtual absl::Status List(
      absl::FunctionRef<void(std::string_view key, uint64_t size,
                             absl::Time written)>
          visit) = 0;
};

struct Drivers {
  // Loads the module from the `lib` beside the program's `bin`.
  static absl::StatusOr<const Drivers*> Load();

  // Takes postgresql://…, and brings the schema up to date.
  absl::StatusOr<std::unique_ptr<SharedDatabase>> (*open_postgres)(
      const std::string& url);
  // Takes s3://BUCKET[/PREFIX].
  absl::StatusOr<std::unique_ptr<Bucket>> (*open_s3)(const std::string& url);
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_DRIVERS_H_
