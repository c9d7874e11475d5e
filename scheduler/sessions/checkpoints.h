#ifndef FARSHORE_SCHEDULER_SESSIONS_CHECKPOINTS_H_
#define FARSHORE_SCHEDULER_SESSIONS_CHECKPOINTS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "scheduler/catalog_queue.h"
#include "scheduler/workers/worker_link.h"
#include "storage/contents.h"

namespace farshore {

// A checkpoint whose blobs are not evicted while any copy of this lives.
struct KeptCheckpoint {
  // Keeps what is left of one from the catalog. Restoring it tells if that is
  // not all.
  static KeptCheckpoint Of(BlobStore& blobs, const Tenant& tenant,
                           internal::v1::Checkpoint checkpoint);
  // The same, without what a new session cannot use.
  static KeptCheckpoint ObjectsOf(BlobStore& blobs, const Tenant& tenant,
                                  internal::v1::Checkpoint checkpoint);
  // Has a worker take one. See internal::v1::SaveSessionRequest for the last
  // two.
  static absl::StatusOr<KeptCheckpoint> Take(BlobStore& blobs,
                                             const Replica& from, uint64_t move,
                                             bool objects_only = false);

  internal::v1::Checkpoint checkpoint;
  std::shared_ptr<const Contents::Pins> pins;
};

// The checkpoints that users have named. Its errors are those of
// CheckpointService. Thread-safe.
class Checkpoints {
 public:
  struct Named {
    v1::Checkpoint info;
    KeptCheckpoint kept;
    std::string request_id;
  };

  // `catalog` and `blobs` must outlive it.
  Checkpoints(CatalogQueue& catalog, BlobStore& blobs,
              std::span<const internal::v1::StoredCheckpoint> stored);

  // Calls `take`, which may block, unless the request is refused or a repeat.
  absl::StatusOr<v1::Checkpoint> Save(
      const Tenant& tenant, const v1::SaveCheckpointRequest& request,
      absl::FunctionRef<absl::StatusOr<KeptCheckpoint>()> take);
  absl::StatusOr<Named> Find(const Tenant& tenant, const std::string& name);
  v1::ListCheckpointsResponse List(const Tenant& tenant,
                                   const v1::ListCheckpointsRequest& request);
  absl::Status Delete(const Tenant& tenant, const std::string& name);

 private:
  // Saves in memory, and queues the row.
  absl::StatusOr<v1::Checkpoint> Add(
      const Tenant& tenant, const v1::SaveCheckpointRequest& request,
      absl::FunctionRef<absl::StatusOr<KeptCheckpoint>()> take);
  // What the request's first sending saved. Null if it has yet to be done.
  absl::StatusOr<const Named*> Admit(
      const Tenant& tenant, const v1::SaveCheckpointRequest& request) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);

  CatalogQueue& catalog_;
  absl::Mutex mu_;
  absl::btree_map<std::pair<Tenant, std::string>, Named> named_
      ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_CHECKPOINTS_H_
