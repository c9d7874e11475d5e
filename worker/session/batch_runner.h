#ifndef FARSHORE_WORKER_SESSION_BATCH_RUNNER_H_
#define FARSHORE_WORKER_SESSION_BATCH_RUNNER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/base/call_once.h"
#include "absl/synchronization/mutex.h"
#include "farshore/internal/v1/cluster.pb.h"
#include "worker/process/executor_process.h"
#include "worker/session/batch_feeder.h"
#include "worker/session/batch_queue.h"
#include "worker/session/checkpointer.h"

namespace farshore {

struct SessionOptions {
  internal::v1::SessionSpec spec;
  // These four outlive the session.
  const v1::Device& device;
  DeviceLock& device_lock;
  ActivityMeter& activity;
  const WorkerResources& resources;
  // The executor's budget of host memory, not counting a CPU driver's buffers.
  // The session's TensorFlow process has a budget of the same size.
  uint64_t host_memory = 0;
  // Even memory that was asked for as uninitialized starts as zeros.
  bool clear_memory = false;
  // Repeated runs of launches are replayed as graphs.
  bool find_graphs = true;
  // Called when the session falls silent, and once it has ended and its
  // executor is gone.
  std::function<void()> on_change;
  // Called, with a lock held, for the first batch after EnterIdle.
  std::function<void()> on_wake;
};

// Runs one session's batches on its executor, until the session ends.
// Thread-safe.
//
// A batch that needs only the executor is sent on the caller's thread, even
// while earlier batches run. Any other batch goes through the feeder thread,
// which may block on blobs, compilers and bulk copies.
class BatchRunner {
 public:
  struct State {
    // Empty while the session lives.
    std::string end_reason;
    // Set once the session has ended and its memory is free.
    std::optional<absl::Time> released_at;
    // As in v1::Session.
    std::string pinned_reason;
    uint64_t memory_used = 0;
    uint64_t replayed_launches = 0;
    uint64_t next_sequence = 0;
    std::optional<absl::Duration> holding_device;
    bool has_batches = false;
    absl::Time last_active;
  };

  // `options` must outlive the runner.
  BatchRunner(const SessionOptions& options,
              std::unique_ptr<ExecutorProcess> executor);
  ~BatchRunner();

  BulkCopies& bulk() { return bulk_; }
  State state() ABSL_LOCKS_EXCLUDED(mu_);
  BatchHistory history();

  // These two are as in BatchSink.
  absl::Status Submit(v1::SubmitRequest request, ReplyCallback done,
                      Outbox& outbox);
  void AwaitQuickReply() ABSL_LOCKS_EXCLUDED(quick_mu_, mu_);
  void SetSequenceState(SequenceState state);
  // Calls for bulk copies that no batch has named so far get Moved(). False if
  // the session cannot move: it has ended, or is pinned.
  bool RedirectNewBulkCopies();

  // These three block, and run after the batches that are already queued.
  absl::StatusOr<internal::v1::Checkpoint> Save(
      const internal::v1::SaveSessionRequest& request);
  absl::Status Restore(const internal::v1::Checkpoint& checkpoint);
  // As StagedRange::ReadPiece, of the memory that the latest Save described.
  // Moved() unless `unchanged` says, in its turn, that no batch has run since.
  absl::StatusOr<absl::Cord> ReadSavedMemory(
      uint64_t offset, uint64_t size, absl::FunctionRef<bool()> unchanged);

  // Enforces the first batch's timeout and the budget of host memory, and tells
  // the executor whether to poll. Call it often, from one thread.
  void Supervise(absl::Time now, bool polling, bool client_there);
  // True if the session has been idle since `idle_since`. Its next batch then
  // calls `on_wake`.
  bool EnterIdle(absl::Time idle_since);
  // See WorkerSession for these two.
  void Close(std::string_view why, Outbox& outbox);
  void AwaitReleased();

 private:
  class Sink;
  using BatchPtr = std::shared_ptr<QueuedBatch>;

  bool recoverable() const { return options_.spec.request().recoverable(); }
  uint64_t memory_limit() const {
    return options_.spec.memory() > 0 ? options_.spec.memory()
                                      : options_.device.memory();
  }
  absl::Status RunTask(
      absl::FunctionRef<absl::Status(const Checkpointer&)> task,
      bool counted = true) ABSL_LOCKS_EXCLUDED(mu_);

  // Answers the batches that are done, and starts those that can start.
  void Advance(Outbox& outbox) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  BatchContext ContextOf(const QueuedBatch& batch,
                         const BatchContents& contents) const;
  // False if nothing of the batch is to run.
  bool Check(QueuedBatch& batch, const BatchContents& contents)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool TrySendWhole(const BatchPtr& batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  void RunFeeder();
  std::optional<v1::BatchError> Feed(const BatchPtr& batch)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Waits for the device lock, and counts the command as in flight. Returns
  // null if the batch's exclusive hold covers the command.
  absl::StatusOr<DeviceLock::Hold> AdmitCommand(
      QueuedBatch& batch, const internal::v1::Command& command)
      ABSL_LOCKS_EXCLUDED(mu_);
  ExecutorProcess::ReplyHandler HandlerFor(BatchPtr batch,
                                           DeviceLock::Hold hold,
                                           CommandSink::Done done);
  // Starts the timeout anew, since a copy or a checkpoint has moved on.
  void NoteProgress(const QueuedBatch& batch) ABSL_LOCKS_EXCLUDED(mu_);
  // Returns whether the command ran.
  bool OnReply(QueuedBatch& batch, internal::v1::Reply* reply)
      ABSL_LOCKS_EXCLUDED(mu_);
  void OnExecutorExit(const ExitStatus& exit) ABSL_LOCKS_EXCLUDED(mu_);

  // `error`, if any, goes to the batch that was running.
  void End(std::string_view why, std::optional<v1::BatchError> error,
           Outbox& outbox) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void EndWithFault(std::string_view why, Outbox& outbox)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const SessionOptions& options_;
  BulkCopies bulk_;
  // Only the feeder thread uses these two.
  LoadedKernels kernels_;
  model::Host models_;

  // Whether the batch that was sent last is short, alone, and ends in a read.
  std::atomic<bool> expects_quick_reply_ = false;
  absl::Mutex quick_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  // How many such batches to pass over, since the last reply was not quick.
  int quick_replies_to_skip_ ABSL_GUARDED_BY(quick_mu_) = 0;

  absl::Mutex mu_;
  // Only the feeder thread resets it, under both locks, after the session has
  // ended.
  std::unique_ptr<ExecutorProcess> executor_;
  BatchQueue queue_ ABSL_GUARDED_BY(mu_){options_.activity, bulk_};
  // The feeder thread's current batch. No later batch starts meanwhile.
  BatchPtr feeding_ ABSL_GUARDED_BY(mu_);
  // Only the first five fields are kept here; state() fills in the others.
  State state_ ABSL_GUARDED_BY(mu_);
  // OK while the session lives, and afterwards the error that batches get.
  absl::Status ended_ ABSL_GUARDED_BY(mu_);
  int awaiting_device_ ABSL_GUARDED_BY(mu_) = 0;
  absl::Time last_supervised_ ABSL_GUARDED_BY(mu_) = MonotonicNow();
  absl::Time last_memory_check_ ABSL_GUARDED_BY(mu_) = MonotonicNow();
  bool idle_ ABSL_GUARDED_BY(mu_) = false;

  // Waiting on a Condition would slow every unlock.
  absl::CondVar feeder_has_work_;
  std::thread feeder_;
  absl::once_flag joined_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BATCH_RUNNER_H_
