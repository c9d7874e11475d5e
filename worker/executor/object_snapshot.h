#ifndef FARSHORE_WORKER_EXECUTOR_OBJECT_SNAPSHOT_H_
#define FARSHORE_WORKER_EXECUTOR_OBJECT_SNAPSHOT_H_

// An executor's side of checkpoints.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "farshore/internal/v1/stored.pb.h"
#include "worker/executor/objects.h"
#include "worker/executor/recorded_graph.h"

namespace farshore {

// A snapshot of a session's objects, which presents all their memory as one
// byte sequence. Valid until an object is created or freed.
class ObjectSnapshot {
 public:
  // `described` has what the session holds besides `objects` and `graphs`.
  static absl::StatusOr<ObjectSnapshot> Of(const Objects& objects,
                                           const Graphs& graphs,
                                           internal::v1::Objects described);

  // See internal::v1::SPACE_OBJECTS.
  const std::string& objects() const { return objects_; }

  // Visits the device ranges that make up `size` bytes at `offset` of the
  // sequence. `visit` also gets each range's position relative to `offset`.
  absl::Status ForMemory(
      uint64_t offset, uint64_t size,
      absl::FunctionRef<absl::Status(const Range&, uint64_t)> visit) const;

 private:
  void AddMemory(const Range& range);

  std::string objects_;
  // Each range, after its end offset in the sequence.
  std::vector<std::pair<uint64_t, Range>> memory_;
};

// Recreates the objects in `described`, which the worker has checked, in an
// empty session. Their memory's contents are undefined.
absl::Status Rebuild(const internal::v1::Objects& described, Device& device,
                     Timeline& timeline, Objects& objects, Graphs& graphs);

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_OBJECT_SNAPSHOT_H_
