#include "worker/session/batch_queue.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "protocol/batch.h"
#include "protocol/errors.h"

namespace farshore {

namespace {

// A longer batch would keep the caller's thread from other sessions.
constexpr int kMaxOpsOnCallersThread = 2048;

v1::BatchError Skipped(uint64_t failed) {
  return Refusal(Failure(
      v1::ERROR_REASON_SKIPPED, "skipped, because batch ", failed,
      " failed; once you have seen its error, set acknowledged to at least ",
      failed));
}

void AttachOutput(QueuedBatch& batch) {
  // Leaves room for the last line, and for the message around the reply.
  const size_t room =
      kMaxMessageBytes -
      std::min<size_t>(batch.response.ByteSizeLong() + kKiB, kMaxMessageBytes);
  std::string text = CleanText(batch.output.substr(0, room), SIZE_MAX);
  if (batch.output_size > text.size()) {
    absl::StrAppend(&text, "\n[", batch.output_size - text.size(),
                    " more bytes of this batch's output were dropped]\n");
  }
  batch.response.set_output(std::move(text));
}

// Makes the reply to the rest of an interrupted batch that of the whole.
void Prepend(const internal::v1::InterruptedBatch& start,
             v1::SubmitResponse& rest) {
  const uint32_t before = start.completed_ops();
  for (v1::OpResult& result : *rest.mutable_results()) {
    result.set_op(before + result.op());
  }
  if (rest.has_error()) {
    v1::BatchError& error = *rest.mutable_error();
    error.set_completed_ops(before + error.completed_ops());
    if (error.has_op()) error.set_op(before + error.op());
  }
  v1::SubmitResponse whole = start.reply();
  whole.MergeFrom(rest);
  whole.clear_output();
  rest = std::move(whole);
}

}  // namespace

bool QueuedBatch::Refuse(v1::BatchError refusal) {
  const uint32_t valid = request.run_valid_prefix() ? refusal.op() : 0;
  refusal.set_completed_ops(valid);
  failure = std::move(refusal);
  auto& ops = *request.mutable_ops();
  if (valid > 0) ops.erase(ops.begin() + valid, ops.end());
  return valid > 0;
}

absl::Status BatchQueue::Submit(v1::SubmitRequest request, ReplyCallback done,
                                const absl::Status& ended, Outbox& outbox) {
  const uint64_t sequence = request.sequence();
  last_active_ = MonotonicNow();
  if (sequence != 0 && sequence != next_sequence_) {
    for (const std::shared_ptr<QueuedBatch>& batch : batches_) {
      if (batch->request.sequence() == sequence) {
        return AddResend(sequence, batch->callbacks, done);
      }
    }
    SharedReply kept = answered_.replies.Find(sequence);
    outbox.Add(
        std::move(done),
        kept ? std::move(kept) : Rejection(sequence, next_sequence_, ended));
    return absl::OkStatus();
  }
  const uint64_t bytes = request.ByteSizeLong();
  ABSL_RETURN_IF_ERROR(
      CheckQueueLimits(batches_.size() + 1, queued_bytes_ + bytes));
  if (sequence != 0) {
    ++next_sequence_;
    request.set_acknowledged(std::min(request.acknowledged(), sequence - 1));
    answered_.replies.ForgetThrough(request.acknowledged());
    SkipCompletedOps(request);
  }
  Enqueue(std::move(request), bytes, std::move(done), ended);
  return absl::OkStatus();
}

void BatchQueue::SkipCompletedOps(v1::SubmitRequest& request) {
  if (!answered_.interrupted || request.sequence() != answered_.answered + 1) {
    return;
  }
  const internal::v1::InterruptedBatch& start = *answered_.interrupted;
  auto& ops = *request.mutable_ops();
  ops.DeleteSubrange(0, std::min<int>(start.completed_ops(), ops.size()));
  bulk_.Resume(
      {start.bulk(), {start.received().begin(), start.received().end()}});
}

void BatchQueue::SubmitTask(QueuedBatch::Task task, bool counted,
                            ReplyCallback done, const absl::Status& ended) {
  last_active_ = MonotonicNow();
  v1::SubmitRequest request;
  *request.mutable_timeout() = ToProto(kMaxCheckpointStall);
  QueuedBatch& batch = Enqueue(std::move(request), 0, std::move(done), ended);
  batch.task = std::move(task);
  batch.counted = counted;
  batch.needs_feeder = true;
}

QueuedBatch& BatchQueue::Enqueue(v1::SubmitRequest request, uint64_t bytes,
                                 ReplyCallback done,
                                 const absl::Status& ended) {
  QueuedBatch& batch = *batches_.emplace_back(std::make_shared<QueuedBatch>());
  batch.serial = next_serial_++;
  batch.bytes = bytes;
  batch.span.came = last_active_;
  activity_.BatchCame(batch.span.came);
  batch.bulk_before = last_bulk_;
  batch.needs_feeder =
      request.exclusive() || request.ops_size() > kMaxOpsOnCallersThread;
  for (v1::Op& op : *request.mutable_ops()) {
    if (op.has_buffer_import()) ResolveImport(op);
    const OpDescription description = Describe(op);
    batch.needs_feeder |= description.place != OpDescription::Place::kExecutor;
    batch.span.Count(op, description.category);
    if (request.sequence() != 0)
      last_bulk_ = std::max(last_bulk_, description.bulk);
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
  if (batches_.size() == 1) deadline_ = last_active_ + batch.timeout;
  if (!ended.ok()) batch.Stop(Refusal(ended));
  return batch;
}

std::shared_ptr<QueuedBatch> BatchQueue::StartNext() {
  if (started_ == batches_.size()) return nullptr;
  const std::shared_ptr<QueuedBatch>& batch = batches_[started_];
  const v1::SubmitRequest& next = batch->request;
  if (started_ > 0) {
    // A batch may overlap earlier ones only if their failure would skip it:
    // then at worst its handle changes are rolled back. Nothing overlaps an
    // exclusive batch, which can still fail after the executor has run it.
    const QueuedBatch& last = *batches_[started_ - 1];
    if (next.sequence() == 0 ||
        next.acknowledged() >= first()->request.sequence() ||
        next.exclusive() || last.request.exclusive() || last.failure) {
      return nullptr;
    }
  }
  ++started_;
  batch->started = MonotonicNow();
  batch->generation = generation_;
  if (next.sequence() != 0 && next.acknowledged() < answered_.last_error) {
    batch->Stop(Skipped(answered_.last_error));
  }
  return batch;
}

void BatchQueue::Fail(QueuedBatch& batch, v1::BatchError error) {
  handles_.RollBack({batch.serial, static_cast<int>(error.completed_ops())});
  batch.Stop(std::move(error));
  ++generation_;
  if (batch.request.sequence() != 0) {
    answered_.last_error = batch.request.sequence();
  }
  for (size_t i = 0; i < started_; ++i) {
    if (batches_[i]->serial > batch.serial) {
      batches_[i]->Stop(Skipped(answered_.last_error));
    }
  }
}

void BatchQueue::StopAll(const absl::Status& ended,
                         std::optional<v1::BatchError> error) {
  for (const std::shared_ptr<QueuedBatch>& batch : batches_) {
    if (batch->stopped) {
      batch->response.mutable_error()->set_session_alive(false);
    } else {
      batch->Stop(std::exchange(error, std::nullopt).value_or(Refusal(ended)));
    }
  }
}

void BatchQueue::AnswerFirst(Outbox& outbox) {
  const std::shared_ptr<QueuedBatch> batch = batches_.front();
  if (batch->unfinished && !batch->stopped) return WithdrawAll(outbox);
  if (batch->failure && !batch->stopped) {
    Fail(*batch, *std::move(batch->failure));
  }
  batches_.pop_front();
  if (started_ > 0) --started_;
  queued_bytes_ -= batch->bytes;
  handles_.Commit(batch->serial);
  if (batch->bulk_after > batch->bulk_before) {
    bulk_.FinishThrough(batch->bulk_after);
  }
  last_active_ = MonotonicNow();
  if (!batches_.empty()) deadline_ = last_active_ + batches_.front()->timeout;
  activity_.BatchLeft(batch->span.came, batch->started.value_or(last_active_),
                      last_active_, batch->counted);
  batch->span.answered = last_active_;
  batch->span.sequence = batch->response.sequence();
  batch->span.error = batch->response.error().reason();
  batch->span.checkpoint = batch->task != nullptr;
  if (batch->counted) history_.Add(batch->span);

  if (batch->request.sequence() != 0) AddInterruptedPart(*batch);
  if (batch->output_size > 0) AttachOutput(*batch);
  const auto reply =
      std::make_shared<const v1::SubmitResponse>(std::move(batch->response));
  if (reply->sequence() != 0) {
    answered_.answered = reply->sequence();
    answered_.last_bulk = batch->bulk_after;
    answered_.replies.Keep(reply);
  }
  for (ReplyCallback& callback : batch->callbacks) {
    outbox.Add(std::move(callback), reply);
  }
}

void BatchQueue::AddInterruptedPart(QueuedBatch& batch) {
  const auto start = std::exchange(answered_.interrupted, std::nullopt);
  if (!start) return;
  Prepend(*start, batch.response);
  batch.output.insert(0, start->reply().output());
  batch.output_size += start->reply().output().size();
}

void BatchQueue::WithdrawAll(Outbox& outbox) {
  QueuedBatch& batch = *batches_.front();
  // NOLINTBEGIN(bugprone-unchecked-optional-access): see AnswerFirst.
  const BulkCopies::Unfinished& copy = *batch.unfinished;
  const uint32_t completed = batch.failure->completed_ops();
  // NOLINTEND(bugprone-unchecked-optional-access)
  handles_.RollBack({batch.serial, static_cast<int>(completed)});
  handles_.Commit(batch.serial);

  internal::v1::InterruptedBatch start;
  start.set_completed_ops(
      completed +
      (answered_.interrupted ? answered_.interrupted->completed_ops() : 0));
  AddInterruptedPart(batch);
  if (batch.output_size > 0) AttachOutput(batch);
  *start.mutable_reply() = batch.response;
  start.set_bulk(copy.id);
  start.mutable_received()->insert(copy.received.begin(), copy.received.end());
  answered_.interrupted = std::move(start);
  last_bulk_ = answered_.last_bulk = copy.id - 1;
  next_sequence_ = answered_.answered + 1;

  const absl::Time now = MonotonicNow();
  for (const auto& queued : std::exchange(batches_, {})) {
    if (queued->task) {
      batches_.push_back(queued);
      queued->bulk_before = queued->bulk_after = last_bulk_;
      continue;
    }
    activity_.BatchLeft(queued->span.came, queued->started.value_or(now), now,
                        queued->counted);
    for (ReplyCallback& callback : queued->callbacks) {
      outbox.Add(std::move(callback), nullptr);
    }
  }
  started_ = 0;
  queued_bytes_ = 0;
  if (!batches_.empty()) deadline_ = now + batches_.front()->timeout;
}

void BatchQueue::SetSequenceState(SequenceState state) {
  answered_ = std::move(state);
  next_sequence_ = answered_.answered + 1;
  last_bulk_ = answered_.last_bulk;
  bulk_.FinishThrough(last_bulk_);
}

void BatchQueue::Shrink() {
  handles_ = {};
  answered_.replies.ShrinkTo(kMaxKeptReplyBytesOnceEnded);
}

}  // namespace farshore
