#include "scheduler/recovery/recoverable_session.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/hash/checksum.h"
#include "protocol/batch.h"
#include "protocol/errors.h"

namespace farshore {

RecoverableSession::RecoverableSession(Scheduler& scheduler,
                                       const internal::v1::SessionSpec& spec)
    : scheduler_(scheduler),
      tenant_(spec.tenant()),
      id_(spec.session_id()),
      contents_(scheduler.blobs(), tenant_),
      state_{BatchJournal(scheduler.blobs()),
             CheckpointPolicy(
                 spec.request().has_max_replay()
                     ? std::optional(FromProto(spec.request().max_replay()))
                     : std::nullopt)},
      driver_(scheduler, spec, state_) {}

absl::Status RecoverableSession::Submit(v1::SubmitRequest request,
                                        ReplyCallback done) {
  request.set_session_id(id_);
  const uint64_t bytes = request.ByteSizeLong();
  if (bytes > kMaxRelayedBatchBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a recoverable session's batch may have ", kMaxRelayedBatchBytes,
        " bytes, and this one has ", bytes));
  }
  Outbox outbox;
  const absl::MutexLock lock(state_.mu);
  active_ = true;
  if (state_.stopping) return SchedulerStopping();
  if (state_.journal.closed().ok()) ABSL_RETURN_IF_ERROR(state_.catalog_error);
  return state_.journal.Submit(std::move(request), bytes, std::move(done),
                               state_.checkpoints.error(), outbox);
}

void RecoverableSession::RenewLease() {
  const absl::MutexLock lock(state_.mu);
  active_ = true;
}

absl::Status RecoverableSession::CallBulk(
    uint64_t bulk, StopCheck stopped,
    absl::FunctionRef<absl::Status(const OwnerTerm&)> call) {
  for (;; absl::SleepFor(kStopCheckPeriod)) {
    std::shared_ptr<OwnerTerm> term;
    {
      const auto over = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
        return !state_.journal.closed().ok() ||
               state_.journal.log().IsOver(bulk);
      };
      // Wait for the copy's batch here, not on the worker, so that the call can
      // be cancelled.
      const auto decided = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
        return over() || (state_.term && state_.term->end_reason.empty() &&
                          (!state_.journal.loaded() ||
                           bulk <= std::min(state_.journal.last_bulk(),
                                            state_.term->bulks_replayed)));
      };
      const absl::MutexLock lock(state_.mu);
      ABSL_RETURN_IF_ERROR(AwaitUnlessStopped(state_.mu, decided, stopped));
      if (absl::IsUnavailable(state_.journal.closed()))
        return state_.journal.closed();
      if (over()) return BulkIsOver(bulk);
      term = state_.term;
    }
    absl::Status status = call(*term);
    if (!absl::IsUnavailable(status) || stopped()) return status;
  }
}

absl::Status RecoverableSession::Upload(uint64_t bulk, uint64_t offset,
                                        const absl::Cord& data,
                                        StopCheck stopped) {
  ABSL_RETURN_IF_ERROR(CheckBulkId(bulk));
  RenewLease();
  if (data.empty()) {
    return OkIfBulkIsOver(CallBulk(bulk, stopped, [&](const OwnerTerm& term) {
      return term.link->Upload(bulk, offset, data);
    }));
  }
  // Log the range first, so that later replicas get it even if this call fails.
  ABSL_ASSIGN_OR_RETURN(const Digest digest,
                        scheduler_.blobs().Put(tenant_, data));
  auto pins = std::make_shared<Contents::Pins>();
  if (!contents_.PinChunks({{{digest}}}, *pins).ok()) {
    return absl::ResourceExhaustedError(
        "the blob store has no room for the session's log; raise its cap");
  }
  {
    const absl::MutexLock lock(state_.mu);
    if (state_.journal.closed().ok()) {
      ABSL_RETURN_IF_ERROR(state_.journal.log().AddUpload(
          bulk, {offset, data.size()}, {digest, std::move(pins)}));
    }
  }
  return OkIfBulkIsOver(CallBulk(bulk, stopped, [&](const OwnerTerm& term) {
    return term.link->Upload(bulk, offset, data);
  }));
}

absl::Status RecoverableSession::Download(uint64_t bulk, uint64_t offset,
                                          std::optional<uint64_t> size,
                                          RangeSink sink, StopCheck stopped) {
  ABSL_RETURN_IF_ERROR(CheckBulkId(bulk));
  return CallBulk(bulk, stopped, [&](const OwnerTerm& term) {
    return term.link->Download(
        bulk, offset, size,
        [&](uint64_t at, const absl::Cord& piece) -> absl::Status {
          const uint64_t checksum = Checksum::Of(piece);
          {
            // A replay is checked against every byte that the client has seen.
            const absl::MutexLock lock(state_.mu);
            if (!term.end_reason.empty()) return Moved();
            active_ = true;
            ABSL_RETURN_IF_ERROR(state_.journal.log().AddDownload(
                bulk, {at, piece.size()}, checksum));
          }
          offset += piece.size();
          if (size) *size -= piece.size();
          return sink(at, piece);
        });
  });
}

absl::Status RecoverableSession::FinishDownload(uint64_t bulk,
                                                StopCheck stopped) {
  ABSL_RETURN_IF_ERROR(CheckBulkId(bulk));
  {
    const absl::MutexLock lock(state_.mu);
    if (state_.journal.closed().ok())
      ABSL_RETURN_IF_ERROR(state_.journal.log().FinishDownload(bulk));
  }
  return OkIfBulkIsOver(CallBulk(bulk, stopped, [&](const OwnerTerm& term) {
    return term.link->FinishDownload(bulk);
  }));
}

absl::StatusOr<KeptCheckpoint> RecoverableSession::Save(StopCheck stopped) {
  {
    const absl::MutexLock lock(state_.mu);
    const BatchJournal& journal = state_.journal;
    CheckpointPolicy& checkpoints = state_.checkpoints;
    const auto load_tried = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
      return journal.loaded() || !journal.closed().ok() ||
             !checkpoints.error().ok();
    };
    ABSL_RETURN_IF_ERROR(AwaitUnlessStopped(state_.mu, load_tried, stopped));
    ABSL_RETURN_IF_ERROR(journal.closed());
    if (!journal.loaded()) return checkpoints.error();

    const uint64_t batches = journal.answered() + journal.unanswered().size();
    if (!checkpoints.Covers(batches)) checkpoints.Want(batches);
    const auto save_tried = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
      return checkpoints.Covers(batches) || !checkpoints.wanted() ||
             !journal.closed().ok() || !state_.catalog_error.ok();
    };
    ++savers_;
    const absl::Status waited =
        AwaitUnlessStopped(state_.mu, save_tried, stopped);
    --savers_;
    ABSL_RETURN_IF_ERROR(waited);
    ABSL_RETURN_IF_ERROR(journal.closed());
    if (!checkpoints.Covers(batches)) {
      ABSL_RETURN_IF_ERROR(state_.catalog_error);
      ABSL_RETURN_IF_ERROR(checkpoints.error());
      return absl::UnavailableError("the checkpoint failed");
    }
  }
  ABSL_ASSIGN_OR_RETURN(const SessionOwnership::Snapshot snapshot,
                        scheduler_.ownership().Get(id_));
  return KeptCheckpoint::ObjectsOf(scheduler_.blobs(), tenant_,
                                   snapshot.stored.checkpoint());
}

std::optional<uint64_t> RecoverableSession::next_sequence() {
  const absl::MutexLock lock(state_.mu);
  return state_.journal.loaded() ? std::optional(state_.journal.next_sequence())
                                 : std::nullopt;
}

bool RecoverableSession::Tick() {
  const absl::StatusOr<SessionOwnership::Snapshot> snapshot =
      scheduler_.ownership().Get(id_);
  if (!snapshot.ok()) {
    state_.Close(snapshot.status());
    return scheduler_.sessions().Describe(tenant_, id_).ok();
  }
  bool busy = false;
  {
    Outbox outbox;
    const absl::MutexLock lock(state_.mu);
    // A batch that waits for a device renews the lease while its client is
    // connected. One that waits for a bulk copy does not.
    const bool waiting =
        state_.journal.HasCallers() && (!state_.term || state_.term->sent == 0);
    const bool running = !state_.journal.unanswered().empty() && state_.term &&
                         state_.term->sent > 0 &&
                         state_.journal.log().IsOver(
                             state_.journal.unanswered().front()->last_bulk);
    busy = std::exchange(active_, false) || running ||
           (waiting && calls().any()) || savers_ > 0;
    state_.checkpoints.Tick(scheduler_.now());
    if (state_.term &&
        state_.term->replica.spec.epoch() == snapshot->stored.spec().epoch()) {
      const bool silent = snapshot->silent && !busy;
      state_.term->draining = snapshot->draining || silent;
      // Without a checkpoint, it is parked as its stored log.
      if (silent &&
          (state_.term->sent > 0 || !state_.checkpoints.error().ok())) {
        state_.term->parking = true;
        state_.term->End("its client is silent");
        state_.journal.ReleaseCallers(outbox);
      }
      // With a batch in flight, its reply or a broken stream ends the term.
      if (!snapshot->owner && state_.term->sent == 0) {
        state_.term->End("its replica has ended");
      }
    }
  }
  // Renews the lease.
  return !busy || scheduler_.sessions().Describe(tenant_, id_).ok();
}

void RecoverableSession::BeginStop() {
  const absl::MutexLock lock(state_.mu);
  state_.stopping = true;
  state_.checkpoints.Tick(absl::InfiniteFuture());
}

void RecoverableSession::AwaitStopped(absl::Time deadline) {
  const auto finished = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
    return !state_.journal.closed().ok();
  };
  const absl::MutexLock lock(state_.mu);
  state_.mu.AwaitWithDeadline(absl::Condition(&finished), deadline);
}

void RecoverableSession::Abort() {
  state_.Close(SchedulerStopping());
  absl::call_once(joined_, [this] { thread_.join(); });
}

}  // namespace farshore
