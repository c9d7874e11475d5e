#ifndef FARSHORE_STORAGE_BLOBS_BUCKET_STORE_H_
#define FARSHORE_STORAGE_BLOBS_BUCKET_STORE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "storage/blobs/blob_ledger.h"
#include "storage/blobs/blob_store.h"
#include "storage/blobs/directory_store.h"
#include "storage/drivers.h"

namespace farshore {

// Blobs as objects, blobs-1/TENANT/DIGEST, within a size cap. All reads and
// writes pass through a local store, which verifies them, and so must have room
// for the largest blob. To make room, the store evicts the least recently used
// blobs that nobody holds. One store at a time may use a bucket's prefix.
class BucketStore final : public BlobStore {
 public:
  // Lists the existing blobs. `bucket` and `local` must outlive the result.
  // Eviction deletes objects only while `is_owner` confirms that no other store
  // has taken over.
  static absl::StatusOr<std::unique_ptr<BucketStore>> Open(
      Bucket& bucket, DirectoryStore& local, uint64_t capacity,
      std::function<bool()> is_owner, Quotas quotas = NoQuota);

  // May report a damaged blob as present, until the blob is read.
  absl::StatusOr<BlobHold> Hold(const Tenant& tenant,
                                std::span<const Digest> digests) override;
  absl::Status Read(const Tenant& tenant, const Digest& digest, uint64_t offset,
                    ByteSink sink) override;
  absl::StatusOr<Digest> Put(const Tenant& tenant,
                             const absl::Cord& data) override;
  uint64_t capacity() const override { return capacity_; }
  void SetReclaimer(const Reclaimer& reclaimer) override;
  uint64_t failed_remote_calls() const override { return failed_calls_; }
  uint64_t HeldBytes() override { return Usage().held_bytes; }
  BlobUsage Usage();

  // Uploads a blob from the local store, replacing any object in the bucket.
  absl::Status Publish(const Tenant& tenant, const Digest& digest);

 private:
  using Key = BlobLedger::Key;

  BucketStore(Bucket& bucket, DirectoryStore& local, uint64_t capacity,
              std::function<bool()> is_owner, Quotas quotas)
      : bucket_(bucket),
        local_(local),
        capacity_(capacity),
        is_owner_(std::move(is_owner)),
        ledger_(capacity, std::move(quotas)) {}

  // Copies a blob to the local store. NotFound if it is damaged.
  absl::Status Fetch(const Key& key, uint64_t size) ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Reserve(const Tenant& tenant, uint64_t size)
      ABSL_LOCKS_EXCLUDED(mu_);
  void Release(std::span<const Key> keys) ABSL_LOCKS_EXCLUDED(mu_);
  // A per-key lock: only one thread at a time may access a key's object.
  void LockKey(const Key& key) ABSL_LOCKS_EXCLUDED(mu_);
  void UnlockKey(const Key& key) ABSL_LOCKS_EXCLUDED(mu_);

  Bucket& bucket_;
  DirectoryStore& local_;
  const uint64_t capacity_;
  const std::function<bool()> is_owner_;
  std::atomic<uint64_t> failed_calls_ = 0;

  absl::Mutex mu_;
  BlobLedger ledger_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_set<Key> locked_keys_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_BUCKET_STORE_H_
