#include "storage/blobs/chunk_prefetcher.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "protocol/limits.h"

namespace farshore {
namespace {

// Each hashes and caches what it fetches, and waits for the network in between.
constexpr size_t kFetchThreads = 16;

// A larger blob is streamed when it is read, so that memory stays bounded.
bool FitsInMemory(const Chunk& chunk) { return chunk.size <= kChunkBytes; }

}  // namespace

ChunkPrefetcher::ChunkPrefetcher(BlobStore& store, Tenant tenant,
                                 std::vector<Chunk> chunks)
    : store_(store), tenant_(std::move(tenant)), chunks_(std::move(chunks)) {
  const size_t count = std::ranges::count_if(chunks_, FitsInMemory);
  while (threads_.size() < std::min(count, kFetchThreads)) {
    threads_.emplace_back([this] { Fetch(); });
  }
}

ChunkPrefetcher::~ChunkPrefetcher() {
  const absl::MutexLock lock(mu_);
  next_ = chunks_.size();
}

absl::Status ChunkPrefetcher::Read(size_t index, ByteSink sink) {
  const Chunk& chunk = chunks_[index];
  if (!FitsInMemory(chunk)) {
    return store_.ReadHeld(tenant_, chunk.digest, chunk.size, sink);
  }
  const auto fetched = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return fetched_.contains(index);
  };
  mu_.LockWhen(absl::Condition(&fetched));
  const absl::StatusOr<absl::Cord> bytes =
      std::move(fetched_.extract(index).mapped());
  --ahead_;
  mu_.unlock();
  ABSL_RETURN_IF_ERROR(bytes.status());
  for (size_t at = 0; at < bytes->size(); at += kPieceBytes) {
    ABSL_RETURN_IF_ERROR(sink(bytes->Subcord(at, kPieceBytes)));
  }
  return absl::OkStatus();
}

void ChunkPrefetcher::Fetch() {
  while (const std::optional<size_t> index = Claim()) {
    const Chunk& chunk = chunks_[*index];
    absl::StatusOr<absl::Cord> bytes = absl::Cord();
    const absl::Status read = store_.ReadHeld(tenant_, chunk.digest, chunk.size,
                                              [&](const absl::Cord& piece) {
                                                bytes->Append(piece);
                                                return absl::OkStatus();
                                              });
    if (!read.ok()) bytes = read;
    const absl::MutexLock lock(mu_);
    fetched_.emplace(*index, std::move(bytes));
  }
}

std::optional<size_t> ChunkPrefetcher::Claim() {
  const auto may_go_on = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return ahead_ < kWindow || next_ == chunks_.size();
  };
  const absl::MutexLock lock(mu_, absl::Condition(&may_go_on));
  while (next_ < chunks_.size() && !FitsInMemory(chunks_[next_])) ++next_;
  if (next_ == chunks_.size()) return std::nullopt;
  ++ahead_;
  return next_++;
}

}  // namespace farshore
