#include "worker/session/session.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/hash/random.h"
#include "protocol/end_reasons.h"
#include "protocol/errors.h"
#include "protocol/requests.h"
#include "protocol/session_spec.h"

namespace farshore {
namespace {

// A move interrupts a bulk copy that has made no progress for this long. If its
// client is still there, the copy goes on at the next replica.
constexpr absl::Duration kStalledCopy = absl::Seconds(3);

}  // namespace

absl::Status WorkerSession::Submit(v1::SubmitRequest request,
                                   ReplyCallback done) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  if (frozen_for_ == 0 && !retired_) {
    memory_ticket_.clear();
    return runner_.Submit(std::move(request), std::move(done), outbox);
  }
  renewed_ = MonotonicNow();
  return Moved();
}

absl::StatusOr<internal::v1::Checkpoint> WorkerSession::Save(
    const internal::v1::SaveSessionRequest& request) {
  {
    const absl::MutexLock lock(mu_);
    // Move numbers rise, and the call of an abandoned move may arrive late.
    if (retired_ || request.move() < frozen_for_) return Moved();
    if (request.move() != 0 && runner_.RedirectNewBulkCopies()) {
      frozen_for_ = request.move();
    }
  }
  ABSL_ASSIGN_OR_RETURN(internal::v1::Checkpoint checkpoint,
                        runner_.Save(request));
  const absl::MutexLock lock(mu_);
  if (request.hand_over() && frozen_for_ == request.move()) {
    memory_ticket_ = checkpoint.memory_ticket();
  }
  return checkpoint;
}

absl::Status WorkerSession::SendMemory(const std::string& ticket,
                                       uint64_t offset, uint64_t size,
                                       ByteSink sink) {
  if (!IsHandingOver(ticket)) {
    return absl::NotFoundError("the session is not being handed over");
  }
  ABSL_ASSIGN_OR_RETURN(const Ticket parsed, Ticket::Parse(ticket));
  if (offset > parsed.size || size > parsed.size - offset) {
    return absl::OutOfRangeError("the range is outside the session's memory");
  }
  // Each piece is a task of its own, so a stalled reader holds up nothing.
  for (uint64_t sent = 0; sent < size; sent += kPieceBytes) {
    ABSL_ASSIGN_OR_RETURN(
        const absl::Cord piece,
        runner_.ReadSavedMemory(offset + sent, size - sent,
                                [&] { return IsHandingOver(ticket); }));
    ABSL_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

bool WorkerSession::IsHandingOver(const std::string& ticket) {
  const absl::MutexLock lock(mu_);
  return !memory_ticket_.empty() && SecretsEqual(ticket, memory_ticket_);
}

void WorkerSession::Thaw(uint64_t move) {
  const absl::MutexLock lock(mu_);
  if (frozen_for_ != move || retired_) return;
  frozen_for_ = 0;
  memory_ticket_.clear();
  renewed_ = MonotonicNow();
  bulk().RedirectAfter(UINT64_MAX);
}

void WorkerSession::Retire() {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  retired_ = true;
  bulk().RedirectAfter(0);
  runner_.Close("it moved to another worker", outbox);
}

uint64_t WorkerSession::frozen_for() {
  const absl::MutexLock lock(mu_);
  return frozen_for_;
}

bool WorkerSession::away() {
  const absl::MutexLock lock(mu_);
  return frozen_for_ != 0 || retired_;
}

bool WorkerSession::silent() {
  const absl::MutexLock lock(mu_);
  return silent_;
}

void WorkerSession::RenewLease() {
  const absl::MutexLock lock(mu_);
  silent_ = false;
  renewed_ = MonotonicNow();
}

void WorkerSession::NoteSchedulerAnswer() {
  const absl::MutexLock lock(mu_);
  scheduler_answered_ = MonotonicNow();
}

void WorkerSession::Close(std::string_view why) {
  Outbox outbox;
  runner_.Close(why, outbox);
}

v1::Session WorkerSession::Describe(bool only_if_released) {
  const BatchRunner::State state = runner_.state();
  v1::Session session = DescribeSpec(spec());
  session.set_device(options_.device.id());
  session.set_worker(options_.device.worker());
  if (!state.released_at) {
    session.set_memory_reserved(ReservedOn(options_.device, spec()));
  }
  session.set_pinned(spec().request().pinned() || !state.pinned_reason.empty());
  session.set_pinned_reason(state.pinned_reason);
  if (state.holding_device) {
    *session.mutable_holding_device() = ToProto(*state.holding_device);
  }
  session.set_next_sequence(state.next_sequence);
  session.set_replayed_launches(state.replayed_launches);
  session.set_memory_used(state.released_at ? 0 : state.memory_used);
  if (state.released_at || !only_if_released)
    session.set_end_reason(state.end_reason);
  return session;
}

void WorkerSession::Supervise(absl::Time now, bool polling) {
  const absl::Duration lease = FromProto(spec().lease());
  const BatchRunner::State state = runner_.state();
  const BulkCopies::State copy = bulk().state();
  bool expired = false;
  bool fell_silent = false;
  absl::Duration silence;
  {
    const absl::MutexLock lock(mu_);
    // A checkpoint's own work says nothing of the client.
    if (!silent_ || frozen_for_ == 0) {
      renewed_ = std::max({renewed_, state.last_active, copy.last_progress});
      if (state.has_batches && !copy.running) renewed_ = now;
    }
    silence = now - renewed_;
    const bool recoverable = spec().request().recoverable();
    const bool parks = MayPark(spec().request()) && state.pinned_reason.empty();
    const bool was_silent = std::exchange(
        silent_, silence > lease && parks && !recoverable && !retired_);
    fell_silent = silent_ && !was_silent;
    // The checkpoint of a move waits for the batches before it.
    const bool stalled =
        now - std::max(state.last_active, copy.last_progress) > kStalledCopy;
    if ((stalled || silence > lease) && frozen_for_ != 0 && !recoverable) {
      bulk().Interrupt();
    }
    // The scheduler decides for these, so allow for its outage.
    const bool schedulers = recoverable || frozen_for_ != 0 || parks;
    expired = schedulers ? now - std::max(renewed_, scheduler_answered_) >
                               lease + kServerPatience
                         : silence > lease;
  }
  if (fell_silent) options_.on_change();
  if (expired) Close(SilentFor(lease));
  runner_.Supervise(now, polling, /*client_there=*/silence < lease / 2);
}

}  // namespace farshore
