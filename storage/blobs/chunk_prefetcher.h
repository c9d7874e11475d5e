#ifndef FARSHORE_STORAGE_BLOBS_CHUNK_PREFETCHER_H_
#define FARSHORE_STORAGE_BLOBS_CHUNK_PREFETCHER_H_

#include <cstddef>
#include <optional>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "protocol/manifest.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// Reads a list of chunks into memory ahead of their use, several at a time.
// Thread-safe.
class ChunkPrefetcher {
 public:
  // The most chunks that are in memory, or on their way there.
  static constexpr size_t kWindow = 32;

  // The caller holds the chunks in `store`, which must outlive this object.
  ChunkPrefetcher(BlobStore& store, Tenant tenant, std::vector<Chunk> chunks);
  // Waits for the reads that have begun.
  ~ChunkPrefetcher();

  // As BlobStore::Read, of the list's chunk `index`. Each can be read once, and
  // after the reads of all earlier ones have begun.
  absl::Status Read(size_t index, ByteSink sink);

 private:
  void Fetch();
  // Blocks while the window is full. Nothing once there is no more to fetch.
  std::optional<size_t> Claim() ABSL_LOCKS_EXCLUDED(mu_);

  BlobStore& store_;
  const Tenant tenant_;
  const std::vector<Chunk> chunks_;

  absl::Mutex mu_;
  size_t next_ ABSL_GUARDED_BY(mu_) = 0;
  // How many chunks are claimed and not yet read.
  size_t ahead_ ABSL_GUARDED_BY(mu_) = 0;
  absl::flat_hash_map<size_t, absl::StatusOr<absl::Cord>> fetched_
      ABSL_GUARDED_BY(mu_);
  std::vector<std::jthread> threads_;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_CHUNK_PREFETCHER_H_
