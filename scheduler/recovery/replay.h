#ifndef FARSHORE_SCHEDULER_RECOVERY_REPLAY_H_
#define FARSHORE_SCHEDULER_RECOVERY_REPLAY_H_

// Brings a restored replica of a recoverable session up to date. Both functions
// block, and cancel `link` if they fail:
//   DataLoss:    the replica's results differ from the original's.
//   Unavailable: the replica or its connection was lost.
// Any other error, such as a lack of memory, may not recur on another worker.

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "scheduler/recovery/replay_log.h"
#include "scheduler/workers/worker_link.h"

namespace farshore {

// Runs answered batches again, and compares their replies.
absl::Status Replay(SessionLink& link, const Contents& contents,
                    const LoggedBatches& batches, const LoggedBulks& bulks);

// Repeats the logged calls of each bulk copy, once the replica reaches that
// copy. Passes `reached` the bulk id up to which the replay is done.
absl::Status ReplayBulks(SessionLink& link, const Contents& contents,
                         const LoggedBulks& bulks,
                         absl::FunctionRef<void(uint64_t)> reached);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_REPLAY_H_
