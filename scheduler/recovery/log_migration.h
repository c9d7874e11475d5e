#ifndef FARSHORE_SCHEDULER_RECOVERY_LOG_MIGRATION_H_
#define FARSHORE_SCHEDULER_RECOVERY_LOG_MIGRATION_H_

#include <cstdint>

#include "absl/status/status.h"
#include "farshore/internal/v1/stored.pb.h"
#include "storage/blobs/contents.h"

namespace farshore {

// The `format` of the logs that this release stores.
inline constexpr uint32_t kLogFormat = 1;

// Rewrites `session`'s log in kLogFormat, so that a replay does what its
// batches first did. It fails for a later format, or if the checkpoint is
// unreadable.
//
// In format 0, a typed scalar was passed as raw bytes to any parameter of its
// size, and Vulkan ignored `threads`. Workers refuse both where they contradict
// the kernel's signature.
absl::Status MigrateLog(const internal::v1::StoredSession& session,
                        const Contents& contents, internal::v1::StoredLog& log);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_LOG_MIGRATION_H_
