// How a log passes from a stopping scheduler to the next.

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "common/batch.h"
#include "common/digest.h"
#include "scheduler/log_migration.h"
#include "scheduler/replay_log.h"

namespace farshore {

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
