#ifndef FARSHORE_STORAGE_BLOBS_RETRYING_STORE_H_
#define FARSHORE_STORAGE_BLOBS_RETRYING_STORE_H_

#include <atomic>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// Retries `attempt` while it is Unavailable, for up to kServerPatience or until
// `stop` is set.
absl::Status RetryWhileUnavailable(const std::atomic<bool>& stop,
                                   absl::FunctionRef<absl::Status()> attempt);

// Retries calls to a store that is unavailable, as the scheduler's is during a
// restart. The constructor's arguments must outlive this object.
class RetryingStore final : public BlobStore {
 public:
  // Retries end once `stop` is set.
  RetryingStore(BlobStore& store, const std::atomic<bool>& stop)
      : store_(store), stop_(stop) {}

  absl::StatusOr<BlobHold> Hold(const Tenant& tenant,
                                std::span<const Digest> digests) override;
  absl::StatusOr<bool> IsWhole(const Tenant& tenant,
                               const Digest& digest) override;
  // Resumes a broken read where it stopped.
  absl::Status Read(const Tenant& tenant, const Digest& digest, uint64_t offset,
                    ByteSink sink) override;
  absl::Status ReadHeld(const Tenant& tenant, const Digest& digest,
                        uint64_t size, ByteSink sink) override;
  absl::StatusOr<Digest> Put(const Tenant& tenant,
                             const absl::Cord& data) override;

 private:
  // `read` takes the offset to go on from.
  absl::Status Resume(uint64_t offset, ByteSink sink,
                      absl::FunctionRef<absl::Status(uint64_t, ByteSink)> read);

  BlobStore& store_;
  const std::atomic<bool>& stop_;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_RETRYING_STORE_H_
