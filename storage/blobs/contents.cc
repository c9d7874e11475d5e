#include "storage/blobs/contents.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "protocol/batch.h"
#include "protocol/limits.h"

namespace farshore {

absl::StatusOr<Chunk> Contents::PutChunk(const absl::Cord& data) const {
  const Chunk chunk{Digest::Of(data), data.size()};
  ABSL_ASSIGN_OR_RETURN(const bool whole,
                        store_.IsWhole(tenant_, chunk.digest));
  if (!whole) {
    ABSL_RETURN_IF_ERROR(store_.Put(tenant_, data).status());
  }
  return chunk;
}

absl::StatusOr<v1::Content> Contents::Join(
    std::span<const Chunk> chunks) const {
  v1::Content content;
  if (chunks.size() <= 1) {
    content.set_digest((chunks.empty() ? Digest() : chunks[0].digest).Hex());
    return content;
  }
  ABSL_ASSIGN_OR_RETURN(const Chunk manifest,
                        PutChunk(absl::Cord(FormatManifest(chunks))));
  content.set_manifest(manifest.digest.Hex());
  Pins pins;
  const absl::Status kept = PinChunks(chunks, pins);
  if (absl::IsNotFound(kept)) {
    return absl::ResourceExhaustedError(
        "the blob store evicted the first chunks to take the last; raise its "
        "cap");
  }
  ABSL_RETURN_IF_ERROR(kept);
  return content;
}

absl::StatusOr<v1::Content> Contents::Put(
    absl::FunctionRef<absl::Status(ByteSink)> source) const {
  std::vector<Chunk> chunks;
  absl::Cord rest;
  const auto store_while_over = [&](uint64_t size) -> absl::Status {
    while (rest.size() > size) {
      ABSL_ASSIGN_OR_RETURN(chunks.emplace_back(),
                            PutChunk(rest.Subcord(0, kChunkBytes)));
      rest.RemovePrefix(chunks.back().size);
    }
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(source([&](const absl::Cord& piece) {
    rest.Append(piece);
    return store_while_over(kChunkBytes - 1);
  }));
  ABSL_RETURN_IF_ERROR(store_while_over(0));
  return Join(chunks);
}

absl::StatusOr<v1::Content> Contents::Put(const absl::Cord& data) const {
  return Put([&](ByteSink sink) { return sink(data); });
}

absl::StatusOr<std::vector<Chunk>> Contents::ChunksOf(
    const v1::Content& content) const {
  if (!IsBlob(content)) return std::vector<Chunk>();
  ABSL_ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(BlobOf(content)));
  if (content.has_manifest()) {
    ABSL_ASSIGN_OR_RETURN(
        const std::string text,
        ReadWholeBlob(store_, tenant_, digest, kMaxManifestBytes));
    return ParseManifest(text);
  }
  ABSL_ASSIGN_OR_RETURN(const BlobHold hold, store_.Pin(tenant_, {&digest, 1}));
  const std::optional<uint64_t> size = hold.sizes()[0];
  if (!size) return NoSuchBlob(digest);
  return std::vector<Chunk>{{digest, *size}};
}

absl::Status Contents::ReadChunk(const Chunk& chunk, ByteSink sink) const {
  return store_.Read(tenant_, chunk.digest, 0, sink);
}

absl::Status Contents::Read(const v1::Content& content, ByteSink sink) const {
  if (!content.data().empty()) return sink(absl::Cord(content.data()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Chunk> chunks, ChunksOf(content));
  for (const Chunk& chunk : chunks) {
    ABSL_RETURN_IF_ERROR(ReadChunk(chunk, sink));
  }
  return absl::OkStatus();
}

absl::Status Contents::Parse(const v1::Content& content,
                             google::protobuf::MessageLite& message) const {
  absl::Cord bytes;
  ABSL_RETURN_IF_ERROR(Read(content, [&](const absl::Cord& piece) {
    bytes.Append(piece);
    return absl::OkStatus();
  }));
  return message.ParseFromString(bytes)
             ? absl::OkStatus()
             : absl::DataLossError(absl::StrCat(
                   "blob ", BlobOf(content), " is no ", message.GetTypeName()));
}

absl::Status Contents::PinChunks(std::span<const Chunk> chunks,
                                 Pins& pins) const {
  std::vector<Digest> digests(chunks.size());
  std::ranges::transform(chunks, digests.begin(), &Chunk::digest);
  ABSL_ASSIGN_OR_RETURN(BlobHold hold, store_.Pin(tenant_, digests));
  const auto& sizes = pins.emplace_back(std::move(hold)).sizes();
  const auto missing = std::ranges::find(sizes, std::optional<uint64_t>());
  return missing == sizes.end() ? absl::OkStatus()
                                : NoSuchBlob(digests[missing - sizes.begin()]);
}

absl::Status Contents::Pin(const v1::Content& content, Pins& pins) const {
  if (!IsBlob(content)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(BlobOf(content)));
  ABSL_RETURN_IF_ERROR(PinChunks({{{digest}}}, pins));
  if (!content.has_manifest()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<Chunk> chunks, ChunksOf(content));
  return PinChunks(chunks, pins);
}

absl::Status Contents::Pin(const internal::v1::Checkpoint& checkpoint,
                           Pins& pins) const {
  absl::Status status = Pin(checkpoint.objects(), pins);
  status.Update(Pin(checkpoint.memory(), pins));
  status.Update(Pin(checkpoint.progress(), pins));
  for (const auto& waiting : checkpoint.exports()) {
    status.Update(Pin(waiting.content(), pins));
  }
  for (const auto& model : checkpoint.models()) {
    for (const auto& [path, file] : model.load().files()) {
      status.Update(Pin(file, pins));
    }
  }
  return status;
}

}  // namespace farshore
