#ifndef FARSHORE_WORKER_SESSION_BATCH_CONTENTS_H_
#define FARSHORE_WORKER_SESSION_BATCH_CONTENTS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "farshore/v1/batch.pb.h"
#include "protocol/manifest.h"
#include "storage/blobs/blob_store.h"
#include "storage/blobs/chunk_prefetcher.h"

namespace farshore {

// Looks up the blobs that one batch names, and keeps them from eviction until
// this object is destroyed.
class BatchContents {
 public:
  // Blocks while it asks `blobs`, which must outlive this. Returns the batch's
  // refusal, if a blob is missing or malformed.
  std::optional<v1::BatchError> Find(BlobStore& blobs, const Tenant& tenant,
                                     const v1::SubmitRequest& batch);

  // `content` must be inline, or belong to the batch that was passed to Find.
  uint64_t SizeOf(const v1::Content& content) const;
  // If a blob turns out to be damaged, it fails with
  // ERROR_REASON_MISSING_BLOBS, and sets `lost` to the digest.
  absl::Status Read(const v1::Content& content, ByteSink sink,
                    std::string& lost) const;

  // Starts to fetch what the batch copies to the device.
  void Prefetch(const v1::SubmitRequest& batch);
  // Like Read, for the content of a CopyIn or a TensorCreate, but passes
  // several pieces at a time. Call it once for each, in the batch's order.
  absl::Status Load(const v1::Content& content, RangeSink sink,
                    std::string& lost) const;

 private:
  struct Use {
    int op;
    const v1::Content* content;
  };

  // Holds the blobs in `chunks_` that `uses` name, and fills in the chunk sizes
  // that are kUnknown.
  std::optional<v1::BatchError> Hold(const std::vector<Use>& uses);
  absl::Status ReadManifest(const v1::Content& content, size_t& total_chunks);

  BlobStore* blobs_ = nullptr;
  Tenant tenant_;
  absl::flat_hash_map<const v1::Content*, std::vector<Chunk>> chunks_;
  std::vector<BlobHold> holds_;
  // The place of each content's first chunk in the prefetcher's list.
  absl::flat_hash_map<const v1::Content*, size_t> first_chunk_;
  std::unique_ptr<ChunkPrefetcher> prefetcher_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BATCH_CONTENTS_H_
