#ifndef FARSHORE_WORKER_TENSORFLOW_INSPECT_H_
#define FARSHORE_WORKER_TENSORFLOW_INSPECT_H_

#include "absl/status/statusor.h"
#include "farshore/internal/v1/tensorflow.pb.h"

namespace farshore::model {

// Reads a SavedModel's graph, checks that it is fit to load, and guards its
// readers of assets. The file is a user's, and parsing takes many times its
// size, so a helper process does this.
absl::StatusOr<internal::v1::Inspection> Inspect(
    const internal::v1::InspectRequest& request);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_INSPECT_H_
