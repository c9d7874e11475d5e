#ifndef FARSHORE_PROTOCOL_MANIFEST_H_
#define FARSHORE_PROTOCOL_MANIFEST_H_

// The manifest format, which proto/farshore/v1/blob_service.proto describes.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hash/digest.h"

namespace farshore {

struct Chunk {
  Digest digest;
  uint64_t size = 0;

  friend bool operator==(const Chunk&, const Chunk&) = default;
};

std::string FormatManifest(std::span<const Chunk> chunks);

// Guarantees that the sum of the chunks' sizes does not overflow.
absl::StatusOr<std::vector<Chunk>> ParseManifest(std::string_view text);

uint64_t TotalSize(std::span<const Chunk> chunks);

// Where each chunk starts, and then where the last one ends.
std::vector<uint64_t> ChunkOffsets(std::span<const Chunk> chunks);

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_MANIFEST_H_
