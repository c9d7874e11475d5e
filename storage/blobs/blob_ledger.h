#ifndef FARSHORE_STORAGE_BLOBS_BLOB_LEDGER_H_
#define FARSHORE_STORAGE_BLOBS_BLOB_LEDGER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/hash/digest.h"
#include "protocol/quota.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

struct BlobUsage {
  std::map<Tenant, uint64_t> bytes;
  // Bytes that cannot be evicted.
  uint64_t held_bytes = 0;
};

// Counts a store's bytes, in all and by tenant, and picks what to evict: the
// least recently used blobs that nobody holds. Not thread-safe.
class BlobLedger {
 public:
  using Key = std::pair<Tenant, Digest>;

  // A quota never evicts blobs younger than this. So an upload that does not
  // fit is refused, instead of evicting its own first chunks.
  static constexpr absl::Duration kQuotaGrace = absl::Minutes(1);

  BlobLedger(uint64_t capacity, Quotas quotas, Clock clock = MonotonicNow)
      : capacity_(capacity),
        quotas_(std::move(quotas)),
        clock_(std::move(clock)) {}

  // Nothing if the blob is not there.
  std::optional<uint64_t> BytesOf(const Key& key) const;
  // Adds a blob, replacing any with the same key. `fresh` is false for blobs
  // that were found when the store opened.
  void Add(const Key& key, uint64_t bytes, bool fresh);
  void Remove(const Key& key);

  // A blob can be held before it is added. Releasing it counts as a use.
  void Hold(const Key& key);
  void Release(const Key& key);

  // Reserves space, and returns the blobs evicted to make it. A tenant over its
  // quota evicts its own blobs. On ResourceExhausted nothing has changed.
  absl::StatusOr<std::vector<Key>> Reserve(const Tenant& tenant,
                                           uint64_t bytes);
  // Like Reserve, but asks the reclaimer before it gives up. `guard` is the
  // lock that the caller holds for this ledger, and is released meanwhile.
  absl::StatusOr<std::vector<Key>> ReserveOrReclaim(const Tenant& tenant,
                                                    uint64_t bytes,
                                                    absl::Mutex& guard)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(guard);
  void SetReclaimer(BlobStore::Reclaimer reclaimer) {
    reclaimer_ = std::move(reclaimer);
  }
  void Unreserve(const Tenant& tenant, uint64_t bytes);

  BlobUsage Usage() const;

 private:
  struct Entry {
    uint64_t bytes = 0;
    absl::Time written;
    // The blob's key in Account::idle, while nobody holds the blob.
    uint64_t last_use = 0;
  };

  struct Account {
    // Includes reservations.
    uint64_t bytes = 0;
    absl::btree_map<uint64_t, Digest> idle;
  };

  void MarkIdle(const Key& key, Entry& entry);
  void UnmarkIdle(const Key& key, const Entry& entry);
  // The blobs that the tenant must evict to fit `bytes` more within its quota.
  absl::StatusOr<std::vector<Key>> PastQuota(const Tenant& tenant,
                                             uint64_t bytes);
  Key OldestIdle() const;

  const uint64_t capacity_;
  const Quotas quotas_;
  const Clock clock_;
  BlobStore::Reclaimer reclaimer_;
  bool reclaiming_ = false;
  absl::flat_hash_map<Key, Entry> entries_;
  absl::flat_hash_map<Key, int> holds_;
  absl::flat_hash_map<Tenant, Account> accounts_;
  uint64_t bytes_ = 0;
  uint64_t idle_bytes_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_BLOB_LEDGER_H_
