#ifndef FARSHORE_WORKER_SESSION_BATCH_QUEUE_H_
#define FARSHORE_WORKER_SESSION_BATCH_QUEUE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "protocol/batch_sink.h"
#include "protocol/sequence_state.h"
#include "worker/session/activity_meter.h"
#include "worker/session/batch_history.h"
#include "worker/session/bulk_copies.h"
#include "worker/session/check/batch_checker.h"
#include "worker/session/device_lock.h"

namespace farshore {

// A batch from when its session takes it until it is answered.
struct QueuedBatch {
  // Internal work, such as a checkpoint, that runs between two batches.
  using Task = absl::AnyInvocable<absl::Status(CommandSink&)>;

  // Makes `error` the batch's outcome, unless the batch has already stopped.
  void Stop(v1::BatchError error) {
    if (!stopped.exchange(true)) *response.mutable_error() = std::move(error);
  }
  // Records `refusal` as the batch's failure. Returns true if the operations
  // before the refused one should still run, and then drops the others.
  bool Refuse(v1::BatchError refusal);

  v1::SubmitRequest request;
  v1::SubmitResponse response;
  // The start of what its kernels have printed, and the size of all of it.
  std::string output;
  uint64_t output_size = 0;
  ReplyCallbacks callbacks;
  // If set, runs instead of the request's operations.
  Task task;
  // Whether traces and metrics show it.
  bool counted = true;
  uint64_t serial = 0;
  uint64_t bytes = 0;
  absl::Duration timeout = kDefaultTimeout;
  // The highest bulk id before this batch, and including it.
  uint64_t bulk_before = 0;
  uint64_t bulk_after = 0;
  // It has to go by the feeder thread.
  bool needs_feeder = false;
  BatchHistory::Span span;
  std::optional<absl::Time> started;

  std::shared_ptr<const model::Library> library;
  std::optional<Verdict> verdict;
  uint64_t generation = 0;
  // An exclusive batch holds the device only while it has commands in flight.
  DeviceLock::Claim claim;
  DeviceLock::Hold exclusive;
  int commands_in_flight = 0;
  // No more commands will be sent.
  bool fed = false;
  // An error found by the worker. Reported unless an earlier operation fails.
  std::optional<v1::BatchError> failure;
  // The bulk copy at which `failure` only interrupts the batch.
  std::optional<BulkCopies::Unfinished> unfinished;
  // Set once `response` has an error. Read without the session's lock.
  std::atomic<bool> stopped = false;
};

// The order of one session's batches: which may start, which are skipped for an
// earlier error, and what a resend gets. Not thread-safe.
class BatchQueue {
 public:
  // `activity` and `bulk` must outlive the queue.
  BatchQueue(ActivityMeter& activity, BulkCopies& bulk)
      : activity_(activity), bulk_(bulk) {}

  // Queues the batch if it has the next sequence number, and otherwise treats
  // it as a resend. `ended` is OK unless the session has ended.
  absl::Status Submit(v1::SubmitRequest request, ReplyCallback done,
                      const absl::Status& ended, Outbox& outbox);
  void SubmitTask(QueuedBatch::Task task, bool counted, ReplyCallback done,
                  const absl::Status& ended);

  // The oldest unanswered batch, or null.
  QueuedBatch* first() const {
    return batches_.empty() ? nullptr : batches_.front().get();
  }
  // The next batch that may start, or null. A batch that has to be skipped is
  // returned already stopped.
  std::shared_ptr<QueuedBatch> StartNext();
  // Rolls back the handle changes that `batch` made from its failed operation
  // on, and skips the later batches that have already started.
  void Fail(QueuedBatch& batch, v1::BatchError error);
  // Stops every batch when the session ends. `error`, if any, goes to the batch
  // that was running.
  void StopAll(const absl::Status& ended, std::optional<v1::BatchError> error);
  // If that batch was interrupted, it and all behind it have to be sent again.
  void AnswerFirst(Outbox& outbox);

  HandleTable& handles() { return handles_; }
  const BatchHistory& history() const { return history_; }
  uint64_t next_sequence() const { return next_sequence_; }
  uint64_t last_bulk() const { return last_bulk_; }
  const SequenceState& sequence_state() const { return answered_; }
  void SetSequenceState(SequenceState state);
  // When a batch last came or was answered.
  absl::Time last_active() const { return last_active_; }
  // When the first batch times out.
  absl::Time& deadline() { return deadline_; }
  // Frees all that an ended session does not need.
  void Shrink();

 private:
  QueuedBatch& Enqueue(v1::SubmitRequest request, uint64_t bytes,
                       ReplyCallback done, const absl::Status& ended);
  // Notes how far the first batch has come, and drops every batch but tasks.
  void WithdrawAll(Outbox& outbox);
  // Prepares the batch that follows `answered_`, if a part of it has run.
  void SkipCompletedOps(v1::SubmitRequest& request);
  // Adds what that part gave to the batch's response and output.
  void AddInterruptedPart(QueuedBatch& batch);

  ActivityMeter& activity_;
  BulkCopies& bulk_;
  HandleTable handles_;
  SequenceState answered_;
  BatchHistory history_;
  // The unanswered batches, of which the first `started_` have been started.
  std::deque<std::shared_ptr<QueuedBatch>> batches_;
  size_t started_ = 0;
  uint64_t queued_bytes_ = 0;
  uint64_t next_sequence_ = 1;
  uint64_t next_serial_ = 1;
  uint64_t last_bulk_ = 0;
  // Rises with each error, so that the executor skips the commands that were
  // already sent after the failed one.
  uint64_t generation_ = 0;
  absl::Time last_active_ = MonotonicNow();
  absl::Time deadline_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BATCH_QUEUE_H_
