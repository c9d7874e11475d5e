#include "storage/blobs/caching_store.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"

namespace farshore {

absl::StatusOr<BlobHold> CachingStore::Hold(const Tenant& tenant,
                                            std::span<const Digest> digests) {
  ABSL_ASSIGN_OR_RETURN(BlobHold cached, cache_.Hold(tenant, digests));
  std::vector<std::optional<uint64_t>> sizes = cached.sizes();
  std::vector<Digest> uncached;
  for (size_t i = 0; i < digests.size(); ++i) {
    if (!sizes[i]) uncached.push_back(digests[i]);
  }
  if (uncached.empty()) return cached;

  ABSL_ASSIGN_OR_RETURN(BlobHold remote, origin_.Hold(tenant, uncached));
  auto next = remote.sizes().begin();
  for (std::optional<uint64_t>& size : sizes) {
    if (!size) size = *next++;
  }
  return BlobHold(std::move(sizes),
                  [cached = std::move(cached), remote = std::move(remote)] {});
}

absl::Status CachingStore::Read(const Tenant& tenant, const Digest& digest,
                                uint64_t offset, ByteSink sink) {
  ABSL_ASSIGN_OR_RETURN(const BlobHold hold, Hold(tenant, {&digest, 1}));
  return ReadThrough(tenant, digest, hold.sizes()[0], offset, sink);
}

absl::Status CachingStore::ReadHeld(const Tenant& tenant, const Digest& digest,
                                    uint64_t size, ByteSink sink) {
  return ReadThrough(tenant, digest, size, 0, sink);
}

absl::Status CachingStore::ReadThrough(const Tenant& tenant,
                                       const Digest& digest,
                                       std::optional<uint64_t> size,
                                       uint64_t offset, ByteSink sink) {
  if (cache_.Find(tenant, digest)) {
    absl::Status cached =
        cache_.Read(tenant, digest, offset, [&](const absl::Cord& piece) {
          offset += piece.size();
          return sink(piece);
        });
    // The copy may turn out to be damaged.
    if (!absl::IsNotFound(cached)) return cached;
  }
  if (!size || offset > 0) return origin_.Read(tenant, digest, offset, sink);

  // A cache error, such as a full disk, only leaves the blob uncached.
  std::unique_ptr<DirectoryStore::Writer> copy =
      cache_.StartWrite(tenant, digest, *size).value_or(nullptr);
  ABSL_RETURN_IF_ERROR(
      origin_.Read(tenant, digest, 0, [&](const absl::Cord& piece) {
        if (copy && !copy->Append(piece).ok()) copy.reset();
        return sink(piece);
      }));
  if (const absl::Status stored = copy ? copy->Commit() : absl::OkStatus();
      absl::IsInvalidArgument(stored)) {
    return absl::DataLossError(stored.message());
  }
  return absl::OkStatus();
}

}  // namespace farshore
