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
#include "storage/blobs/contents.h"

namespace farshore {

// A checkpoint whose blobs stay pinned while any copy of this struct lives.
struct KeptCheckpoint {
  enum class Kind : uint8_t { kWhole, kObjectsOnly, kHandOver };

  // Pins the blobs of a stored checkpoint. A missing blob is only logged here;
  // restoring the checkpoint then fails.
  static KeptCheckpoint Of(BlobStore& blobs, const Tenant& tenant,
                           internal::v1::Checkpoint checkpoint);
  // Like Of, but drops the sequence state and exports, which a new session
  // cannot use.
  static KeptCheckpoint ObjectsOf(BlobStore& blobs, const Tenant& tenant,
                                  internal::v1::Checkpoint checkpoint);
  // Asks a replica for a checkpoint. See internal::v1::SaveSessionRequest for
  // `move` and `kind`.
  static absl::StatusOr<KeptCheckpoint> Take(BlobStore& blobs,
                                             const Replica& from, uint64_t move,
                                             Kind kind = Kind::kWhole);

  internal::v1::Checkpoint checkpoint;
  std::shared_ptr<const Contents::Pins> pins;
};

// The checkpoints that users have named. Errors are those of CheckpointService.
// Thread-safe.
class Checkpoints {
 public:
  struct Named {
    v1::Checkpoint info;
    KeptCheckpoint kept;
    std::string request_id;
  };

  // `catalog` and `blobs` must outlive this object.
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
  // Returns the checkpoint that this request already saved, or null if the save
  // should go ahead.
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
