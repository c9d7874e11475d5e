#ifndef FARSHORE_STORAGE_BLOBS_CACHING_STORE_H_
#define FARSHORE_STORAGE_BLOBS_CACHING_STORE_H_

#include <cstdint>
#include <optional>

#include "storage/blobs/blob_store.h"
#include "storage/blobs/directory_store.h"

namespace farshore {

// Keeps local copies of another store's blobs. A blob that does not fit is read
// without being cached. Both stores must outlive this one.
class CachingStore final : public BlobStore {
 public:
  CachingStore(DirectoryStore& cache, BlobStore& origin)
      : cache_(cache), origin_(origin) {}

  // Asks the origin only about what the cache lacks.
  absl::StatusOr<BlobHold> Hold(const Tenant& tenant,
                                std::span<const Digest> digests) override;
  absl::Status Read(const Tenant& tenant, const Digest& digest, uint64_t offset,
                    ByteSink sink) override;
  // Spares the origin a call.
  absl::Status ReadHeld(const Tenant& tenant, const Digest& digest,
                        uint64_t size, ByteSink sink) override;
  absl::StatusOr<Digest> Put(const Tenant& tenant,
                             const absl::Cord& data) override {
    return origin_.Put(tenant, data);
  }

  absl::StatusOr<bool> IsWhole(const Tenant& tenant,
                               const Digest& digest) override {
    return origin_.IsWhole(tenant, digest);
  }
  BlobStore& origin() override { return origin_; }

 private:
  // `size` is unset if the origin lacks the blob.
  absl::Status ReadThrough(const Tenant& tenant, const Digest& digest,
                           std::optional<uint64_t> size, uint64_t offset,
                           ByteSink sink);

  DirectoryStore& cache_;
  BlobStore& origin_;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_CACHING_STORE_H_
