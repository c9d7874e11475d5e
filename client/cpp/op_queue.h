#ifndef FARSHORE_CLIENT_CPP_OP_QUEUE_H_
#define FARSHORE_CLIENT_CPP_OP_QUEUE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "client/cpp/batch_pipe.h"
#include "client/cpp/handles.h"
#include "common/ticker.h"

namespace farshore::client {

// Gathers a session's operations into batches, numbers its objects, and keeps
// its lease. An operation's error waits here until Sync. All that was queued
// before that operation runs, and all that is queued behind it is dropped,
// except that objects are still freed. Operations that only lack an evicted
// blob are sent again with it. Not thread-safe.
class OpQueue {
 public:
  using Results = google::protobuf::RepeatedPtrField<v1::OpResult>;

  OpQueue(std::shared_ptr<Connections> connections,
          const v1::OpenSessionResponse& session);

  Route& route() { return route_; }
  bool direct() const { return pipe_ && pipe_->direct(); }

  uint32_t NewNumber(ObjectKind kind);
  // Frees the object, and keeps its number for another. An object that the
  // session's checkpoint names is freed by one Release for each of its names.
  void Release(ObjectKind kind, uint32_t number);
  uint64_t NewBulkId() { return ++last_bulk_; }

  void Add(v1::Op op);
  // Sends `op`, `times` over, as a batch of its own. False if it was dropped
  // instead.
  bool SendAlone(const v1::Op& op, int times, bool exclusive,
                 absl::Duration extra_time);
  void Flush(bool even_if_empty = false);
  // Waits until no batch can come back for a missing blob. A bulk copy needs
  // that, since it cannot be sent again.
  void AwaitBlobs();
  // Stands for an operation that failed before it could be queued.
  void Fail(const absl::Status& error);

  // Waits for everything, and returns the first error since the last Sync, or
  // else the last result. See BatchPipe::Drain for `meanwhile`.
  absl::StatusOr<v1::OpResult> Sync(
      absl::FunctionRef<absl::Status()> meanwhile = absl::OkStatus);
  // The same, with all results of the last batch that had any.
  absl::StatusOr<Results> SyncResults(
      absl::FunctionRef<absl::Status()> meanwhile = absl::OkStatus);

  // Ends the session without waiting for its work.
  absl::Status Close();

 private:
  struct Numbers {
    uint32_t highest = 0;
    std::vector<uint32_t> spare;
    // Handed out for objects whose creation was dropped.
    absl::flat_hash_set<uint32_t> unborn;
    // How many of the checkpoint's names still hold each object.
    absl::flat_hash_map<uint32_t, int> names;
  };

  void OnReply(const v1::SubmitRequest& batch, v1::SubmitResponse& reply);
  // Waits until all that was sent has run, or has failed for good.
  void Drain(absl::FunctionRef<absl::Status()> meanwhile = absl::OkStatus);
  // Sends again all that missing blobs stopped, once they are uploaded, or else
  // the valid operations in front of a refused one.
  void Redo();
  // Runs the operations of `batches` that come before `error`'s, and drops the
  // rest.
  void FailAt(const v1::BatchError& error,
              std::vector<v1::SubmitRequest> batches);
  // Notes that an operation will never run.
  void Drop(const v1::Op& op);
  void Break(const absl::Status& why);
  void RenewLease();
  Numbers& NumbersOf(ObjectKind kind) {
    return numbers_[static_cast<size_t>(kind)];
  }

  Route route_;
  // Null once the session is of no more use; `error_` then says why, for good.
  std::unique_ptr<BatchPipe> pipe_;
  absl::Status error_;
  bool closed_ = false;

  v1::SubmitRequest batch_;
  uint64_t batch_bytes_ = 0;
  // How many operations fill the batch; 0 after a wait.
  int batch_ops_ = 0;
  absl::Duration extra_time_;
  // Whether an operation that names a blob was queued since the last Sync or
  // AwaitBlobs.
  bool names_blobs_ = false;
  // The error that stopped `undone_`, which wait for Redo.
  v1::BatchError stopped_by_;
  std::vector<v1::SubmitRequest> undone_;
  // How often that has happened since an operation last ran.
  int redos_ = 0;
  uint64_t acknowledged_ = 0;
  uint64_t answered_ = 0;
  Results results_;

  std::array<Numbers, 6> numbers_;
  std::vector<v1::Op> dropped_frees_;
  uint64_t last_bulk_ = 0;
  Ticker lease_;
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_OP_QUEUE_H_
