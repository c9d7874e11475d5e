#ifndef FARSHORE_PROTOCOL_BATCH_H_
#define FARSHORE_PROTOCOL_BATCH_H_

// Interpretations of a batch that the scheduler, workers and clients must
// share.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "farshore/v1/batch.pb.h"
#include "protocol/op_table.h"

namespace farshore {

// The digest of a content's blob, or of its manifest.
inline const std::string& BlobOf(const v1::Content& content) {
  return content.has_digest() ? content.digest() : content.manifest();
}

// The highest bulk id that a batch uses up, or 0.
uint64_t LastBulkId(const v1::SubmitRequest& batch);

absl::Status CheckBulkId(uint64_t id);
// The Aborted status of a call that arrives after its bulk copy has finished.
absl::Status BulkIsOver(uint64_t id);
absl::Status OkIfBulkIsOver(absl::Status status);

// The ticket by which another session imports an exported range, when its
// bytes are stored as `content`.
std::string StoredTicket(const v1::Content& content);
// The inverse of StoredTicket. Returns nullopt if a worker holds the export.
std::optional<v1::Content> ContentOfTicket(std::string_view ticket);
// Rewrites the import of a stored export as the equivalent `copy_in`.
void ResolveImport(v1::Op& op);

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_BATCH_H_
