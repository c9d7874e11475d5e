#include "worker/session/batch_contents.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/synchronization/mutex.h"
#include "common/threads/parallel.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "protocol/op_fields.h"

namespace farshore {
namespace {

constexpr uint64_t kUnknown = UINT64_MAX;
// One thread copies more slowly than the device takes the bytes.
constexpr size_t kCopyThreads = 4;
constexpr uint64_t kBytesPerCopyThread = 16 * kMiB;

absl::Status MissingBlob(const Digest& digest) {
  return Failure(
      v1::ERROR_REASON_MISSING_BLOBS, "blob ", digest.Hex(),
      " is missing; upload those listed, and send the operations again");
}

v1::BatchError Refuse(const absl::Status& status, std::optional<int> op) {
  return Refusal(WithReason(status, absl::IsInvalidArgument(status)
                                        ? v1::ERROR_REASON_INVALID_REQUEST
                                        : v1::ERROR_REASON_TRANSFER_FAILED),
                 op);
}

}  // namespace

std::optional<v1::BatchError> BatchContents::Find(
    BlobStore& blobs, const Tenant& tenant, const v1::SubmitRequest& batch) {
  blobs_ = &blobs;
  tenant_ = tenant;
  std::vector<Use> uses;
  for (int i = 0; i < batch.ops_size(); ++i) {
    for (const v1::Content* blob : Describe(batch.ops(i)).blobs) {
      uses.push_back({i, blob});
    }
  }

  // First hold the blobs that the batch names directly, including manifests.
  // Then hold the chunks that the manifests list.
  for (const auto& [op, content] : uses) {
    const absl::StatusOr<Digest> digest = Digest::Parse(BlobOf(*content));
    if (!digest.ok()) return Refuse(digest.status(), op);
    chunks_[content] = {{*digest, kUnknown}};
  }
  if (auto refusal = Hold(uses)) return refusal;

  std::erase_if(uses,
                [](const Use& use) { return !use.content->has_manifest(); });
  size_t total_chunks = 0;
  for (const auto& [op, content] : uses) {
    if (absl::Status status = ReadManifest(*content, total_chunks);
        !status.ok()) {
      return Refuse(status, op);
    }
  }
  return Hold(uses);
}

absl::Status BatchContents::ReadManifest(const v1::Content& content,
                                         size_t& total_chunks) {
  std::vector<Chunk>& chunks = chunks_.at(&content);
  ABSL_ASSIGN_OR_RETURN(
      const std::string text,
      ReadWholeBlob(*blobs_, tenant_, chunks[0].digest, kMaxManifestBytes));
  ABSL_ASSIGN_OR_RETURN(chunks, ParseManifest(text));
  total_chunks += chunks.size();
  if (total_chunks <= kMaxChunksPerBatch) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "a batch's manifests may list ", kMaxChunksPerBatch, " chunks in all"));
}

std::optional<v1::BatchError> BatchContents::Hold(
    const std::vector<Use>& uses) {
  std::vector<Digest> digests;
  for (const Use& use : uses) {
    for (const Chunk& chunk : chunks_.at(use.content)) {
      digests.push_back(chunk.digest);
    }
  }
  if (digests.empty()) return std::nullopt;
  absl::StatusOr<BlobHold> hold = blobs_->Hold(tenant_, digests);
  if (!hold.ok()) {
    return Refuse(InContext("cannot look up blobs", hold.status()),
                  std::nullopt);
  }

  std::optional<v1::BatchError> refusal;
  absl::flat_hash_set<Digest> missing;
  auto next_size = holds_.emplace_back(*std::move(hold)).sizes().begin();
  for (const auto& [op, content] : uses) {
    for (Chunk& chunk : chunks_.at(content)) {
      const std::optional<uint64_t> size = *next_size++;
      if (!size) {
        if (!refusal) {
          refusal = Refusal(MissingBlob(chunk.digest), op);
        }
        if (refusal->missing_size() < kMaxMissingListed &&
            missing.insert(chunk.digest).second) {
          refusal->add_missing(chunk.digest.Hex());
        }
      } else if (chunk.size != kUnknown && chunk.size != *size) {
        return Refusal(Failure(v1::ERROR_REASON_INVALID_REQUEST,
                               "the manifest gives chunk ", chunk.digest.Hex(),
                               " ", chunk.size, " bytes, but it has ", *size),
                       op);
      } else {
        chunk.size = *size;
      }
    }
  }
  return refusal;
}

uint64_t BatchContents::SizeOf(const v1::Content& content) const {
  return IsBlob(content) ? TotalSize(chunks_.at(&content))
                         : InlineBytes(content).size();
}

absl::Status BatchContents::Read(const v1::Content& content, ByteSink sink,
                                 std::string& lost) const {
  if (!IsBlob(content)) return sink(absl::Cord(InlineBytes(content)));
  for (const Chunk& chunk : chunks_.at(&content)) {
    const absl::Status read =
        blobs_->ReadHeld(tenant_, chunk.digest, chunk.size, sink);
    if (absl::IsNotFound(read)) {
      lost = chunk.digest.Hex();
      return MissingBlob(chunk.digest);
    }
    ABSL_RETURN_IF_ERROR(read);
  }
  return absl::OkStatus();
}

void BatchContents::Prefetch(const v1::SubmitRequest& batch) {
  if (chunks_.empty()) return;
  std::vector<Chunk> all;
  for (const v1::Op& op : batch.ops()) {
    const v1::Content& content = op.has_copy_in()
                                     ? op.copy_in().content()
                                     : op.tensor_create().content();
    const auto it = chunks_.find(&content);
    if (it == chunks_.end()) continue;
    first_chunk_[&content] = all.size();
    all.insert(all.end(), it->second.begin(), it->second.end());
  }
  if (all.size() < 2) return;
  prefetcher_ =
      std::make_unique<ChunkPrefetcher>(*blobs_, tenant_, std::move(all));
}

absl::Status BatchContents::Load(const v1::Content& content, RangeSink sink,
                                 std::string& lost) const {
  if (!IsBlob(content)) return sink(0, absl::Cord(InlineBytes(content)));
  const std::vector<Chunk>& chunks = chunks_.at(&content);
  const std::vector<uint64_t> starts = ChunkOffsets(chunks);
  const size_t threads =
      std::min(kCopyThreads, 1 + (starts.back() / kBytesPerCopyThread));
  absl::Mutex lost_mu;
  return ParallelFor(chunks.size(), threads, [&](size_t i) -> absl::Status {
    const Chunk& chunk = chunks[i];
    uint64_t at = starts[i];
    const auto write = [&](const absl::Cord& piece) {
      return sink(std::exchange(at, at + piece.size()), piece);
    };
    const absl::Status read =
        prefetcher_
            ? prefetcher_->Read(first_chunk_.at(&content) + i, write)
            : blobs_->ReadHeld(tenant_, chunk.digest, chunk.size, write);
    if (absl::IsNotFound(read)) {
      const absl::MutexLock lock(lost_mu);
      lost = chunk.digest.Hex();
      return MissingBlob(chunk.digest);
    }
    ABSL_RETURN_IF_ERROR(read);
    return at == starts[i + 1] ? absl::OkStatus()
                               : absl::DataLossError("the data ended early");
  });
}

}  // namespace farshore
