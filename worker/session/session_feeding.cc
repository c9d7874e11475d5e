// How a session's batches reach its executor, and how replies come back.

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/errors.h"
#include "worker/session/queued_batch.h"
#include "worker/session/session.h"

namespace farshore {

class WorkerSession::BatchSink final : public CommandSink {
 public:
  BatchSink(WorkerSession& session, std::shared_ptr<Batch> batch)
      : session_(session), batch_(std::move(batch)) {}

  absl::Status Send(internal::v1::Command command, Done done) override {
    ABSL_ASSIGN_OR_RETURN(DeviceGate::Pass pass,
                          session_.AdmitCommand(*batch_, command));
    command.set_generation(batch_->generation);
    if (session_.executor_->Send(
            command,
            session_.HandlerFor(batch_, std::move(pass), std::move(done)))) {
      return absl::OkStatus();
    }
    // The command stays counted, so the batch is answered when the death is
    // known.
    return absl::CancelledError("the executor is gone");
  }

  Staging& staging() override { return session_.executor_->staging(); }
  bool stopped() const override { return batch_->stopped; }

 private:
  WorkerSession& session_;
  const std::shared_ptr<Batch> batch_;
};

bool WorkerSession::TrySendWhole(const std::shared_ptr<Batch>& batch) {
  DeviceGate::Pass pass = options_.gate.TryEnter();
  if (!pass) return false;
  internal::v1::Command command;
  command.set_generation(batch->generation);
  command.mutable_ops()->Swap(batch->request.mutable_ops());
  if (executor_->TrySend(command,
                         HandlerFor(batch, std::move(pass), nullptr))) {
    ++batch->commands_in_flight;
    return true;
  }
  command.mutable_ops()->Swap(batch->request.mutable_ops());
  return false;
}

void WorkerSession::RunOwnThread() {
  for (;;) {
    mu_.lock();
    while (!feeding_ && end_reason_.empty()) own_work_.Wait(&mu_);
    const std::shared_ptr<Batch> batch = feeding_;
    mu_.unlock();
    if (!batch) break;
    std::optional<v1::BatchError> failure = Feed(batch);
    Outbox outbox;
    const absl::MutexLock lock(mu_);
    if (failure) batch->failure = std::move(failure);
    batch->fed = true;
    feeding_ = nullptr;
    Advance(outbox);
  }

  std::unique_ptr<ExecutorProcess> executor;
  {
    const absl::MutexLock lock(mu_);
    executor = std::move(executor_);
    handles_ = {};
    progress_.replies.ShrinkTo(kMaxKeptReplyBytesOnceEnded);
  }
  {
    const DeviceGate::Pass pass = options_.gate.EnterForContext();
    executor.reset();
  }
  models_.Clear();
  options_.resources.exports.DropSession(spec().session_id());
  {
    const absl::MutexLock lock(mu_);
    released_at_ = MonotonicNow();
  }
  options_.on_released();
}

std::optional<v1::BatchError> WorkerSession::Feed(
    const std::shared_ptr<Batch>& batch) {
  BatchSink sink(*this, batch);
  if (batch->task) {
    const absl::Status status = batch->task(sink);
    return status.ok() ? std::nullopt : std::optional(Refusal(status));
  }
  BatchContents contents;
  if (!batch->verdict) {
    if (auto refusal = contents.Find(options_.resources.blobs, spec().tenant(),
                                     batch->request)) {
      return refusal;
    }
    if (std::ranges::any_of(batch->request.ops(), NeedsLibrary)) {
      batch->library =
          options_.resources.tensorflow.Find([&] { return sink.stopped(); });
    }
    const absl::MutexLock lock(mu_);
    if (batch->stopped || !Check(*batch, contents)) return std::nullopt;
  }
  const auto add_result = [&](v1::OpResult result) {
    const absl::MutexLock lock(mu_);
    if (!batch->stopped) *batch->response.add_results() = std::move(result);
  };
  const auto check_rest = [&](Finding finding) {
    const absl::MutexLock lock(mu_);
    if (batch->stopped) return false;
    *batch->verdict = CheckRest(batch->request, ContextOf(*batch, contents),
                                handles_, *batch->verdict, finding);
    return true;
  };
  const auto pin = [&](std::string reason) {
    const absl::MutexLock lock(mu_);
    if (pinned_reason_.empty()) pinned_reason_ = std::move(reason);
  };
  return BatchFeeder{.resources = options_.resources,
                     .device = options_.device,
                     .tenant = spec().tenant(),
                     .session_id = spec().session_id(),
                     .recoverable = recoverable(),
                     .bulk = bulk_,
                     .contents = contents,
                     .kernels = kernels_,
                     .models = models_,
                     .verdict = *batch->verdict,
                     .check_rest = check_rest,
                     .sink = sink,
                     .add_result = add_result,
                     .pin = pin}
      .Feed(batch->request);
}

absl::StatusOr<DeviceGate::Pass> WorkerSession::AdmitCommand(
    Batch& batch, const internal::v1::Command& command) {
  const absl::MutexLock lock(mu_);
  // Copies and loads are not timed, so they need not have the device alone.
  const bool alone = batch.request.exclusive() && !command.ops().empty() &&
                     !batch.claim.revoked;
  absl::StatusOr<DeviceGate::Pass> pass = DeviceGate::Pass();
  if (!batch.exclusive) {
    ++waiting_at_gate_;
    mu_.unlock();
    pass = options_.gate.Enter(alone ? &batch.claim : nullptr,
                               [&] { return batch.stopped.load(); });
    mu_.lock();
    --waiting_at_gate_;
  }
  if (!pass.ok() || batch.stopped) {
    return absl::CancelledError("the batch has stopped");
  }
  ++batch.commands_in_flight;
  if (alone && *pass) batch.exclusive.swap(*pass);
  return pass;
}

ExecutorProcess::ReplyHandler WorkerSession::HandlerFor(
    std::shared_ptr<Batch> batch, DeviceGate::Pass pass,
    CommandSink::Done done) {
  return [this, batch = std::move(batch), pass = std::move(pass),
          done = std::move(done)](internal::v1::Reply* reply) mutable {
    pass.reset();
    const bool ran = OnReply(*batch, reply);
    if (done) done(ran);
  };
}

bool WorkerSession::OnReply(Batch& batch, internal::v1::Reply* reply) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  if (--batch.commands_in_flight == 0) batch.exclusive.reset();
  if (!reply || !end_reason_.empty()) return false;
  memory_used_ = reply->memory_used();
  if (batch.task && queue_.front().get() == &batch)
    deadline_ = MonotonicNow() + batch.timeout;
  if (reply->has_error() && !reply->error().session_alive()) {
    End(absl::StrCat("in batch ", batch.request.sequence(), ", ",
                     reply->error().message()),
        reply->error(), outbox);
    return false;
  }
  if (!batch.stopped) {
    for (v1::OpResult& result : *reply->mutable_results()) {
      *batch.response.add_results() = std::move(result);
    }
    if (reply->has_error()) Fail(batch, reply->error());
  }
  const bool ran = !batch.stopped;
  Advance(outbox);
  return ran;
}

void WorkerSession::OnExecutorExit(const ExitStatus& exit) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  const std::string why = absl::StrCat(
      queue_.empty()
          ? ""
          : absl::StrCat("in batch ", queue_.front()->request.sequence(), ", "),
      "its executor ", exit.ToString());
  // No kernel causes these, so the scheduler runs the batch again.
  if (recoverable() && (exit.signal == SIGKILL || exit.signal == SIGTERM)) {
    return End(why, std::nullopt, outbox);
  }
  End(why,
      Refusal(Failure(v1::ERROR_REASON_DEVICE_FAULT,
                      recoverable() ? "" : "the session has ended: ", why)),
      outbox);
}

}  // namespace farshore
