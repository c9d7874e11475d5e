#ifndef FARSHORE_WORKER_SESSION_CHECKPOINTER_H_
#define FARSHORE_WORKER_SESSION_CHECKPOINTER_H_

#include <string>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/stored.pb.h"
#include "protocol/tenant.h"
#include "storage/contents.h"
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
  const Contents contents;
  Exports& exports;
  model::Host& models;
  CommandSink& sink;

  absl::StatusOr<internal::v1::Checkpoint> SaveObjects(
      DescribedHandles handles) const;
  absl::Status SaveExports(const std::string& session_id,
                           internal::v1::Checkpoint& checkpoint) const;

  // The session must have no objects yet. Returns its restored handles.
  absl::StatusOr<HandleTable> Restore(
      const internal::v1::Checkpoint& checkpoint) const;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECKPOINTER_H_
