#ifndef FARSHORE_WORKER_SESSION_CHECKPOINTER_H_
#define FARSHORE_WORKER_SESSION_CHECKPOINTER_H_

#include <string>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/cluster.pb.h"
#include "protocol/tenant.h"
#include "storage/blobs/contents.h"
#include "worker/session/check/handle_table.h"
#include "worker/session/exports.h"
#include "worker/session/restored_handles.h"
#include "worker/session/staged_range.h"
#include "worker/tensorflow/host.h"

namespace farshore {

// Saves a session's device objects, models and exports to blobs, and restores
// them. Blocks, so it runs on the feeder thread.
struct Checkpointer {
  const v1::Device& device;
  const Tenant& tenant;
  const std::string& session_id;
  const Contents contents;
  Exports& exports;
  Peers& peers;
  model::Host& models;
  CommandSink& sink;

  // `answered` is unused with `request.objects_only()`.
  absl::StatusOr<internal::v1::Checkpoint> Save(
      const internal::v1::SaveSessionRequest& request, DescribedHandles handles,
      const internal::v1::Progress& answered) const;

  // The session must have no objects yet. Returns its restored handles.
  absl::StatusOr<HandleTable> Restore(
      const internal::v1::Checkpoint& checkpoint) const;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECKPOINTER_H_
