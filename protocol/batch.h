#ifndef FARSHORE_PROTOCOL_BATCH_H_
#define FARSHORE_PROTOCOL_BATCH_H_

// Readings of a batch, on which the scheduler, its workers and its clients have
// to agree.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "farshore/v1/batch.pb.h"
#include "protocol/op_table.h"

namespace farshore {

// The digest that a content names, of whichever kind.
inline const std::string& BlobOf(const v1::Content& content) {
  return content.has_digest() ? content.digest() : content.manifest();
}

// The highest bulk id that a batch uses up, or 0.
uint64_t LastBulkId(const v1::SubmitRequest& batch);

absl::Status CheckBulkId(uint64_t id);
// Aborted, for a call that comes after its bulk copy.
absl::Status BulkIsOver(uint64_t id);
absl::Status OkIfBulkIsOver(absl::Status status);

// The ticket of an export that is stored as `content`.
std::string StoredTicket(const v1::Content& content);
// Nothing for the ticket of an export that a worker holds.
std::optional<v1::Content> ContentOfTicket(std::string_view ticket);
// Turns the import of a stored export into the copy that it stands for.
void ResolveImport(v1::Op& op);

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_BATCH_H_
