#include "worker/session/batch_runner.h"

#include <csignal>
#include <future>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/log.h"
#include "common/text.h"
#include "common/threads/polling.h"
#include "protocol/errors.h"

namespace farshore {

namespace {

constexpr int kMaxQuickOps = 8;
constexpr int kSkipsAfterSlowReply = 15;

// For an exclusive batch that ran to its end, but had to share the device.
v1::BatchError Revoked(const v1::SubmitRequest& batch, absl::Duration limit) {
  v1::BatchError error = Refusal(Failure(
      v1::ERROR_REASON_LIMIT_EXCEEDED,
      "the exclusive batch kept other sessions waiting for ", limit,
      ", which is its worker's --exclusive-limit. Its operations all ran, but "
      "beside their work, so its times do not count; try again, time less at "
      "once, or open the session with `exclusive`"));
  error.set_completed_ops(batch.ops_size());
  return error;
}

absl::Status CheckNotPinned(const std::string& pinned_reason) {
  if (pinned_reason.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the session cannot be saved or moved, since ", pinned_reason));
}

}  // namespace

class BatchRunner::Sink final : public CommandSink {
 public:
  Sink(BatchRunner& runner, BatchPtr batch)
      : runner_(runner), batch_(std::move(batch)) {}

  absl::Status Send(internal::v1::Command command, Done done) override {
    ABSL_ASSIGN_OR_RETURN(DeviceLock::Hold hold,
                          runner_.AdmitCommand(*batch_, command));
    command.set_generation(batch_->generation);
    if (batch_->task || command.has_copy_in() || command.has_copy_out()) {
      runner_.NoteProgress(*batch_);
    }
    if (runner_.executor_->Send(
            command,
            runner_.HandlerFor(batch_, std::move(hold), std::move(done)))) {
      return absl::OkStatus();
    }
    // The command still counts as in flight, so the batch is answered only once
    // the executor's exit status is known.
    return absl::CancelledError("the executor is gone");
  }

  Staging& staging() override { return runner_.executor_->staging(); }
  bool stopped() const override { return batch_->stopped; }

 private:
  BatchRunner& runner_;
  const BatchPtr batch_;
};

BatchRunner::BatchRunner(const SessionOptions& options,
                         std::unique_ptr<ExecutorProcess> executor)
    : options_(options),
      models_(options.resources.tensorflow, options.host_memory),
      executor_(std::move(executor)) {
  executor_->staging().memory().polling = PollingAllowed();
  executor_->Attach([this](const ExitStatus& exit) { OnExecutorExit(exit); });
  internal::v1::Command command;
  command.mutable_configure()->set_memory_limit(memory_limit());
  command.mutable_configure()->set_clear_all(options_.clear_memory);
  command.mutable_configure()->set_limited_by_quota(
      options_.spec.memory() > 0 && options_.spec.request().memory() == 0);
  command.mutable_configure()->set_recoverable(recoverable());
  command.mutable_configure()->set_blocking(options_.spec.request().blocking());
  command.mutable_configure()->set_find_graphs(options_.find_graphs);
  // Refuse a host-visible buffer that is over budget, so that Supervise does
  // not have to kill the executor for it.
  command.mutable_configure()->set_host_memory_limit(
      options_.device.cpu() ? memory_limit() : options_.host_memory / 2);
  executor_->Send(command, [](internal::v1::Reply*) {});
  feeder_ = std::thread(&BatchRunner::RunFeeder, this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): std::get follows a check of kind.
BatchRunner::~BatchRunner() {
  {
    Outbox outbox;
    Close("its worker shut down", outbox);
  }
  AwaitReleased();
}

BatchRunner::State BatchRunner::state() {
  const absl::MutexLock lock(mu_);
  State state = state_;
  state.next_sequence = queue_.next_sequence();
  state.last_active = queue_.last_active();
  if (const QueuedBatch* first = queue_.first()) {
    state.has_batches = true;
    state.holding_device = options_.device_lock.HeldFor(first->claim);
  }
  return state;
}

BatchHistory BatchRunner::history() {
  const absl::MutexLock lock(mu_);
  return queue_.history();
}

absl::Status BatchRunner::Submit(v1::SubmitRequest request, ReplyCallback done,
                                 Outbox& outbox) {
  const absl::MutexLock lock(mu_);
  ABSL_RETURN_IF_ERROR(
      queue_.Submit(std::move(request), std::move(done), ended_, outbox));
  Advance(outbox);
  if (std::exchange(idle_, false)) options_.on_wake();
  return absl::OkStatus();
}

void BatchRunner::AwaitQuickReply() {
  if (!expects_quick_reply_.exchange(false)) return;
  const absl::MutexLock lock(quick_mu_);
  if (quick_replies_to_skip_ > 0) {
    --quick_replies_to_skip_;
  } else if (executor_ && !executor_->TakeQuickReply()) {
    quick_replies_to_skip_ = kSkipsAfterSlowReply;
  }
}

void BatchRunner::SetSequenceState(SequenceState state) {
  const absl::MutexLock lock(mu_);
  queue_.SetSequenceState(std::move(state));
}

bool BatchRunner::RedirectNewBulkCopies() {
  const absl::MutexLock lock(mu_);
  if (!ended_.ok() || !state_.pinned_reason.empty()) return false;
  bulk_.RedirectAfter(queue_.last_bulk());
  return true;
}

absl::Status BatchRunner::RunTask(
    absl::FunctionRef<absl::Status(const Checkpointer&)> task, bool counted) {
  const auto run = [this, task](CommandSink& sink) {
    const Tenant& tenant = options_.spec.tenant();
    return task({.device = options_.device,
                 .tenant = tenant,
                 .session_id = options_.spec.session_id(),
                 .contents = {options_.resources.origin, tenant},
                 .exports = options_.resources.exports,
                 .peers = options_.resources.peers,
                 .models = models_,
                 .sink = sink});
  };
  std::promise<SharedReply> promise;
  std::future<SharedReply> reply = promise.get_future();
  {
    Outbox outbox;
    const absl::MutexLock lock(mu_);
    queue_.SubmitTask(
        run, counted,
        [promise = std::move(promise)](SharedReply done) mutable {
          promise.set_value(std::move(done));
        },
        ended_);
    Advance(outbox);
    if (std::exchange(idle_, false)) options_.on_wake();
  }
  const SharedReply done = reply.get();
  if (!done->has_error()) return absl::OkStatus();
  // A session that ends answers at once, and the task may still be running.
  if (!done->error().session_alive()) AwaitReleased();
  return ToStatus(done->error());
}

absl::StatusOr<internal::v1::Checkpoint> BatchRunner::Save(
    const internal::v1::SaveSessionRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckNotPinned(state().pinned_reason));
  internal::v1::Checkpoint checkpoint;
  ABSL_RETURN_IF_ERROR(RunTask([&](const Checkpointer& saver) -> absl::Status {
    // A batch that was queued before this task may have pinned the session.
    ABSL_RETURN_IF_ERROR(CheckNotPinned(state().pinned_reason));
    mu_.lock();
    DescribedHandles handles = DescribeHandles(queue_.handles());
    const SequenceState answered = queue_.sequence_state();
    mu_.unlock();
    ABSL_ASSIGN_OR_RETURN(checkpoint, saver.Save(request, std::move(handles),
                                                 answered.ToProto()));
    return absl::OkStatus();
  }));
  return checkpoint;
}

absl::StatusOr<absl::Cord> BatchRunner::ReadSavedMemory(
    uint64_t offset, uint64_t size, absl::FunctionRef<bool()> unchanged) {
  absl::StatusOr<absl::Cord> piece = Moved();
  const auto read = [&](const Checkpointer& saver) {
    if (unchanged()) {
      piece = StagedRange(saver.sink, internal::v1::SPACE_MEMORY, offset, size)
                  .ReadPiece(0, size);
    }
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(RunTask(read, /*counted=*/false));
  return piece;
}

absl::Status BatchRunner::Restore(const internal::v1::Checkpoint& checkpoint) {
  absl::Status status =
      RunTask([&](const Checkpointer& loader) -> absl::Status {
        internal::v1::Progress answered;
        ABSL_RETURN_IF_ERROR(
            loader.contents.Parse(checkpoint.progress(), answered));
        ABSL_ASSIGN_OR_RETURN(HandleTable handles, loader.Restore(checkpoint));
        const absl::MutexLock lock(mu_);
        queue_.handles() = std::move(handles);
        queue_.SetSequenceState(SequenceState::From(answered));
        return absl::OkStatus();
      });
  if (!absl::IsNotFound(status)) return status;
  return absl::DataLossError(
      absl::StrCat("the checkpoint is damaged: ", status.message()));
}

void BatchRunner::Advance(Outbox& outbox) {
  while (QueuedBatch* first = queue_.first()) {
    if (!ended_.ok() || (first->fed && first->commands_in_flight == 0)) {
      if (first->claim.revoked && !first->failure) {
        first->failure =
            Revoked(first->request, options_.device_lock.exclusive_limit());
      }
      queue_.AnswerFirst(outbox);
      continue;
    }
    const BatchPtr next = feeding_ ? nullptr : queue_.StartNext();
    if (!next) return;
    next->fed =
        next->stopped || (!next->needs_feeder &&
                          (!Check(*next, {}) || next->request.ops().empty() ||
                           TrySendWhole(next)));
    if (next->fed) continue;
    feeding_ = next;
    feeder_has_work_.Signal();
  }
}

BatchContext BatchRunner::ContextOf(const QueuedBatch& batch,
                                    const BatchContents& contents) const {
  return {.device = options_.device,
          .contents = contents,
          .serial = batch.serial,
          .last_bulk = batch.bulk_before,
          .recoverable = recoverable(),
          .pytorch = !options_.spec.request().device().pytorch().empty(),
          .library = batch.library.get()};
}

bool BatchRunner::Check(QueuedBatch& batch, const BatchContents& contents) {
  do {
    batch.verdict =
        CheckBatch(batch.request, ContextOf(batch, contents), queue_.handles());
  } while (batch.verdict->refusal && batch.Refuse(*batch.verdict->refusal));
  return !batch.verdict->refusal;
}

bool BatchRunner::TrySendWhole(const BatchPtr& batch) {
  DeviceLock::Hold hold = options_.device_lock.TryAcquire();
  if (!hold) return false;
  internal::v1::Command command;
  command.set_generation(batch->generation);
  command.mutable_ops()->Swap(batch->request.mutable_ops());
  if (executor_->TrySend(command,
                         HandlerFor(batch, std::move(hold), nullptr))) {
    ++batch->commands_in_flight;
    expects_quick_reply_ = queue_.first() == batch.get() &&
                           command.ops_size() <= kMaxQuickOps &&
                           command.ops().rbegin()->has_copy_out();
    return true;
  }
  command.mutable_ops()->Swap(batch->request.mutable_ops());
  return false;
}

void BatchRunner::RunFeeder() {
  for (;;) {
    mu_.lock();
    while (!feeding_ && ended_.ok()) feeder_has_work_.Wait(&mu_);
    const BatchPtr batch = feeding_;
    mu_.unlock();
    if (!batch) break;
    std::optional<v1::BatchError> failure = Feed(batch);
    Outbox outbox;
    const absl::MutexLock lock(mu_);
    if (failure) batch->failure = std::move(failure);
    batch->unfinished = bulk_.TakeUnfinished();
    batch->fed = true;
    feeding_ = nullptr;
    Advance(outbox);
  }

  std::unique_ptr<ExecutorProcess> executor;
  {
    const absl::MutexLock no_quick_reply(quick_mu_);
    const absl::MutexLock lock(mu_);
    executor = std::move(executor_);
    queue_.Shrink();
  }
  {
    const DeviceLock::Hold hold = options_.device_lock.AcquireForContext();
    executor.reset();
  }
  models_.Clear();
  options_.resources.exports.DropSession(options_.spec.session_id());
  {
    const absl::MutexLock lock(mu_);
    state_.released_at = MonotonicNow();
  }
  options_.on_change();
}

std::optional<v1::BatchError> BatchRunner::Feed(const BatchPtr& batch) {
  Sink sink(*this, batch);
  if (batch->task) {
    const absl::Status status = batch->task(sink);
    return status.ok() ? std::nullopt : std::optional(Refusal(status));
  }
  BatchContents contents;
  if (!batch->verdict) {
    while (auto refusal =
               contents.Find(options_.resources.blobs, options_.spec.tenant(),
                             batch->request)) {
      contents = {};
      const absl::MutexLock lock(mu_);
      if (!batch->Refuse(*std::move(refusal))) return std::nullopt;
    }
    if (std::ranges::any_of(batch->request.ops(), NeedsLibrary)) {
      batch->library =
          options_.resources.tensorflow.Find([&] { return sink.stopped(); });
    }
    const absl::MutexLock lock(mu_);
    if (batch->stopped || !Check(*batch, contents)) return std::nullopt;
  }
  contents.Prefetch(batch->request);
  const auto add_result = [&](v1::OpResult result) {
    const absl::MutexLock lock(mu_);
    if (!batch->stopped) *batch->response.add_results() = std::move(result);
  };
  const auto check_rest = [&](RuntimeResult runtime) {
    const absl::MutexLock lock(mu_);
    if (batch->stopped) return false;
    *batch->verdict = CheckRest(batch->request, ContextOf(*batch, contents),
                                queue_.handles(), *batch->verdict, runtime);
    return true;
  };
  const auto pin = [&](std::string reason) {
    const absl::MutexLock lock(mu_);
    if (state_.pinned_reason.empty()) state_.pinned_reason = std::move(reason);
  };
  return BatchFeeder{.resources = options_.resources,
                     .device = options_.device,
                     .tenant = options_.spec.tenant(),
                     .session_id = options_.spec.session_id(),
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

absl::StatusOr<DeviceLock::Hold> BatchRunner::AdmitCommand(
    QueuedBatch& batch, const internal::v1::Command& command) {
  const absl::MutexLock lock(mu_);
  // Copies and loads are not timed, so they need not have the device alone.
  const bool alone = batch.request.exclusive() && !command.ops().empty() &&
                     !batch.claim.revoked;
  absl::StatusOr<DeviceLock::Hold> hold = DeviceLock::Hold();
  if (!batch.exclusive) {
    ++awaiting_device_;
    mu_.unlock();
    hold = options_.device_lock.Acquire(alone ? &batch.claim : nullptr,
                                        [&] { return batch.stopped.load(); });
    mu_.lock();
    --awaiting_device_;
  }
  if (!hold.ok() || batch.stopped) {
    return absl::CancelledError("the batch has stopped");
  }
  ++batch.commands_in_flight;
  if (alone && *hold) batch.exclusive.swap(*hold);
  return hold;
}

ExecutorProcess::ReplyHandler BatchRunner::HandlerFor(BatchPtr batch,
                                                      DeviceLock::Hold hold,
                                                      CommandSink::Done done) {
  return [this, batch = std::move(batch), hold = std::move(hold),
          done = std::move(done)](internal::v1::Reply* reply) mutable {
    hold.reset();
    const bool ran = OnReply(*batch, reply);
    if (done) done(ran);
  };
}

void BatchRunner::NoteProgress(const QueuedBatch& batch) {
  const absl::MutexLock lock(mu_);
  if (queue_.first() == &batch) {
    queue_.deadline() = MonotonicNow() + batch.timeout;
  }
}

bool BatchRunner::OnReply(QueuedBatch& batch, internal::v1::Reply* reply) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  if (--batch.commands_in_flight == 0) batch.exclusive.reset();
  if (!reply || !ended_.ok()) return false;
  state_.memory_used = reply->memory_used();
  state_.replayed_launches = reply->replayed_launches();
  batch.output.append(reply->output(), 0,
                      kMaxOutputBytes - batch.output.size());
  batch.output_size += reply->output_size();
  if (reply->has_error() && !reply->error().session_alive()) {
    *reply->mutable_error()->mutable_message() += executor_->RunningKernels();
    End(absl::StrCat("in batch ", batch.request.sequence(), ", ",
                     reply->error().message()),
        reply->error(), outbox);
    return false;
  }
  if (!batch.stopped) {
    for (v1::OpResult& result : *reply->mutable_results()) {
      *batch.response.add_results() = std::move(result);
    }
    if (reply->has_error()) queue_.Fail(batch, reply->error());
  }
  const bool ran = !batch.stopped;
  Advance(outbox);
  return ran;
}

void BatchRunner::OnExecutorExit(const ExitStatus& exit) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  if (!ended_.ok()) return;
  const QueuedBatch* running = queue_.first();
  const std::string why = absl::StrCat(
      running ? absl::StrCat("in batch ", running->request.sequence(), ", ")
              : "",
      "its executor ", exit.ToString());
  // A kernel cannot cause these signals, so report no fault, and the scheduler
  // runs the batch again.
  if (recoverable() && (exit.signal == SIGKILL || exit.signal == SIGTERM)) {
    return End(why, std::nullopt, outbox);
  }
  EndWithFault(why + executor_->RunningKernels(), outbox);
}

void BatchRunner::EndWithFault(std::string_view why, Outbox& outbox) {
  End(why,
      Refusal(Failure(v1::ERROR_REASON_DEVICE_FAULT,
                      recoverable() ? "" : "the session has ended: ", why)),
      outbox);
}

void BatchRunner::End(std::string_view why, std::optional<v1::BatchError> error,
                      Outbox& outbox) {
  if (!ended_.ok()) return;
  state_.end_reason = why;
  ended_ =
      Failure(v1::ERROR_REASON_SESSION_ENDED, "the session has ended: ", why);
  feeder_has_work_.Signal();
  if (const internal::v1::SessionSpec& spec = options_.spec; error) {
    LogEvent({spec.session_id(), spec.job_id(), spec.tenant(),
              options_.device.worker()},
             absl::StrCat("a session has ended: ", why));
  }
  // The feeder thread kills an idle executor later, under the device lock.
  if (queue_.first()) executor_->Kill();
  // Redirect the bulk calls, since the next replica may need their data.
  if (recoverable()) bulk_.RedirectAfter(0);
  bulk_.FinishThrough(UINT64_MAX);
  queue_.StopAll(ended_, std::move(error));
  Advance(outbox);
}

void BatchRunner::Close(std::string_view why, Outbox& outbox) {
  const absl::MutexLock lock(mu_);
  End(why, std::nullopt, outbox);
}

void BatchRunner::AwaitReleased() {
  absl::call_once(joined_, [this] { feeder_.join(); });
}

bool BatchRunner::EnterIdle(absl::Time idle_since) {
  const absl::MutexLock lock(mu_);
  idle_ = !queue_.first() && queue_.last_active() < idle_since;
  return idle_;
}

void BatchRunner::Supervise(absl::Time now, bool polling, bool client_there) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  if (!ended_.ok()) return;
  executor_->staging().memory().polling = polling;
  const absl::Duration elapsed = now - std::exchange(last_supervised_, now);
  // A slow link must not cause a timeout, and an absent client is the lease's
  // matter. What remains is a client that never sends its copy.
  const BulkCopies::State copy = bulk_.state();
  const bool awaits_link = copy.running && (copy.started || !client_there);
  if (const QueuedBatch* first = queue_.first();
      first && first->commands_in_flight == 0 &&
      (awaiting_device_ > 0 || awaits_link)) {
    // Nor does a wait for another session's exclusive batch count.
    queue_.deadline() += elapsed;
  } else if (first && now > queue_.deadline()) {
    const std::string why =
        first->task ? absl::StrCat("its checkpoint made no progress for ",
                                   first->timeout)
                    : absl::StrCat("batch ", first->request.sequence(),
                                   " passed its timeout of ", first->timeout,
                                   executor_->RunningKernels());
    return End(why, Refusal(Failure(v1::ERROR_REASON_TIMEOUT, why)), outbox);
  }

  if (now - last_memory_check_ < absl::Milliseconds(250)) return;
  last_memory_check_ = now;
  if (executor_->ResidentBytes() >
      options_.host_memory + (options_.device.cpu() ? memory_limit() : 0)) {
    EndWithFault(
        absl::StrCat("its executor passed its budget of ",
                     FormatBytes(options_.host_memory), " of host memory"),
        outbox);
  }
}

}  // namespace farshore
