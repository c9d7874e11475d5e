#ifndef FARSHORE_STORAGE_BLOBS_DIRECTORY_STORE_H_
#define FARSHORE_STORAGE_BLOBS_DIRECTORY_STORE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "common/os/file.h"
#include "storage/blobs/blob_file.h"
#include "storage/blobs/blob_ledger.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// Blobs as files, TENANT/AB/ABCD..., within a size cap. A blob appears whole
// and verified, or not at all. To make room, the store evicts the least
// recently used blobs that nobody holds. A file is verified on first use and
// after any modification, and every read is checked. Damaged files are removed.
// One store at a time may use a folder.
class DirectoryStore final : public BlobStore {
 public:
  struct Options {
    std::filesystem::path path;
    // Bytes, with each blob rounded up to whole 4 KiB blocks.
    uint64_t capacity = 0;
    // Whether to fsync a blob before it becomes visible. Without this, a power
    // cut can lose blobs.
    bool sync = true;
    Quotas quotas = NoQuota;
  };

  // Writes one blob, into reserved space. Destroying an uncommitted writer
  // leaves nothing behind. The store must outlive the writer. Not thread-safe.
  class Writer {
   public:
    ~Writer();

    // OutOfRange if `data` goes past the blob's size.
    absl::Status Append(const absl::Cord& data);
    // InvalidArgument if the bytes do not have the promised digest.
    absl::Status Commit();

    uint64_t size() const { return size_; }
    uint64_t written() const { return written_; }

   private:
    friend class DirectoryStore;
    Writer(DirectoryStore& store, Tenant tenant, const Digest& digest,
           uint64_t size);

    DirectoryStore& store_;
    const Tenant tenant_;
    const Digest digest_;
    const uint64_t size_;
    const std::filesystem::path path_;
    UniqueFd file_;
    // Absent if the store computed the digest itself.
    std::optional<Hasher> hasher_;
    Sealer sealer_;
    uint64_t written_ = 0;
    bool committed_ = false;
  };

  // Finds the blobs that are there, and removes unfinished ones.
  static absl::StatusOr<std::unique_ptr<DirectoryStore>> Open(Options options);

  absl::StatusOr<BlobHold> Hold(const Tenant& tenant,
                                std::span<const Digest> digests) override;
  absl::StatusOr<BlobHold> Pin(const Tenant& tenant,
                               std::span<const Digest> digests) override;
  absl::Status Read(const Tenant& tenant, const Digest& digest, uint64_t offset,
                    ByteSink sink) override;
  absl::StatusOr<Digest> Put(const Tenant& tenant,
                             const absl::Cord& data) override;

  uint64_t capacity() const override { return options_.capacity; }
  void SetReclaimer(const Reclaimer& reclaimer) override;
  uint64_t HeldBytes() override { return Usage().held_bytes; }
  BlobUsage Usage();

  // Like Put, but InvalidArgument unless `data` has the digest `expected`.
  absl::Status PutVerified(const Tenant& tenant, const Digest& expected,
                           const absl::Cord& data);

  // ResourceExhausted if there is no room for `size` bytes.
  absl::StatusOr<std::unique_ptr<Writer>> StartWrite(const Tenant& tenant,
                                                     const Digest& digest,
                                                     uint64_t size);

  // The blob's size, if it exists. It counts as a use.
  std::optional<uint64_t> Find(const Tenant& tenant, const Digest& digest);

 private:
  using Key = BlobLedger::Key;
  struct Entry {
    uint64_t size = 0;
    // Null until the file is verified.
    std::shared_ptr<const Seal> seal;
  };

  explicit DirectoryStore(Options options)
      : options_(std::move(options)),
        ledger_(options_.capacity, options_.quotas) {}

  std::filesystem::path PathOf(const Key& key) const;
  absl::Status Load();
  // Null if the blob is missing or damaged. The caller must hold the blob.
  absl::StatusOr<std::shared_ptr<const Seal>> Examine(const Key& key)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Removes a damaged blob, unless it was replaced since it had `seal`.
  void Discard(const Key& key, const Seal* seal, std::string_view why)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status MakeFolder(const std::filesystem::path& folder)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Store(const Tenant& tenant, const Digest& digest,
                     const absl::Cord& data);
  absl::Status Reserve(const Tenant& tenant, uint64_t size)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Publish(Writer& writer) ABSL_LOCKS_EXCLUDED(mu_);
  void Release(std::span<const Key> keys) ABSL_LOCKS_EXCLUDED(mu_);

  const Options options_;
  absl::Mutex mu_;
  absl::flat_hash_map<Key, Entry> entries_ ABSL_GUARDED_BY(mu_);
  BlobLedger ledger_ ABSL_GUARDED_BY(mu_);
  // The folders that are known to exist, and were synced if `sync` is set.
  absl::flat_hash_set<std::string> folders_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_DIRECTORY_STORE_H_
