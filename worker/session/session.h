#ifndef FARSHORE_WORKER_SESSION_SESSION_H_
#define FARSHORE_WORKER_SESSION_SESSION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "protocol/batch_sink.h"
#include "worker/session/batch_runner.h"

namespace farshore {

// One replica of a session, on its worker. Enforces the lease, and refuses
// batches while the session moves. A BatchRunner runs the batches. Thread-safe.
class WorkerSession final : public BatchSink {
 public:
  WorkerSession(SessionOptions options,
                std::unique_ptr<ExecutorProcess> executor)
      : options_(std::move(options)), runner_(options_, std::move(executor)) {}

  const internal::v1::SessionSpec& spec() const { return options_.spec; }
  BulkCopies& bulk() { return runner_.bulk(); }
  absl::Status Submit(v1::SubmitRequest request, ReplyCallback done) override;
  void AwaitQuickReply() override { runner_.AwaitQuickReply(); }

  // See WorkerService for Save and SetSequenceState. Save blocks.
  absl::StatusOr<internal::v1::Checkpoint> Save(
      const internal::v1::SaveSessionRequest& request);
  void SetSequenceState(const internal::v1::Progress& state) {
    runner_.SetSequenceState(SequenceState::From(state));
  }
  // Passes a range of the memory that a hand-over left on the device to `sink`.
  // NotFound unless `ticket` is of that hand-over, and the session has neither
  // thawed nor taken a batch since.
  absl::Status SendMemory(const std::string& ticket, uint64_t offset,
                          uint64_t size, ByteSink sink);
  // For a new replica. Blocks. After an error the replica is unusable.
  absl::Status Restore(const internal::v1::Checkpoint& checkpoint) {
    return runner_.Restore(checkpoint);
  }
  // Accepts batches again, if `move` is the move that froze the session.
  void Thaw(uint64_t move);
  // Ends this replica of a session that lives on elsewhere.
  void Retire();
  // The move that froze the session, or 0.
  uint64_t frozen_for();
  // Whether calls should get Moved().
  bool away();
  // Whether its lease has run out, and it waits for the scheduler to park it.
  bool silent();

  void RenewLease() override;
  // Renews the lease of a replica whose client talks to the scheduler alone.
  void NoteSchedulerAnswer();
  // Ends the session, unless it has ended. `why` completes "the session has
  // ended: ".
  void Close(std::string_view why);
  // Blocks until the session has ended, and its memory and its thread are gone.
  void AwaitReleased() { runner_.AwaitReleased(); }
  // With `only_if_released`, it counts as live until its memory is free.
  v1::Session Describe(bool only_if_released = false);
  v1::GetTraceResponse Trace() {
    return runner_.history().Trace(spec().session_id(), options_.device.id());
  }

  // Enforces the lease, and what BatchRunner::Supervise does. Call it often,
  // from one thread.
  void Supervise(absl::Time now, bool polling);
  // True if the session has been idle since `since`. Until its next batch,
  // it needs Supervise only for its lease.
  bool EnterIdle(absl::Time since) { return runner_.EnterIdle(since); }
  absl::Time last_active() { return runner_.state().last_active; }
  // Nothing while the session lives.
  std::optional<absl::Time> released_at() {
    return runner_.state().released_at;
  }

 private:
  bool IsHandingOver(const std::string& ticket) ABSL_LOCKS_EXCLUDED(mu_);

  const SessionOptions options_;
  BatchRunner runner_;

  // Taken before the runner's lock.
  absl::Mutex mu_;
  uint64_t frozen_for_ ABSL_GUARDED_BY(mu_) = 0;
  // Set from a hand-over's Save until the session thaws or takes a batch.
  std::string memory_ticket_ ABSL_GUARDED_BY(mu_);
  bool retired_ ABSL_GUARDED_BY(mu_) = false;
  bool silent_ ABSL_GUARDED_BY(mu_) = false;
  // When the lease was last renewed, other than by a batch's arrival or reply.
  absl::Time renewed_ ABSL_GUARDED_BY(mu_) = MonotonicNow();
  absl::Time scheduler_answered_ ABSL_GUARDED_BY(mu_) = MonotonicNow();
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_SESSION_H_
