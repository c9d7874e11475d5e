#ifndef FARSHORE_STORAGE_BLOBS_CONTENTS_H_
#define FARSHORE_STORAGE_BLOBS_CONTENTS_H_

// Stores data of any size in a blob store. A v1::Content refers to the data: by
// digest if it fits in one chunk, else by a manifest of its chunks.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "farshore/internal/v1/stored.pb.h"
#include "farshore/v1/ops.pb.h"
#include "protocol/manifest.h"
#include "protocol/tenant.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// One tenant's contents. The store must outlive this object. Thread-safe.
class Contents {
 public:
  Contents(BlobStore& store, Tenant tenant)
      : store_(store), tenant_(std::move(tenant)) {}

  // Sends nothing if the store has the chunk undamaged.
  absl::StatusOr<Chunk> PutChunk(const absl::Cord& data) const;
  // Names stored chunks as one content. ResourceExhausted if the store could
  // not keep them all.
  absl::StatusOr<v1::Content> Join(std::span<const Chunk> chunks) const;
  // Stores what `source` passes to its sink.
  absl::StatusOr<v1::Content> Put(
      absl::FunctionRef<absl::Status(ByteSink)> source) const;
  absl::StatusOr<v1::Content> Put(const absl::Cord& data) const;

  // These fail with NotFound if a blob that they need is missing.
  absl::StatusOr<std::vector<Chunk>> ChunksOf(const v1::Content& content) const;
  absl::Status ReadChunk(const Chunk& chunk, ByteSink sink) const;
  absl::Status Read(const v1::Content& content, ByteSink sink) const;
  // An unset content is an empty message.
  absl::Status Parse(const v1::Content& content,
                     google::protobuf::MessageLite& message) const;

  // Keeps blobs from eviction until destroyed.
  using Pins = std::vector<BlobHold>;
  // These pin every blob that exists, and fail if any is missing.
  absl::Status Pin(const v1::Content& content, Pins& pins) const;
  absl::Status Pin(const internal::v1::Checkpoint& checkpoint,
                   Pins& pins) const;

  absl::Status PinChunks(std::span<const Chunk> chunks, Pins& pins) const;

 private:
  BlobStore& store_;
  const Tenant tenant_;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_CONTENTS_H_
