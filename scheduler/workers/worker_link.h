#ifndef FARSHORE_SCHEDULER_WORKERS_WORKER_LINK_H_
#define FARSHORE_SCHEDULER_WORKERS_WORKER_LINK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "farshore/internal/v1/cluster.pb.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// DeviceService's calls on one replica of a session. All block. Thread-safe.
class SessionLink {
 public:
  virtual ~SessionLink() = default;

  // One stream of batches, for one writing and one reading thread. Both return
  // false once the stream is broken.
  virtual bool Write(const v1::SubmitRequest& batch) = 0;
  virtual bool Read(v1::SubmitResponse& reply) = 0;

  virtual absl::Status Upload(uint64_t bulk, uint64_t offset,
                              const absl::Cord& data) = 0;
  virtual absl::Status Download(uint64_t bulk, uint64_t offset,
                                std::optional<uint64_t> size,
                                RangeSink sink) = 0;
  virtual absl::Status FinishDownload(uint64_t bulk) = 0;

  // Ends the session, and returns when its memory is free.
  virtual absl::Status Close() = 0;

  // Breaks the stream, and makes all calls Unavailable. It does not block.
  virtual void Cancel() = 0;
};

// How the scheduler reaches one worker. See internal::v1::WorkerService.
// Unavailable means that the worker may be gone. Thread-safe.
class WorkerLink {
 public:
  virtual ~WorkerLink() = default;

  // The methods from here to Attach block. Ok if this worker, and not another,
  // answers at its address.
  virtual absl::Status Ping() { return absl::OkStatus(); }
  virtual absl::Status StartSession(
      const internal::v1::StartSessionRequest& request) = 0;
  virtual absl::StatusOr<internal::v1::Checkpoint> SaveSession(
      const internal::v1::SaveSessionRequest& request) = 0;
  virtual absl::Status SetSequenceState(
      const internal::v1::SetSequenceStateRequest& request) = 0;
  // Only saves the wait for a heartbeat, so a link need not implement it.
  virtual absl::Status EndSession(const internal::v1::EndSessionRequest&) {
    return absl::UnimplementedError("this link cannot end a session");
  }
  // The worker's link must outlive the result.
  virtual std::unique_ptr<SessionLink> Attach(
      const internal::v1::SessionSpec& spec) = 0;

  // The remaining methods do not block. Whether the connection broke, and a new
  // one was refused.
  virtual bool Refuses() { return false; }
  // Cancels all calls to the worker, which is considered lost.
  virtual void Abandon() {}
};

// The error for a joining worker whose address is in use by `holder`.
inline absl::Status AddressInUse(std::string_view address,
                                 std::string_view holder) {
  return absl::AlreadyExistsError(
      absl::StrCat(holder, " already answers at ", address));
}

// Where one replica of a session is.
struct Replica {
  std::shared_ptr<WorkerLink> link;
  std::string worker;
  // Empty if only the scheduler reaches the worker.
  std::string address;
  internal::v1::SessionSpec spec;

  internal::v1::ReplicaId replica() const {
    internal::v1::ReplicaId named;
    named.set_session_id(spec.session_id());
    named.set_epoch(spec.epoch());
    return named;
  }

  // An unset `checkpoint` starts an empty session.
  absl::Status Start(const internal::v1::Checkpoint& checkpoint) const {
    internal::v1::StartSessionRequest request;
    *request.mutable_spec() = spec;
    if (checkpoint.format() != 0) *request.mutable_checkpoint() = checkpoint;
    return link->StartSession(request);
  }

  // Returns when the replica's memory is free.
  absl::Status End(std::string_view reason) const {
    internal::v1::EndSessionRequest request;
    *request.mutable_replica() = replica();
    request.set_end_reason(reason);
    return link->EndSession(request);
  }
};

// The error for calls that a restarted scheduler cannot answer yet.
inline absl::Status NotSettled() {
  return absl::UnavailableError(
      "the scheduler has just restarted, and its workers are not back yet");
}

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_WORKERS_WORKER_LINK_H_
