#ifndef FARSHORE_SCHEDULER_RECOVERY_REPLAY_H_
#define FARSHORE_SCHEDULER_RECOVERY_REPLAY_H_

// Brings a restored copy of a recoverable session up to date. These block, and
// cancel `link` if they fail:
//   DataLoss:    the copy did not do what the first had done.
//   Unavailable: the copy or its connection was lost.
// Any other error, such as a lack of memory, may not happen elsewhere.

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "scheduler/recovery/replay_log.h"
#include "scheduler/workers/worker_link.h"

namespace farshore {

// Runs answered batches again, and compares their replies.
absl::Status Replay(SessionLink& link, const Contents& contents,
                    const LoggedBatches& batches, const LoggedBulks& bulks);

// Repeats the calls of bulk copies as the copy reaches them, and tells
// `reached` up to which id that is done.
absl::Status ReplayBulks(SessionLink& link, const Contents& contents,
                         const LoggedBulks& bulks,
                         absl::FunctionRef<void(uint64_t)> reached);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_REPLAY_H_
