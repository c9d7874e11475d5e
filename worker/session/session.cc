#include "worker/session/session.h"

#include <algorithm>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/errors.h"
#include "common/text.h"
#include "worker/ops.h"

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

}  // namespace

struct WorkerSession::Batch {
  v1::SubmitRequest request;
  v1::SubmitResponse response;
  absl::InlinedVector<ReplyCallback, 1> callbacks;
  uint64_t serial = 0;
  uint64_t bytes = 0;
  absl::Duration timeout = kDefaultTimeout;
  // The highest bulk id before this batch, and with it.
  uint64_t bulk_before = 0;
  uint64_t bulk_after = 0;
  bool needs_feeder = false;

  std::optional<Verdict> verdict;
  uint64_t generation = 0;
  DeviceGate::Pass exclusive;
  int commands_in_flight = 0;
  // Whether no more commands will be sent.
  bool fed = false;
  // An error that the worker found. It stands if all before it goes well.
  std::optional<v1::BatchError> failure;
  // Whether `response` has its error. Read without the session's lock.
  std::atomic<bool> stopped = false;

  void Stop(v1::BatchError error) {
    if (!stopped.exchange(true)) *response.mutable_error() = std::move(error);
  }
};

class WorkerSession::BatchSink final : public CommandSink {
 public:
  BatchSink(WorkerSession& session, std::shared_ptr<Batch> batch)
      : session_(session), batch_(std::move(batch)) {}

  absl::Status Send(internal::v1::Command command, Done done) override {
    DeviceGate::Pass pass;
    if (!batch_->request.exclusive()) {
      ABSL_ASSIGN_OR_RETURN(
          pass, session_.AwaitGate(*batch_, DeviceGate::Access::kShared));
    }
    {
      const absl::MutexLock lock(session_.mu_);
      if (stopped()) return absl::CancelledError("the batch has stopped");
      ++batch_->commands_in_flight;
    }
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

WorkerSession::Outbox::~Outbox() {
  for (auto& [callback, reply] : mail_) callback(std::move(reply));
}

WorkerSession::WorkerSession(Options options,
                             std::unique_ptr<ExecutorProcess> executor)
    : options_(std::move(options)),
      executor_(std::move(executor)),
      last_supervised_(MonotonicNow()),
      last_weighed_(last_supervised_),
      last_active_(last_supervised_) {
  executor_->staging().memory().polling = PollingAllowed();
  executor_->Attach([this](const ExitStatus& exit) {
    Outbox outbox;
    const absl::MutexLock lock(mu_);
    const std::string why = absl::StrCat(
        queue_.empty() ? ""
                       : absl::StrCat("in batch ",
                                      queue_.front()->request.sequence(), ", "),
        "its executor ", exit.ToString());
    End(why,
        Refusal(Failure(v1::ERROR_REASON_DEVICE_FAULT,
                        "the session has ended: ", why)),
        outbox);
  });
  internal::v1::Command command;
  command.mutable_configure()->set_memory_limit(memory_limit());
  // Refusing such a buffer is kinder than killing the executor for having it.
  command.mutable_configure()->set_host_memory_limit(
      options_.device.cpu() ? memory_limit() : options_.host_memory / 2);
  executor_->Send(command, [](internal::v1::Reply*) {});
  own_thread_ = std::thread(&WorkerSession::RunOwnThread, this);
}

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
  if (sequence != 0 && sequence != next_sequence_) {
    return AnswerOutOfTurn(sequence, std::move(done), outbox);
  }
  if (queue_.size() >= kMaxQueuedBatches ||
      queued_bytes_ + bytes > kMaxQueuedBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the session's queue is full, at ", kMaxQueuedBatches, " batches or ",
        FormatBytes(kMaxQueuedBytes), "; wait for replies, then resend"));
  }
  if (sequence != 0) {
    ++next_sequence_;
    request.set_acknowledged(std::min(request.acknowledged(), sequence - 1));
    replies_.ForgetThrough(request.acknowledged());
  }
  Enqueue(std::move(request), bytes, std::move(done));
  Advance(outbox);
  if (std::exchange(dozing_, false)) options_.on_woken();
  return absl::OkStatus();
}

absl::Status WorkerSession::AnswerOutOfTurn(uint64_t sequence,
                                            ReplyCallback done,
                                            Outbox& outbox) {
  if (SharedReply first = replies_.Find(sequence)) {
    outbox.Add(std::move(done), std::move(first));
    return absl::OkStatus();
  }
  for (const std::shared_ptr<Batch>& batch : queue_) {
    if (batch->request.sequence() != sequence) continue;
    if (batch->callbacks.size() > kMaxResends) {
      return absl::ResourceExhaustedError(
          absl::StrCat("batch ", sequence, " was resent ", kMaxResends,
                       " times; try again when it is done"));
    }
    batch->callbacks.push_back(std::move(done));
    return absl::OkStatus();
  }
  auto rejection = std::make_shared<v1::SubmitResponse>();
  rejection->set_sequence(sequence);
  if (end_reason_.empty()) {
    *rejection->mutable_error() =
        Refusal(Failure(v1::ERROR_REASON_OUT_OF_SEQUENCE, "batch ", sequence,
                        sequence > next_sequence_
                            ? " is out of turn"
                            : " was answered, and its reply is no longer kept",
                        "; the expected sequence is ", next_sequence_));
    rejection->mutable_error()->set_expected_sequence(next_sequence_);
  } else {
    *rejection->mutable_error() = Refusal(EndedStatus());
  }
  outbox.Add(std::move(done), std::move(rejection));
  return absl::OkStatus();
}

void WorkerSession::Enqueue(v1::SubmitRequest request, uint64_t bytes,
                            ReplyCallback done) {
  Batch& batch = *queue_.emplace_back(std::make_shared<Batch>());
  batch.serial = next_serial_++;
  batch.bytes = bytes;
  batch.bulk_before = last_bulk_;
  batch.needs_feeder =
      request.exclusive() || request.ops_size() > kMaxOpsOnCallersThread;
  for (const v1::Op& op : request.ops()) {
    batch.needs_feeder |= NeedsFeeder(op);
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

  const auto reply =
      std::make_shared<const v1::SubmitResponse>(std::move(batch->response));
  if (reply->sequence() != 0) replies_.Keep(reply);
  for (ReplyCallback& callback : batch->callbacks) {
    outbox.Add(std::move(callback), reply);
  }
}

bool WorkerSession::CanStartNext() const {
  if (feeding_ || started_ == queue_.size()) return false;
  if (started_ == 0) return true;
  // A batch may go ahead of the outcome of those before it only if their
  // failure would skip it: then the worst that can happen is that it is taken
  // back.
  const v1::SubmitRequest& next = queue_[started_]->request;
  return next.sequence() != 0 &&
         next.acknowledged() < queue_.front()->request.sequence() &&
         !next.exclusive() && !queue_[started_ - 1]->failure;
}

void WorkerSession::Start(const std::shared_ptr<Batch>& batch) {
  batch->generation = generation_;
  if (batch->request.sequence() != 0 &&
      batch->request.acknowledged() < last_error_) {
    batch->Stop(Skipped(last_error_));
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

bool WorkerSession::Check(Batch& batch, const BatchContents& contents) {
  const Verdict& verdict =
      batch.verdict.emplace(CheckBatch(batch.request,
                                       {.device = options_.device,
                                        .contents = contents,
                                        .serial = batch.serial,
                                        .last_bulk = batch.bulk_before},
                                       handles_));
  batch.failure = verdict.refusal;
  return !verdict.refusal;
}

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
    replies_.ShrinkTo(kMaxKeptReplyBytesOnceEnded);
  }
  executor.reset();
  options_.resources.exports.DropSession(spec().session_id());
  {
    const absl::MutexLock lock(mu_);
    released_at_ = MonotonicNow();
  }
  options_.on_released();
}

std::optional<v1::BatchError> WorkerSession::Feed(
    const std::shared_ptr<Batch>& batch) {
  BatchContents contents;
  if (!batch->verdict) {
    if (auto refusal = contents.Find(options_.resources.blobs, spec().tenant(),
                                     batch->request)) {
      return refusal;
    }
    const absl::MutexLock lock(mu_);
    if (batch->stopped || !Check(*batch, contents)) return std::nullopt;
  }
  if (batch->request.exclusive()) {
    absl::StatusOr<DeviceGate::Pass> pass =
        AwaitGate(*batch, DeviceGate::Access::kExclusive);
    if (!pass.ok()) return std::nullopt;
    batch->exclusive = *std::move(pass);
  }
  BatchSink sink(*this, batch);
  const auto add_result = [&](v1::OpResult result) {
    const absl::MutexLock lock(mu_);
    if (!batch->stopped) *batch->response.add_results() = std::move(result);
  };
  return BatchFeeder{.resources = options_.resources,
                     .device = options_.device,
                     .tenant = spec().tenant(),
                     .session_id = spec().session_id(),
                     .bulk = bulk_,
                     .contents = contents,
                     .verdict = *batch->verdict,
                     .sink = sink,
                     .add_result = add_result}
      .Feed(batch->request);
}

absl::StatusOr<DeviceGate::Pass> WorkerSession::AwaitGate(
    const Batch& batch, DeviceGate::Access access) {
  const auto count = [this](int change) {
    const absl::MutexLock lock(mu_);
    waiting_at_gate_ += change;
  };
  count(1);
  absl::StatusOr<DeviceGate::Pass> pass =
      options_.gate.Enter(access, [&] { return batch.stopped.load(); });
  count(-1);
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
  --batch.commands_in_flight;
  if (!reply || !end_reason_.empty()) return false;
  memory_used_ = reply->memory_used();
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

void WorkerSession::Fail(Batch& batch, v1::BatchError error) {
  handles_.RollBack({batch.serial, static_cast<int>(error.completed_ops())});
  batch.Stop(std::move(error));
  ++generation_;
  if (batch.request.sequence() != 0) last_error_ = batch.request.sequence();
  for (size_t i = 0; i < started_; ++i) {
    if (queue_[i]->serial > batch.serial) queue_[i]->Stop(Skipped(last_error_));
  }
}

void WorkerSession::End(std::string_view why,
                        std::optional<v1::BatchError> error, Outbox& outbox) {
  if (!end_reason_.empty()) return;
  end_reason_ = why;
  own_work_.Signal();
  ABSL_LOG_IF(INFO, error) << "session " << spec().session_id()
                           << " has ended: " << why;
  executor_->Kill();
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

absl::StatusOr<WorkerSession::CallPass> WorkerSession::AdmitCall() {
  ++calls_;
  CallPass pass(&calls_);
  if (calls_ <= kMaxCallsPerSession) return pass;
  return absl::ResourceExhaustedError(
      absl::StrCat("the session has ", kMaxCallsPerSession,
                   " open calls already; wait for some, then send this again"));
}

void WorkerSession::RenewLease() {
  const absl::MutexLock lock(mu_);
  last_active_ = MonotonicNow();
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
  const absl::MutexLock lock(mu_);
  state.set_next_sequence(next_sequence_);
  state.set_memory_used(released_at_ ? 0 : memory_used_);
  if (released_at_ || !only_if_released) state.set_end_reason(end_reason_);
  return state;
}

void WorkerSession::Supervise(absl::Time now, bool polling) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  if (!end_reason_.empty()) return;
  executor_->staging().memory().polling = polling;
  const absl::Duration elapsed = now - std::exchange(last_supervised_, now);

  if (queue_.empty()) {
    const absl::Duration lease = FromProto(spec().lease());
    if (now - last_active_ > lease) {
      return End(absl::StrCat("it was silent for its lease of ", lease),
                 std::nullopt, outbox);
    }
  } else if (const Batch& first = *queue_.front();
             waiting_at_gate_ > 0 && first.commands_in_flight == 0) {
    deadline_ += elapsed;
  } else if (now > deadline_) {
    const std::string why =
        absl::StrCat("batch ", first.request.sequence(),
                     " passed its timeout of ", first.timeout);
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
                        "the session has ended: ", why)),
        outbox);
  }
}

}  // namespace farshore
