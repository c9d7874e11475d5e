#ifndef FARSHORE_WORKER_SESSION_SESSION_H_
#define FARSHORE_WORKER_SESSION_SESSION_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/base/call_once.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "common/batch_taker.h"
#include "common/progress.h"
#include "farshore/internal/v1/cluster.pb.h"
#include "worker/activity_meter.h"
#include "worker/device_gate.h"
#include "worker/executor_process.h"
#include "worker/session/batch_feeder.h"
#include "worker/session/batch_history.h"
#include "worker/session/checkpointer.h"

namespace farshore {

// One session on a worker: it takes batches in order, exactly once, and sees
// them through its executor. Thread-safe.
//
// A batch that needs nothing but the executor goes to it on the caller's
// thread, even while earlier batches run. Any other goes by the session's own
// thread. session.cc keeps the order, session_feeding.cc deals with the
// executor, and session_moving.cc with checkpoints.
class WorkerSession final : public BatchTaker {
 public:
  struct Options {
    internal::v1::SessionSpec spec;
    // These four outlive the session.
    const v1::Device& device;
    DeviceGate& gate;
    ActivityMeter& activity;
    const WorkerResources& resources;
    // What the executor may take, apart from a CPU driver's buffers. Its
    // TensorFlow process may take as much.
    uint64_t host_memory = 0;
    // Even memory that was asked for as uninitialized starts as zeros.
    bool clear_memory = false;
    // Called once the session has ended and its executor is gone.
    std::function<void()> on_released;
    // Called, with a lock held, for the first batch after Doze.
    std::function<void()> on_woken;
  };

  WorkerSession(Options options, std::unique_ptr<ExecutorProcess> executor);
  ~WorkerSession() override;

  const internal::v1::SessionSpec& spec() const { return options_.spec; }
  BulkCopies& bulk() { return bulk_; }

  absl::Status Submit(v1::SubmitRequest request, ReplyCallback done) override;

  // These block. See WorkerService for the first two.
  absl::StatusOr<internal::v1::Checkpoint> Save(
      const internal::v1::SaveSessionRequest& request);
  void SetProgress(const internal::v1::Progress& progress);
  // For a new session. After an error it is of no use.
  absl::Status Restore(const internal::v1::Checkpoint& checkpoint);

  // Takes batches again, if that move is what stopped it.
  void Thaw(uint64_t move);
  // Ends this copy of a session that lives on elsewhere.
  void Retire();
  // The move that froze the session, or 0.
  uint64_t frozen_for();
  // Whether calls should get Moved().
  bool away();

  void RenewLease();
  // Renews the lease of a copy whose client's calls end at the scheduler.
  void NoteSchedulerAnswer();

  // Ends the session, unless it has ended. `why` completes "the session has
  // ended: ".
  void Close(std::string_view why);
  // Blocks until the session has ended, and its memory and its thread are gone.
  void AwaitReleased();

  // With `only_if_released`, the session counts as living until its memory is
  // free.
  v1::Session Describe(bool only_if_released = false);
  v1::GetTraceResponse Trace();

  // Enforces the timeout, the lease and the host-memory budget, and says
  // whether to poll. Call it often, from one thread.
  void Supervise(absl::Time now, bool polling);

  // True if the session has been idle since then. Until its next batch, it
  // needs Supervise only for its lease.
  bool Doze(absl::Time idle_since);

  absl::Time last_active();
  // Nothing while the session lives.
  std::optional<absl::Time> released_at();

 private:
  struct Batch;
  class BatchSink;

  // Work of the session's own, which runs on its thread between two batches.
  using Task = absl::AnyInvocable<absl::Status(CommandSink&)>;
  absl::Status RunTask(Task task) ABSL_LOCKS_EXCLUDED(mu_);
  Checkpointer CheckpointerFor(CommandSink& sink);
  absl::Status CheckNotPinned() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  bool recoverable() const { return spec().request().recoverable(); }

  absl::Status AnswerOutOfTurn(uint64_t sequence, ReplyCallback done,
                               Outbox& outbox)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  Batch& Enqueue(v1::SubmitRequest request, uint64_t bytes, ReplyCallback done)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // Answers the batches that are done, and starts those that can start.
  void Advance(Outbox& outbox) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void AnswerFirst(Outbox& outbox) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool CanStartNext() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  void Start(const std::shared_ptr<Batch>& batch)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  BatchContext ContextOf(const Batch& batch,
                         const BatchContents& contents) const;
  bool Check(Batch& batch, const BatchContents& contents)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool TrySendWhole(const std::shared_ptr<Batch>& batch)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  void OnExecutorExit(const ExitStatus& exit) ABSL_LOCKS_EXCLUDED(mu_);
  void RunOwnThread();
  std::optional<v1::BatchError> Feed(const std::shared_ptr<Batch>& batch)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Waits for the device, and counts the command as in flight. The pass is null
  // if the batch's exclusive one covers the command.
  absl::StatusOr<DeviceGate::Pass> AdmitCommand(
      Batch& batch, const internal::v1::Command& command)
      ABSL_LOCKS_EXCLUDED(mu_);
  ExecutorProcess::ReplyHandler HandlerFor(std::shared_ptr<Batch> batch,
                                           DeviceGate::Pass pass,
                                           CommandSink::Done done);
  // Returns whether the command ran.
  bool OnReply(Batch& batch, internal::v1::Reply* reply)
      ABSL_LOCKS_EXCLUDED(mu_);

  void Fail(Batch& batch, v1::BatchError error)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // `error`, if any, goes to the batch that was running.
  void End(std::string_view why, std::optional<v1::BatchError> error,
           Outbox& outbox) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status EndedStatus() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  uint64_t memory_limit() const;

  const Options options_;
  BulkCopies bulk_;
  // For the session's own thread.
  LoadedKernels kernels_;
  model::Host models_;

  absl::Mutex mu_;
  // Only the session's own thread resets it, after the session has ended.
  std::unique_ptr<ExecutorProcess> executor_;
  HandleTable handles_ ABSL_GUARDED_BY(mu_);
  Progress progress_ ABSL_GUARDED_BY(mu_);
  BatchHistory history_ ABSL_GUARDED_BY(mu_);

  // The unanswered batches, of which the first `started_` have been started.
  std::deque<std::shared_ptr<Batch>> queue_ ABSL_GUARDED_BY(mu_);
  size_t started_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t queued_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  // The batch that the session's own thread has. No later one starts meanwhile.
  std::shared_ptr<Batch> feeding_ ABSL_GUARDED_BY(mu_);

  uint64_t next_sequence_ ABSL_GUARDED_BY(mu_) = 1;
  uint64_t next_serial_ ABSL_GUARDED_BY(mu_) = 1;
  uint64_t last_bulk_ ABSL_GUARDED_BY(mu_) = 0;
  // Rises with each error, so that the executor skips what was sent behind it.
  uint64_t generation_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t memory_used_ ABSL_GUARDED_BY(mu_) = 0;

  // When the first batch times out. It moves back while the gate is all that
  // keeps the session waiting.
  absl::Time deadline_ ABSL_GUARDED_BY(mu_);
  int waiting_at_gate_ ABSL_GUARDED_BY(mu_) = 0;
  absl::Time last_supervised_ ABSL_GUARDED_BY(mu_);
  absl::Time last_weighed_ ABSL_GUARDED_BY(mu_);
  absl::Time last_active_ ABSL_GUARDED_BY(mu_);

  // When Supervise last found a batch that renews the lease.
  absl::Time last_working_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
  absl::Time scheduler_answered_ ABSL_GUARDED_BY(mu_);
  // Empty while the session lives.
  std::string end_reason_ ABSL_GUARDED_BY(mu_);
  std::optional<absl::Time> released_at_ ABSL_GUARDED_BY(mu_);

  // As in v1::Session.
  std::string pinned_reason_ ABSL_GUARDED_BY(mu_);
  uint64_t frozen_for_ ABSL_GUARDED_BY(mu_) = 0;
  bool retired_ ABSL_GUARDED_BY(mu_) = false;
  bool dozing_ ABSL_GUARDED_BY(mu_) = false;

  // Waiting on a Condition would slow every unlock.
  absl::CondVar own_work_;
  std::thread own_thread_;
  absl::once_flag joined_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_SESSION_H_
