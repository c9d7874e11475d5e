#include "scheduler/recovery/replay.h"

#include <future>
#include <thread>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/hash/checksum.h"
#include "common/threads/parallel.h"
#include "protocol/errors.h"

namespace farshore {

namespace {

constexpr size_t kRangesAtOnce = 8;

// A call that was refused as invalid or late is refused again on replay.
absl::Status IgnoringRefusal(absl::Status status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
                 absl::IsAborted(status)
             ? absl::OkStatus()
             : std::move(status);
}

absl::Status Differs(std::string_view what) {
  return absl::DataLossError(
      absl::StrCat("when it was replayed, ", what,
                   " gave other bytes than its client has seen; a recoverable "
                   "session's kernels have to be deterministic"));
}

template <typename Ranges>
absl::Status ForEachRange(
    const Ranges& ranges,
    absl::FunctionRef<absl::Status(const typename Ranges::value_type&)>
        repeat) {
  const std::vector<typename Ranges::value_type> all(ranges.begin(),
                                                     ranges.end());
  return ParallelFor(all.size(), kRangesAtOnce,
                     [&](size_t i) { return IgnoringRefusal(repeat(all[i])); });
}

absl::Status ReplayBulk(SessionLink& link, const Contents& contents,
                        uint64_t id, const LoggedBulk& bulk) {
  ABSL_RETURN_IF_ERROR(ForEachRange(bulk.uploaded, [&](const auto& range) {
    uint64_t offset = range.first.first;
    const absl::Status status =
        contents.ReadChunk({range.second.digest}, [&](const absl::Cord& piece) {
          return link.Upload(id, std::exchange(offset, offset + piece.size()),
                             piece);
        });
    return absl::IsNotFound(status)
               ? absl::DataLossError(
                     absl::StrCat("its log is damaged: ", status.message()))
               : status;
  }));
  ABSL_RETURN_IF_ERROR(
      ForEachRange(bulk.downloaded, [&](const auto& range) -> absl::Status {
        Checksum sum;
        ABSL_RETURN_IF_ERROR(
            link.Download(id, range.first.first, range.first.second,
                          [&](uint64_t, const absl::Cord& piece) {
                            for (const std::string_view part : piece.Chunks()) {
                              sum.Update(part);
                            }
                            return absl::OkStatus();
                          }));
        return sum.value() == range.second
                   ? absl::OkStatus()
                   : Differs(absl::StrCat("bulk copy ", id));
      }));
  return bulk.finished ? IgnoringRefusal(link.FinishDownload(id))
                       : absl::OkStatus();
}

absl::Status CheckReplayed(const LoggedBatch& batch,
                           const v1::SubmitResponse& reply) {
  if (batch.Matches(reply)) return absl::OkStatus();
  const std::string name = absl::StrCat("batch ", batch.request.sequence());
  if (!reply.has_error()) return Differs(name);
  const std::string message = absl::StrCat(
      "when it was replayed, ", name, " failed: ", reply.error().message());
  switch (reply.error().reason()) {
    case v1::ERROR_REASON_OUT_OF_MEMORY:
    case v1::ERROR_REASON_TRANSFER_FAILED:
      return absl::ResourceExhaustedError(message);
    case v1::ERROR_REASON_SESSION_ENDED:
    case v1::ERROR_REASON_TIMEOUT:
      return absl::UnavailableError(message);
    default:
      return absl::DataLossError(message);
  }
}

}  // namespace

absl::Status ReplayBulks(SessionLink& link, const Contents& contents,
                         const LoggedBulks& bulks,
                         absl::FunctionRef<void(uint64_t)> reached) {
  for (const auto& [id, bulk] : bulks) {
    reached(id - 1);
    if (absl::Status status = ReplayBulk(link, contents, id, bulk);
        !status.ok()) {
      link.Cancel();
      return status;
    }
  }
  reached(UINT64_MAX);
  return absl::OkStatus();
}

absl::Status Replay(SessionLink& link, const Contents& contents,
                    const LoggedBatches& batches, const LoggedBulks& bulks) {
  auto copied = std::async(std::launch::async, [&] {
    return ReplayBulks(link, contents, bulks, [](uint64_t) {});
  });
  const std::jthread writer([&] {
    for (const auto& batch : batches) {
      if (!link.Write(batch->request)) return;
    }
  });
  absl::Status status;
  for (size_t i = 0; i < batches.size() && status.ok(); ++i) {
    v1::SubmitResponse reply;
    status =
        link.Read(reply)
            ? CheckReplayed(*batches[i], reply)
            : absl::UnavailableError("its worker was lost during the replay");
  }
  if (!status.ok()) link.Cancel();
  absl::Status bulk_status = copied.get();
  if (absl::IsDataLoss(bulk_status)) return bulk_status;
  status.Update(bulk_status);
  return status;
}

}  // namespace farshore
