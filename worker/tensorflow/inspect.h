#ifndef FARSHORE_WORKER_TENSORFLOW_INSPECT_H_
#define FARSHORE_WORKER_TENSORFLOW_INSPECT_H_

#include "absl/status/statusor.h"
#include "farshore/internal/v1/tensorflow.pb.h"

namespace farshore::model {

// Reads a SavedModel's graph, checks that it is safe to load, and guards its
// asset readers. Runs in a helper process, since the file is untrusted and
// parsing takes many times its size in memory.
absl::StatusOr<internal::v1::Inspection> Inspect(
    const internal::v1::InspectRequest& request);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_INSPECT_H_
