// How a session is saved, restored and handed over.

#include <future>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "common/errors.h"
#include "worker/session/queued_batch.h"
#include "worker/session/restored_handles.h"
#include "worker/session/session.h"

namespace farshore {

absl::Status WorkerSession::RunTask(Task task) {
  std::promise<SharedReply> promise;
  std::future<SharedReply> reply = promise.get_future();
  {
    Outbox outbox;
    const absl::MutexLock lock(mu_);
    last_active_ = MonotonicNow();
    v1::SubmitRequest request;
    *request.mutable_timeout() = ToProto(kMaxCheckpointStall);
    Batch& batch =
        Enqueue(std::move(request), 0,
                [promise = std::move(promise)](SharedReply done) mutable {
                  promise.set_value(std::move(done));
                });
    batch.task = std::move(task);
    batch.needs_feeder = true;
    Advance(outbox);
    if (std::exchange(dozing_, false)) options_.on_woken();
  }
  const SharedReply done = reply.get();
  if (!done->has_error()) return absl::OkStatus();
  // A session that ends answers at once, and the task may still be running.
  if (!done->error().session_alive()) AwaitReleased();
  return ToStatus(done->error());
}

Checkpointer WorkerSession::CheckpointerFor(CommandSink& sink) {
  return {.device = options_.device,
          .tenant = spec().tenant(),
          .contents = {options_.resources.origin, spec().tenant()},
          .exports = options_.resources.exports,
          .models = models_,
          .sink = sink};
}

absl::Status WorkerSession::CheckNotPinned() const {
  if (pinned_reason_.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the session cannot be saved or moved, since ", pinned_reason_));
}

absl::StatusOr<internal::v1::Checkpoint> WorkerSession::Save(
    const internal::v1::SaveSessionRequest& request) {
  {
    const absl::MutexLock lock(mu_);
    // Moves count up, and the call of one that was given up may come late.
    if (retired_ || request.move() < frozen_for_) return Moved();
    ABSL_RETURN_IF_ERROR(CheckNotPinned());
    if (request.move() != 0 && end_reason_.empty()) {
      frozen_for_ = request.move();
      bulk_.RedirectAfter(last_bulk_);
    }
  }
  internal::v1::Checkpoint checkpoint;
  ABSL_RETURN_IF_ERROR(RunTask([&](CommandSink& sink) -> absl::Status {
    const Checkpointer saver = CheckpointerFor(sink);
    internal::v1::Objects own;
    {
      const absl::MutexLock lock(mu_);
      // A batch that was queued before this task may have pinned the session.
      ABSL_RETURN_IF_ERROR(CheckNotPinned());
      own = DescribeHandles(handles_);
    }
    ABSL_ASSIGN_OR_RETURN(checkpoint, saver.SaveObjects(std::move(own)));
    if (request.objects_only()) return absl::OkStatus();
    mu_.lock();
    const Progress progress = progress_;
    mu_.unlock();
    ABSL_ASSIGN_OR_RETURN(
        *checkpoint.mutable_progress(),
        saver.contents.Put(progress.ToProto().SerializeAsCord()));
    return saver.SaveExports(spec().session_id(), checkpoint);
  }));
  return checkpoint;
}

absl::Status WorkerSession::Restore(
    const internal::v1::Checkpoint& checkpoint) {
  internal::v1::Progress progress;
  absl::Status status = RunTask([&](CommandSink& sink) -> absl::Status {
    const Checkpointer loader = CheckpointerFor(sink);
    ABSL_RETURN_IF_ERROR(
        loader.contents.Parse(checkpoint.progress(), progress));
    ABSL_ASSIGN_OR_RETURN(HandleTable handles, loader.Restore(checkpoint));
    const absl::MutexLock lock(mu_);
    handles_ = std::move(handles);
    return absl::OkStatus();
  });
  if (absl::IsNotFound(status)) {
    return absl::DataLossError(
        absl::StrCat("the checkpoint is damaged: ", status.message()));
  }
  if (status.ok()) SetProgress(progress);
  return status;
}

void WorkerSession::SetProgress(const internal::v1::Progress& progress) {
  const absl::MutexLock lock(mu_);
  progress_ = Progress::From(progress);
  next_sequence_ = progress.answered() + 1;
  last_bulk_ = progress.last_bulk();
  bulk_.FinishThrough(last_bulk_);
}

void WorkerSession::Thaw(uint64_t move) {
  const absl::MutexLock lock(mu_);
  if (frozen_for_ != move || retired_) return;
  frozen_for_ = 0;
  last_active_ = MonotonicNow();
  bulk_.RedirectAfter(UINT64_MAX);
}

void WorkerSession::Retire() {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  retired_ = true;
  End("it moved to another worker", std::nullopt, outbox);
}

uint64_t WorkerSession::frozen_for() {
  const absl::MutexLock lock(mu_);
  return frozen_for_;
}

bool WorkerSession::away() {
  const absl::MutexLock lock(mu_);
  return frozen_for_ != 0 || retired_;
}

}  // namespace farshore
