#ifndef FARSHORE_STORAGE_BLOBS_BLOB_STORE_H_
#define FARSHORE_STORAGE_BLOBS_BLOB_STORE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/hash/digest.h"
#include "protocol/tenant.h"

namespace farshore {

// Takes bytes, a piece of at most kPieceBytes at a time. An error stops the
// flow.
using ByteSink = absl::FunctionRef<absl::Status(const absl::Cord&)>;

// The same, for pieces that come with their offsets. A parallel read calls it
// from several threads.
using RangeSink = absl::FunctionRef<absl::Status(uint64_t, const absl::Cord&)>;

// Keeps blobs from eviction until it is destroyed. Its store must outlive it.
class BlobHold {
 public:
  BlobHold(std::vector<std::optional<uint64_t>> sizes,
           absl::AnyInvocable<void()> release)
      : sizes_(std::move(sizes)), release_(std::move(release)) {}
  BlobHold(BlobHold&& other) noexcept
      : sizes_(std::move(other.sizes_)),
        release_(std::exchange(other.release_, nullptr)) {}
  ~BlobHold() {
    if (release_) release_();
  }

  // The size of each requested blob, or nullopt if the blob is missing.
  const std::vector<std::optional<uint64_t>>& sizes() const { return sizes_; }

 private:
  std::vector<std::optional<uint64_t>> sizes_;
  absl::AnyInvocable<void()> release_;
};

// A content-addressed store, keyed by tenant and digest. The empty blob always
// exists. Thread-safe.
class BlobStore {
 public:
  virtual ~BlobStore() = default;

  // Finds which blobs exist, and protects them from eviction. Counts as a use.
  virtual absl::StatusOr<BlobHold> Hold(const Tenant& tenant,
                                        std::span<const Digest> digests) = 0;

  // Like Hold, but faster, since it may report a damaged blob as present.
  virtual absl::StatusOr<BlobHold> Pin(const Tenant& tenant,
                                       std::span<const Digest> digests) {
    return Hold(tenant, digests);
  }

  // Whether a blob is present and undamaged. Unlike Hold, reads every byte.
  // Call it before discarding another copy of the data.
  virtual absl::StatusOr<bool> IsWhole(const Tenant& tenant,
                                       const Digest& digest);

  // The store's size cap, in bytes.
  virtual uint64_t capacity() const { return UINT64_MAX; }

  // The bytes that cannot be evicted now.
  virtual uint64_t HeldBytes() { return 0; }

  // Releases some holds, of any tenant if that is empty. False if it has none
  // to give up. It may block.
  using Reclaimer = std::function<bool(const Tenant&)>;
  // Sets what a full store asks before it refuses a blob.
  virtual void SetReclaimer(const Reclaimer&) {}

  // Counts the calls that failed since a remote store could not be reached.
  virtual uint64_t failed_remote_calls() const { return 0; }

  // The store behind this one, if this is a cache.
  virtual BlobStore& origin() { return *this; }

  // Passes a blob's bytes from `offset` on to `sink`, in order.
  //   NotFound:   there is no such blob, or it is damaged.
  //   OutOfRange: `offset` is past its end.
  virtual absl::Status Read(const Tenant& tenant, const Digest& digest,
                            uint64_t offset, ByteSink sink) = 0;

  // Reads all of a blob that the caller holds, and whose size it so knows.
  virtual absl::Status ReadHeld(const Tenant& tenant, const Digest& digest,
                                uint64_t /*size*/, ByteSink sink) {
    return Read(tenant, digest, 0, sink);
  }

  //   ResourceExhausted: there is no room, even after eviction.
  virtual absl::StatusOr<Digest> Put(const Tenant& tenant,
                                     const absl::Cord& data) = 0;
};

absl::Status NoSuchBlob(const Digest& digest);

// Reads a blob into memory. InvalidArgument if it has more than `max_bytes`.
absl::StatusOr<std::string> ReadWholeBlob(BlobStore& store,
                                          const Tenant& tenant,
                                          const Digest& digest,
                                          uint64_t max_bytes);

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_BLOB_STORE_H_
