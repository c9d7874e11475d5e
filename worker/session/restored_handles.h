#ifndef FARSHORE_WORKER_SESSION_RESTORED_HANDLES_H_
#define FARSHORE_WORKER_SESSION_RESTORED_HANDLES_H_

#include "absl/status/statusor.h"
#include "farshore/internal/v1/stored.pb.h"
#include "farshore/v1/device.pb.h"
#include "worker/session/check/handle_table.h"

namespace farshore {

// Rebuilds the handle table from a checkpoint's `objects`, and gives each
// tensor in `objects` a new key. The objects came from an executor, perhaps on
// a device with other limits, so they are validated as a batch would be.
absl::StatusOr<HandleTable> RestoredHandles(const v1::Device& device,
                                            internal::v1::Objects& objects);

// What the worker knows of a session's objects, and its executor does not.
struct DescribedHandles {
  internal::v1::Objects objects;
  // Only the `highest_*` fields are set.
  v1::Checkpoint summary;
};

DescribedHandles DescribeHandles(const HandleTable& handles);
// Merges the worker's part, `own`, into the executor's description, `objects`,
// which says where each tensor's memory is.
void AddHandles(internal::v1::Objects own, internal::v1::Objects& objects);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_RESTORED_HANDLES_H_
