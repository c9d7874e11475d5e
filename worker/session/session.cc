#include "worker/session/session.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/errors.h"
#include "common/log.h"
#include "common/polling.h"
#include "common/text.h"
#include "worker/ops.h"
#include "worker/session/queued_batch.h"

namespace farshore {
namespace {

// A longer batch would keep the caller's thread from other sessions.
constexpr int kMaxOpsOnCallersThread = 2048;
constexpr absl::Duration kWeighingPeriod = absl::Milliseconds(250);

v1::BatchError Skipped(uint64_t failed) {
  return Refusal(Failure(
      v1::ERROR_REASON_SKIPPED, "skipped, because batch ", failed,
      " failed; once you have seen its error, set acknowledged to at least ",
      failed));
}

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

}  // namespace

WorkerSession::WorkerSession(Options options,
                             std::unique_ptr<ExecutorProcess> executor)
    : options_(std::move(options)),
      models_(options_.resources.tensorflow, options_.host_memory),
      executor_(std::move(executor)),
      last_supervised_(MonotonicNow()),
      last_weighed_(last_supervised_),
      last_active_(last_supervised_),
      scheduler_answered_(last_supervised_) {
  executor_->staging().memory().polling = PollingAllowed();
  executor_->Attach([this](const ExitStatus& exit) { OnExecutorExit(exit); });
  internal::v1::Command command;
  command.mutable_configure()->set_memory_limit(memory_limit());
  command.mutable_configure()->set_clear_all(options_.clear_memory);
  command.mutable_configure()->set_limited_by_quota(
      spec().memory() > 0 && spec().request().memory() == 0);
  // Refusing such a buffer is kinder than killing the executor for having it.
  command.mutable_configure()->set_host_memory_limit(
      options_.device.cpu() ? memory_limit() : options_.host_memory / 2);
  executor_->Send(command, [](internal::v1::Reply*) {});
  own_thread_ = std::thread(&WorkerSession::RunOwnThread, this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): std::get follows a check of kind.
WorkerSession::~WorkerSession() {
  Close("its worker shut down");
  AwaitReleased();
}

uint64_t WorkerSession::memory_limit() const {
  return spec().memory() > 0 ? spec().memory() : options_.device.memory();
}

absl::Status WorkerSession::Submit(v1::SubmitRequest request,
                                   ReplyCallback done) {
  const uint64_t bytes = request.ByteSizeLong();
  const uint64_t sequence = request.sequence();
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  last_active_ = MonotonicNow();
  if (frozen_for_ != 0 || retired_) return Moved();
  if (sequence != 0 && sequence != next_sequence_) {
    return AnswerOutOfTurn(sequence, std::move(done), outbox);
  }
  ABSL_RETURN_IF_ERROR(CheckQueue(queue_.size() + 1, queued_bytes_ + bytes));
  if (sequence != 0) {
    ++next_sequence_;
    request.set_acknowledged(std::min(request.acknowledged(), sequence - 1));
    progress_.replies.ForgetThrough(request.acknowledged());
  }
  Enqueue(std::move(request), bytes, std::move(done));
  Advance(outbox);
  if (std::exchange(dozing_, false)) options_.on_woken();
  return absl::OkStatus();
}

absl::Status WorkerSession::AnswerOutOfTurn(uint64_t sequence,
                                            ReplyCallback done,
                                            Outbox& outbox) {
  if (SharedReply first = progress_.replies.Find(sequence)) {
    outbox.Add(std::move(done), std::move(first));
    return absl::OkStatus();
  }
  for (const std::shared_ptr<Batch>& batch : queue_) {
    if (batch->request.sequence() == sequence) {
      return AddResend(sequence, batch->callbacks, done);
    }
  }
  outbox.Add(std::move(done),
             Rejection(sequence, next_sequence_, EndedStatus()));
  return absl::OkStatus();
}

WorkerSession::Batch& WorkerSession::Enqueue(v1::SubmitRequest request,
                                             uint64_t bytes,
                                             ReplyCallback done) {
  Batch& batch = *queue_.emplace_back(std::make_shared<Batch>());
  batch.serial = next_serial_++;
  batch.bytes = bytes;
  batch.span.came = MonotonicNow();
  options_.activity.BatchCame(batch.span.came);
  batch.bulk_before = last_bulk_;
  batch.needs_feeder =
      request.exclusive() || request.ops_size() > kMaxOpsOnCallersThread;
  for (v1::Op& op : *request.mutable_ops()) {
    if (op.has_buffer_import()) ResolveImport(op);
    batch.needs_feeder |= NeedsFeeder(op);
    batch.span.Count(op);
    if (request.sequence() != 0) last_bulk_ = std::max(last_bulk_, BulkId(op));
  }
  batch.bulk_after = last_bulk_;
  // The checker refuses a timeout that is out of bounds.
  if (const absl::Duration timeout = FromProto(request.timeout());
      timeout >= absl::Milliseconds(1)) {
    batch.timeout = timeout;
  }
  batch.response.set_sequence(request.sequence());
  batch.request = std::move(request);
  batch.callbacks.push_back(std::move(done));
  queued_bytes_ += bytes;
  if (queue_.size() == 1) deadline_ = last_active_ + batch.timeout;
  if (!end_reason_.empty()) batch.Stop(Refusal(EndedStatus()));
  return batch;
}

void WorkerSession::Advance(Outbox& outbox) {
  while (!queue_.empty()) {
    if (const Batch& first = *queue_.front();
        !end_reason_.empty() || (first.fed && first.commands_in_flight == 0)) {
      AnswerFirst(outbox);
    } else if (CanStartNext()) {
      Start(queue_[started_++]);
    } else {
      return;
    }
  }
}

void WorkerSession::AnswerFirst(Outbox& outbox) {
  const std::shared_ptr<Batch> batch = queue_.front();
  if (batch->claim.revoked && !batch->failure) {
    batch->failure = Revoked(batch->request, options_.gate.exclusive_limit());
  }
  if (batch->failure && !batch->stopped) {
    Fail(*batch, *std::move(batch->failure));
  }
  queue_.pop_front();
  if (started_ > 0) --started_;
  queued_bytes_ -= batch->bytes;
  handles_.Commit(batch->serial);
  if (batch->bulk_after > batch->bulk_before) {
    bulk_.FinishThrough(batch->bulk_after);
  }
  last_active_ = MonotonicNow();
  if (!queue_.empty()) deadline_ = last_active_ + queue_.front()->timeout;
  options_.activity.BatchAnswered(last_active_);
  batch->span.answered = last_active_;
  batch->span.sequence = batch->response.sequence();
  batch->span.error = batch->response.error().reason();
  batch->span.checkpoint = batch->task != nullptr;
  history_.Add(batch->span);

  const auto reply =
      std::make_shared<const v1::SubmitResponse>(std::move(batch->response));
  if (reply->sequence() != 0) {
    progress_.answered = reply->sequence();
    progress_.last_bulk = batch->bulk_after;
    progress_.replies.Keep(reply);
  }
  for (ReplyCallback& callback : batch->callbacks) {
    outbox.Add(std::move(callback), reply);
  }
}

bool WorkerSession::CanStartNext() const {
  if (feeding_ || started_ == queue_.size()) return false;
  if (started_ == 0) return true;
  // A batch may go ahead of the outcome of those before it only if their
  // failure would skip it: then the worst that can happen is that it is taken
  // back. An exclusive batch can fail after the executor has run it.
  const v1::SubmitRequest& next = queue_[started_]->request;
  const Batch& last = *queue_[started_ - 1];
  return next.sequence() != 0 &&
         next.acknowledged() < queue_.front()->request.sequence() &&
         !next.exclusive() && !last.request.exclusive() && !last.failure;
}

void WorkerSession::Start(const std::shared_ptr<Batch>& batch) {
  batch->generation = generation_;
  if (batch->request.sequence() != 0 &&
      batch->request.acknowledged() < progress_.last_error) {
    batch->Stop(Skipped(progress_.last_error));
    batch->fed = true;
    return;
  }
  batch->fed = !batch->needs_feeder &&
               (!Check(*batch, {}) || batch->request.ops().empty() ||
                TrySendWhole(batch));
  if (batch->fed) return;
  feeding_ = batch;
  own_work_.Signal();
}

BatchContext WorkerSession::ContextOf(const Batch& batch,
                                      const BatchContents& contents) const {
  return {.device = options_.device,
          .contents = contents,
          .serial = batch.serial,
          .last_bulk = batch.bulk_before,
          .recoverable = recoverable(),
          .library = batch.library.get()};
}

bool WorkerSession::Check(Batch& batch, const BatchContents& contents) {
  const Verdict& verdict = batch.verdict.emplace(
      CheckBatch(batch.request, ContextOf(batch, contents), handles_));
  batch.failure = verdict.refusal;
  return !verdict.refusal;
}

void WorkerSession::Fail(Batch& batch, v1::BatchError error) {
  handles_.RollBack({batch.serial, static_cast<int>(error.completed_ops())});
  batch.Stop(std::move(error));
  ++generation_;
  if (batch.request.sequence() != 0) {
    progress_.last_error = batch.request.sequence();
  }
  for (size_t i = 0; i < started_; ++i) {
    if (queue_[i]->serial > batch.serial) {
      queue_[i]->Stop(Skipped(progress_.last_error));
    }
  }
}

void WorkerSession::End(std::string_view why,
                        std::optional<v1::BatchError> error, Outbox& outbox) {
  if (!end_reason_.empty()) return;
  end_reason_ = why;
  own_work_.Signal();
  if (error) {
    LogEvent({spec().session_id(), spec().job_id(), spec().tenant(),
              options_.device.worker()},
             absl::StrCat("a session has ended: ", why));
  }
  // An idle one is left to the own thread, which waits for the gate.
  if (!queue_.empty()) executor_->Kill();
  // Another copy may need what these calls bring.
  if (recoverable() || retired_) bulk_.RedirectAfter(0);
  bulk_.FinishThrough(UINT64_MAX);
  for (const std::shared_ptr<Batch>& batch : queue_) {
    if (batch->stopped) {
      batch->response.mutable_error()->set_session_alive(false);
    } else {
      batch->Stop(
          std::exchange(error, std::nullopt).value_or(Refusal(EndedStatus())));
    }
  }
  Advance(outbox);
}

absl::Status WorkerSession::EndedStatus() const {
  if (end_reason_.empty()) return absl::OkStatus();
  return Failure(v1::ERROR_REASON_SESSION_ENDED,
                 "the session has ended: ", end_reason_);
}

void WorkerSession::Close(std::string_view why) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  End(why, std::nullopt, outbox);
}

void WorkerSession::AwaitReleased() {
  absl::call_once(joined_, [this] { own_thread_.join(); });
}

bool WorkerSession::Doze(absl::Time idle_since) {
  const absl::MutexLock lock(mu_);
  dozing_ = queue_.empty() && last_active_ < idle_since;
  return dozing_;
}

void WorkerSession::RenewLease() {
  const absl::MutexLock lock(mu_);
  last_active_ = MonotonicNow();
}

void WorkerSession::NoteSchedulerAnswer() {
  const absl::MutexLock lock(mu_);
  scheduler_answered_ = MonotonicNow();
}

absl::Time WorkerSession::last_active() {
  const absl::MutexLock lock(mu_);
  return last_active_;
}

std::optional<absl::Time> WorkerSession::released_at() {
  const absl::MutexLock lock(mu_);
  return released_at_;
}

v1::Session WorkerSession::Describe(bool only_if_released) {
  v1::Session state;
  state.set_session_id(spec().session_id());
  state.set_device(options_.device.id());
  state.set_worker(options_.device.worker());
  state.set_memory_budget(spec().memory());
  state.set_exclusive(spec().exclusive());
  state.set_recoverable(recoverable());
  state.set_epoch(spec().epoch());
  const absl::MutexLock lock(mu_);
  state.set_pinned(spec().request().pinned() || !pinned_reason_.empty());
  state.set_pinned_reason(pinned_reason_);
  if (const std::optional<absl::Duration> held =
          queue_.empty() ? std::nullopt
                         : options_.gate.HeldFor(queue_.front()->claim)) {
    *state.mutable_holding_device() = ToProto(*held);
  }
  state.set_next_sequence(next_sequence_);
  state.set_memory_used(released_at_ ? 0 : memory_used_);
  if (released_at_ || !only_if_released) state.set_end_reason(end_reason_);
  return state;
}

v1::GetTraceResponse WorkerSession::Trace() {
  mu_.lock();
  const BatchHistory history = history_;
  mu_.unlock();
  return history.Trace(spec().session_id(), options_.device.id());
}

void WorkerSession::Supervise(absl::Time now, bool polling) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  if (!end_reason_.empty()) return;
  executor_->staging().memory().polling = polling;
  const absl::Duration elapsed = now - std::exchange(last_supervised_, now);

  // A batch that waits for a bulk copy renews the lease only while its client
  // is there.
  const bool abandoned = bulk_.running() && !calls().any();
  if (!queue_.empty() && !abandoned) last_working_ = now;
  absl::Time renewed = std::max(last_active_, last_working_);
  if (recoverable() || (frozen_for_ != 0 && !abandoned)) {
    renewed = std::max(renewed, scheduler_answered_) + kServerPatience;
  }
  if (const absl::Duration lease = FromProto(spec().lease());
      now - renewed > lease) {
    return End(absl::StrCat("it was silent for its lease of ", lease),
               std::nullopt, outbox);
  }

  if (const Batch* first = queue_.empty() ? nullptr : queue_.front().get();
      first && waiting_at_gate_ > 0 && first->commands_in_flight == 0) {
    deadline_ += elapsed;
  } else if (first && now > deadline_) {
    const std::string why =
        first->task ? absl::StrCat("its checkpoint made no progress for ",
                                   first->timeout)
                    : absl::StrCat("batch ", first->request.sequence(),
                                   " passed its timeout of ", first->timeout);
    return End(why, Refusal(Failure(v1::ERROR_REASON_TIMEOUT, why)), outbox);
  }

  if (now - last_weighed_ < kWeighingPeriod) return;
  last_weighed_ = now;
  if (executor_->ResidentBytes() >
      options_.host_memory + (options_.device.cpu() ? memory_limit() : 0)) {
    const std::string why =
        absl::StrCat("its executor passed its budget of ",
                     FormatBytes(options_.host_memory), " of host memory");
    End(why,
        Refusal(Failure(v1::ERROR_REASON_DEVICE_FAULT,
                        recoverable() ? "" : "the session has ended: ", why)),
        outbox);
  }
}

}  // namespace farshore
