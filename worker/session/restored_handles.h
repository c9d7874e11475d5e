#ifndef FARSHORE_WORKER_SESSION_RESTORED_HANDLES_H_
#define FARSHORE_WORKER_SESSION_RESTORED_HANDLES_H_

#include "absl/status/statusor.h"
#include "farshore/internal/v1/stored.pb.h"
#include "farshore/v1/device.pb.h"
#include "worker/session/handle_table.h"

namespace farshore {

// The handles of a session that has `objects`. They came from an executor,
// perhaps on a device with other limits, so they are checked as a batch would
// be.
// It gives the tensors their keys.
absl::StatusOr<HandleTable> RestoredHandles(const v1::Device& device,
                                            internal::v1::Objects& objects);

// What only the worker knows of a session's objects, and not its executor.
struct DescribedHandles {
  internal::v1::Objects objects;
  // With the highest numbers alone.
  v1::Checkpoint summary;
};

DescribedHandles DescribeHandles(const HandleTable& handles);
// Joins that with the executor's description, which has the tensors' memory.
void AddHandles(internal::v1::Objects own, internal::v1::Objects& objects);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_RESTORED_HANDLES_H_
