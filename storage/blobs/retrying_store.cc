#include "storage/blobs/retrying_store.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "common/clock.h"
#include "common/threads/wait.h"
#include "protocol/limits.h"

namespace farshore {

absl::Status RetryWhileUnavailable(const std::atomic<bool>& stop,
                                   absl::FunctionRef<absl::Status()> attempt) {
  for (absl::Time deadline = absl::InfiniteFuture();;
       absl::SleepFor(2 * kStopCheckPeriod)) {
    absl::Status status = attempt();
    // A server that shuts down cancels its calls.
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) {
      return status;
    }
    deadline = std::min(deadline, MonotonicNow() + kServerPatience);
    if (stop || MonotonicNow() > deadline) return status;
  }
}

absl::StatusOr<BlobHold> RetryingStore::Hold(const Tenant& tenant,
                                             std::span<const Digest> digests) {
  std::optional<BlobHold> hold;
  ABSL_RETURN_IF_ERROR(RetryWhileUnavailable(stop_, [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(BlobHold found, store_.Hold(tenant, digests));
    hold.emplace(std::move(found));
    return absl::OkStatus();
  }));
  return *std::move(hold);  // NOLINT(bugprone-unchecked-optional-access)
}

absl::StatusOr<bool> RetryingStore::IsWhole(const Tenant& tenant,
                                            const Digest& digest) {
  absl::StatusOr<bool> whole;
  ABSL_RETURN_IF_ERROR(RetryWhileUnavailable(stop_, [&] {
    return (whole = store_.IsWhole(tenant, digest)).status();
  }));
  return whole;
}

absl::Status RetryingStore::Read(const Tenant& tenant, const Digest& digest,
                                 uint64_t offset, ByteSink sink) {
  return Resume(offset, sink, [&](uint64_t from, ByteSink rest) {
    return store_.Read(tenant, digest, from, rest);
  });
}

absl::Status RetryingStore::ReadHeld(const Tenant& tenant, const Digest& digest,
                                     uint64_t size, ByteSink sink) {
  return Resume(0, sink, [&](uint64_t from, ByteSink rest) {
    return from == 0 ? store_.ReadHeld(tenant, digest, size, rest)
                     : store_.Read(tenant, digest, from, rest);
  });
}

absl::Status RetryingStore::Resume(
    uint64_t offset, ByteSink sink,
    absl::FunctionRef<absl::Status(uint64_t, ByteSink)> read) {
  absl::Status sunk;
  ABSL_RETURN_IF_ERROR(RetryWhileUnavailable(stop_, [&] {
    const absl::Status status = read(offset, [&](const absl::Cord& piece) {
      offset += piece.size();
      return sunk = sink(piece);
    });
    return sunk.ok() ? status : absl::OkStatus();
  }));
  return sunk;
}

absl::StatusOr<Digest> RetryingStore::Put(const Tenant& tenant,
                                          const absl::Cord& data) {
  absl::StatusOr<Digest> digest;
  ABSL_RETURN_IF_ERROR(RetryWhileUnavailable(
      stop_, [&] { return (digest = store_.Put(tenant, data)).status(); }));
  return digest;
}

}  // namespace farshore
