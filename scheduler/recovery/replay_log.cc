#include "scheduler/recovery/replay_log.h"

#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/hash/checksum.h"
#include "protocol/batch.h"
#include "scheduler/recovery/log_migration.h"

namespace farshore {

namespace {

// The approximate memory cost of one logged range.
constexpr uint64_t kLoggedRangeBytes = 256;

uint64_t Fingerprint(const v1::SubmitRequest& batch,
                     const v1::SubmitResponse& reply) {
  Checksum sum;
  for (const v1::OpResult& result : reply.results()) {
    // Skip imports: their results only tell the log what was imported.
    if (std::cmp_greater_equal(result.op(), batch.ops_size()) ||
        batch.ops(static_cast<int>(result.op())).has_copy_in()) {
      continue;
    }
    sum.Update(absl::StrCat(result.op(), " ", BlobOf(result.content()), " ",
                            result.ticket(), " ", result.data().size(), " "));
    sum.Update(result.data());
    if (result.has_torch()) sum.Update(result.torch().SerializeAsString());
  }
  return sum.value();
}

}  // namespace

LoggedBatch LoggedBatch::Of(v1::SubmitRequest batch,
                            const v1::SubmitResponse& reply,
                            const Contents& contents) {
  auto& ops = *batch.mutable_ops();
  if (reply.has_error()) {
    ops.erase(ops.begin() +
                  std::min<uint32_t>(reply.error().completed_ops(), ops.size()),
              ops.end());
  }
  LoggedBatch logged;
  const auto pin = [&](const v1::Content& content) {
    logged.replayable &= contents.Pin(content, logged.pins).ok();
  };
  for (const v1::OpResult& result : reply.results()) {
    if (result.ticket().empty() ||
        std::cmp_greater_equal(result.op(), ops.size())) {
      continue;
    }
    if (v1::Op& op = ops[static_cast<int>(result.op())];
        op.has_buffer_import()) {
      op.mutable_buffer_import()->set_ticket(result.ticket());
    } else if (const std::optional<v1::Content> exported =
                   ContentOfTicket(result.ticket())) {
      pin(*exported);
    }
  }
  for (v1::Op& op : ops) {
    ResolveImport(op);
    for (const v1::Content* blob : Describe(op).blobs) pin(*blob);
  }
  for (const BlobHold& hold : logged.pins) {
    for (const std::optional<uint64_t>& size : hold.sizes()) {
      logged.blob_bytes += size.value_or(0);
    }
  }

  logged.request.set_session_id(batch.session_id());
  logged.request.set_sequence(batch.sequence());
  logged.request.set_ignore_unknown_frees(batch.ignore_unknown_frees());
  if (batch.timeout().seconds() > absl::ToInt64Seconds(kDefaultTimeout) &&
      !ops.empty()) {
    *logged.request.mutable_timeout() = batch.timeout();
  }
  // A copy, so that the log keeps no memory of the operations that were cut.
  *logged.request.mutable_ops() = reply.has_error() ? ops : std::move(ops);
  logged.fingerprint = Fingerprint(logged.request, reply);
  logged.replayable &= logged.request.ByteSizeLong() <= kMaxRelayedBatchBytes;
  logged.bytes = logged.request.SpaceUsedLong();
  return logged;
}

bool LoggedBatch::Matches(const v1::SubmitResponse& reply) const {
  return !reply.has_error() && Fingerprint(request, reply) == fingerprint;
}

LoggedBulks ReplayLog::Conclude(uint64_t last_bulk) {
  last_bulk_ = std::max(last_bulk_, last_bulk);
  LoggedBulks over;
  while (!unanswered_.empty() && IsOver(unanswered_.begin()->first)) {
    auto node = unanswered_.extract(unanswered_.begin());
    ranges_ -=
        1 + node.mapped().uploaded.size() + node.mapped().downloaded.size();
    over.insert(std::move(node));
  }
  return over;
}

void ReplayLog::Add(LoggedBatch batch, uint64_t last_bulk) {
  if (LoggedBulks over = Conclude(last_bulk); !over.empty()) {
    for (const v1::Op& op : batch.request.ops()) {
      auto node = over.extract(Describe(op).bulk);
      if (!node) continue;
      bytes_ += kLoggedRangeBytes * (node.mapped().uploaded.size() +
                                     node.mapped().downloaded.size());
      for (const auto& [span, upload] : node.mapped().uploaded) {
        blob_bytes_ += span.second;
      }
      answered_.insert(std::move(node));
    }
  }
  // Acknowledge exactly the checkpoint's batches: an error before the
  // checkpoint then skips nothing, and an error during the replay skips the
  // rest.
  batch.request.set_acknowledged(saved_sequence_);
  bytes_ += batch.bytes;
  blob_bytes_ += batch.blob_bytes;
  replayable_ &= batch.replayable;
  batches_.push_back(std::make_shared<LoggedBatch>(std::move(batch)));
}

absl::StatusOr<LoggedBulk*> ReplayLog::Unanswered(uint64_t bulk) {
  if (IsOver(bulk)) return nullptr;
  if (ranges_ >= kMaxLoggedRanges) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a recoverable session's bulk copies may have ",
                     kMaxLoggedRanges, " ranges; use larger ones"));
  }
  const auto [it, added] = unanswered_.try_emplace(bulk);
  ranges_ += added ? 1 : 0;
  return &it->second;
}

absl::Status ReplayLog::AddUpload(uint64_t bulk, LoggedBulk::Span span,
                                  LoggedBulk::Upload upload) {
  ABSL_ASSIGN_OR_RETURN(LoggedBulk * logged, Unanswered(bulk));
  if (logged &&
      logged->uploaded.insert_or_assign(span, std::move(upload)).second) {
    ++ranges_;
  }
  return absl::OkStatus();
}

absl::Status ReplayLog::AddDownload(uint64_t bulk, LoggedBulk::Span span,
                                    uint64_t checksum) {
  ABSL_ASSIGN_OR_RETURN(LoggedBulk * logged, Unanswered(bulk));
  if (logged && logged->downloaded.try_emplace(span, checksum).second) {
    ++ranges_;
  }
  return absl::OkStatus();
}

absl::Status ReplayLog::FinishDownload(uint64_t bulk) {
  ABSL_ASSIGN_OR_RETURN(LoggedBulk * logged, Unanswered(bulk));
  if (logged) logged->finished = true;
  return absl::OkStatus();
}

void ReplayLog::Clear(const SequenceState& saved) {
  Conclude(saved.last_bulk);
  saved_sequence_ = saved.answered;
  batches_ = {};
  answered_ = {};
  bytes_ = blob_bytes_ = 0;
  replayable_ = true;
}

bool ReplayLog::Past(uint64_t times) const {
  return batches_.size() > times * kLogBatches || bytes_ > times * kLogBytes ||
         blob_bytes_ > times * max_blob_bytes_;
}

internal::v1::StoredLog ReplayLog::ToProto() const {
  internal::v1::StoredLog stored;
  stored.set_format(kLogFormat);
  for (const auto& batch : batches_) {
    internal::v1::StoredLog::Batch& row = *stored.add_batches();
    *row.mutable_request() = batch->request;
    row.set_fingerprint(batch->fingerprint);
  }
  for (const LoggedBulks* bulks : {&answered_, &unanswered_}) {
    for (const auto& [id, bulk] : *bulks) {
      internal::v1::StoredLog::Bulk& row = *stored.add_bulks();
      row.set_id(id);
      row.set_finished(bulk.finished);
      const auto add_range = [&](const LoggedBulk::Span& span) {
        internal::v1::StoredLog::Range* range = row.add_ranges();
        range->set_offset(span.first);
        range->set_size(span.second);
        return range;
      };
      for (const auto& [span, upload] : bulk.uploaded) {
        add_range(span)->set_uploaded(upload.digest.Hex());
      }
      for (const auto& [span, checksum] : bulk.downloaded) {
        add_range(span)->set_downloaded(checksum);
      }
    }
  }
  return stored;
}

absl::Status ReplayLog::Load(const internal::v1::StoredLog& stored,
                             const Contents& contents) {
  for (const internal::v1::StoredLog::Bulk& bulk : stored.bulks()) {
    for (const internal::v1::StoredLog::Range& range : bulk.ranges()) {
      const LoggedBulk::Span span(range.offset(), range.size());
      if (range.has_downloaded()) {
        ABSL_RETURN_IF_ERROR(AddDownload(bulk.id(), span, range.downloaded()));
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(const Digest digest,
                            Digest::Parse(range.uploaded()));
      auto pins = std::make_shared<Contents::Pins>();
      ABSL_RETURN_IF_ERROR(contents.PinChunks({{{digest}}}, *pins));
      ABSL_RETURN_IF_ERROR(
          AddUpload(bulk.id(), span, {digest, std::move(pins)}));
    }
    if (bulk.finished()) ABSL_RETURN_IF_ERROR(FinishDownload(bulk.id()));
  }
  for (const internal::v1::StoredLog::Batch& row : stored.batches()) {
    LoggedBatch batch = LoggedBatch::Of(row.request(), {}, contents);
    batch.fingerprint = row.fingerprint();
    Add(std::move(batch), LastBulkId(row.request()));
  }
  Conclude(stored.progress().last_bulk());
  return absl::OkStatus();
}

}  // namespace farshore
