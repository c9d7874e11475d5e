#include "protocol/batch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace farshore {

uint64_t LastBulkId(const v1::SubmitRequest& batch) {
  uint64_t last = 0;
  for (const v1::Op& op : batch.ops()) last = std::max(last, Describe(op).bulk);
  return batch.sequence() == 0 ? 0 : last;
}

absl::Status CheckBulkId(uint64_t id) {
  return id != 0 ? absl::OkStatus()
                 : absl::InvalidArgumentError("the call names no bulk id");
}

absl::Status BulkIsOver(uint64_t id) {
  return absl::AbortedError(absl::StrCat(
      "bulk copy ", id, " is over; its batch's reply says how it went"));
}

absl::Status OkIfBulkIsOver(absl::Status status) {
  return absl::IsAborted(status) ? absl::OkStatus() : std::move(status);
}

std::string StoredTicket(const v1::Content& content) {
  return absl::StrCat(content.has_digest() ? "digest:" : "manifest:",
                      BlobOf(content));
}

std::optional<v1::Content> ContentOfTicket(std::string_view ticket) {
  v1::Content content;
  if (absl::ConsumePrefix(&ticket, "digest:")) {
    content.set_digest(ticket);
  } else if (absl::ConsumePrefix(&ticket, "manifest:")) {
    content.set_manifest(ticket);
  } else {
    return std::nullopt;
  }
  return content;
}

void ResolveImport(v1::Op& op) {
  // Leave an import with unknown fields as it is, so that the checker refuses
  // it.
  if (!op.has_buffer_import() || !op.buffer_import().unknown_fields().empty()) {
    return;
  }
  std::optional<v1::Content> content =
      ContentOfTicket(op.buffer_import().ticket());
  if (!content) return;
  v1::CopyIn copy;
  copy.set_buffer(op.buffer_import().buffer());
  copy.set_offset(op.buffer_import().offset());
  *copy.mutable_content() = *std::move(content);
  *op.mutable_copy_in() = std::move(copy);
}

}  // namespace farshore
