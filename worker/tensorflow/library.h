#ifndef FARSHORE_WORKER_TENSORFLOW_LIBRARY_H_
#define FARSHORE_WORKER_TENSORFLOW_LIBRARY_H_

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "farshore/internal/v1/tensorflow.pb.h"
#include "worker/process/helper_process.h"

namespace farshore::model {

// The version and operations of a worker's TensorFlow, or why it has none.
struct Library {
  v1::TensorFlowInfo info;
  absl::flat_hash_map<std::string, internal::v1::TfOperation> operations;

  // Fails if the worker has no TensorFlow.
  absl::Status Check() const;
};

// Probes TensorFlow, in a helper process, on first use. Thread-safe.
class LibraryFinder {
 public:
  // `helpers` must outlive the finder.
  explicit LibraryFinder(const Helpers& helpers) : helpers_(helpers) {}

  // Blocks. Only success is remembered, so a library can be installed later.
  std::shared_ptr<const Library> Find(StopCheck stopped);

  const Helpers& helpers() const { return helpers_; }

 private:
  const Helpers& helpers_;
  absl::Mutex mu_;
  std::shared_ptr<const Library> found_ ABSL_GUARDED_BY(mu_);
};

// Whether an operation may have effects beyond its tensors: on files, the
// network or other code.
bool IsRefused(const internal::v1::TfOperation& operation);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_LIBRARY_H_
