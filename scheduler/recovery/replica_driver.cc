#include "scheduler/recovery/replica_driver.h"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "scheduler/placement/numerics.h"
#include "scheduler/recovery/log_migration.h"
#include "scheduler/recovery/replay.h"

namespace farshore {

namespace {

constexpr absl::Duration kPollPeriod = absl::Milliseconds(50);

// The reply to a batch that is rolled back.
v1::SubmitResponse RolledBack(v1::ErrorReason reason, std::string_view why) {
  v1::SubmitResponse reply;
  *reply.mutable_error() = Refusal(Failure(
      reason, why, "\nThe session is back at the end of the batch before."));
  reply.mutable_error()->set_session_alive(true);
  return reply;
}

}  // namespace

absl::Duration RetryPause(int failures) {
  return failures < 2 ? absl::ZeroDuration()
                      : kPollPeriod * (1 << std::min(failures - 2, 7));
}

void ReplicaDriver::Run() {
  const absl::Status why = Drive();
  if (absl::IsDataLoss(why)) {
    ABSL_LOG(WARNING) << "session " << id_ << " is lost: " << why.message();
    state_.Close(Failure(v1::ERROR_REASON_DATA_LOSS,
                         "the session has ended: ", why.message()));
    scheduler_.sessions().End(id_, std::string(why.message()), /*lost=*/true);
    return;
  }
  state_.Close(why);
  if (!absl::IsUnavailable(why)) stored_log_pins_.clear();
  state_.mu.lock();
  const bool needed = ahead_ && absl::IsUnavailable(state_.journal.closed());
  state_.mu.unlock();
  const absl::Status left = needed ? StoreLog() : absl::OkStatus();
  ABSL_LOG_IF(WARNING, !left.ok())
      << "session " << id_ << " now depends on its worker: " << left.message();
}

absl::Status ReplicaDriver::Drive() {
  ABSL_RETURN_IF_ERROR(TakeOver());
  ABSL_RETURN_IF_ERROR(LoadJournal());
  for (int idle_terms = 0;; ++idle_terms) {
    ABSL_RETURN_IF_ERROR(Pause(RetryPause(idle_terms)));
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<OwnerTerm> term,
                          FindOrRecoverOwner());
    // Store the new owner first, or a restarted scheduler could take over the
    // previous replica.
    ABSL_RETURN_IF_ERROR(AwaitCatalog());
    ABSL_RETURN_IF_ERROR(Serve(term));
    if (term->answered_any || term->handed_over) idle_terms = 0;
  }
}

absl::Status ReplicaDriver::TakeOver() {
  for (int failures = 0;;) {
    ABSL_ASSIGN_OR_RETURN(const SessionOwnership::Snapshot snapshot,
                          ownership_.Get(id_));
    if (!snapshot.stored.ahead()) return absl::OkStatus();
    if (snapshot.stored.worker().empty()) {
      return absl::DataLossError(
          "the replica on its worker and the scheduler's log of its batches "
          "since "
          "its last checkpoint were both lost");
    }
    if (snapshot.owner) {
      // Set a term, so that running bulk copies can finish. The move freezes
      // the replica, since the old scheduler's batches may still be in flight.
      const Replica& owner = *snapshot.owner;
      SetTerm(std::make_shared<OwnerTerm>(owner));
      const absl::Status status = [&]() -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const uint64_t move, ownership_.BeginMove(id_));
        ABSL_ASSIGN_OR_RETURN(
            KeptCheckpoint kept,
            KeptCheckpoint::Take(scheduler_.blobs(), owner, move));
        return ownership_.KeepCheckpoint(id_, std::move(kept), /*stay=*/false);
      }();
      SetTerm(nullptr);
      if (status.ok()) return status;
      ownership_.CancelMove(id_,
                            InContext("it could not be taken over", status));
      if (absl::IsResourceExhausted(status)) {
        // Until a takeover succeeds, batches fail with this error, and don't
        // wait.
        Outbox outbox;
        const absl::MutexLock lock(state_.mu);
        state_.checkpoints.Failed(
            InContext(
                "the restarted scheduler needs a checkpoint of the session",
                status),
            scheduler_.now());
        state_.journal.ReleaseCallers(outbox);
      }
      ++failures;
    }
    ABSL_RETURN_IF_ERROR(Pause(kPollPeriod + RetryPause(failures)));
  }
}

absl::Status ReplicaDriver::LoadJournal() {
  ABSL_ASSIGN_OR_RETURN(const SessionOwnership::Snapshot snapshot,
                        ownership_.Get(id_));
  const auto damaged = [](const absl::Status& status) {
    return absl::DataLossError(absl::StrCat(
        "its checkpoint or its log is damaged: ", status.message()));
  };
  internal::v1::Progress saved;
  internal::v1::StoredLog logged;
  absl::Status status = contents_.Pin(snapshot.stored.log(), stored_log_pins_);
  status.Update(
      contents_.Parse(snapshot.stored.checkpoint().progress(), saved));
  status.Update(contents_.Parse(snapshot.stored.log(), logged));
  if (snapshot.stored.has_log()) {
    status.Update(MigrateLog(snapshot.stored, contents_, logged));
  }
  if (!status.ok()) return damaged(status);
  Outbox outbox;
  const absl::MutexLock lock(state_.mu);
  const bool has_log = snapshot.stored.has_log();
  status = state_.journal.Load(saved, has_log ? &logged : nullptr, contents_,
                               outbox);
  if (!status.ok()) return damaged(status);
  state_.checkpoints.Saved(snapshot.stored.has_checkpoint() && !has_log
                               ? std::optional<uint64_t>(0)
                               : std::nullopt,
                           absl::ZeroDuration());
  return absl::OkStatus();
}

bool ReplicaDriver::ReplayMayUseLibraries() {
  const auto uses_libraries = [](const auto& batch) {
    return MayUseLibraries(batch->request);
  };
  const absl::MutexLock lock(state_.mu);
  // The client may have downloaded a part of an unanswered batch's results.
  return std::ranges::any_of(state_.journal.log().batches(), uses_libraries) ||
         (!state_.journal.log().unanswered_bulks().empty() &&
          std::ranges::any_of(state_.journal.unanswered(), uses_libraries));
}

absl::StatusOr<std::shared_ptr<OwnerTerm>> ReplicaDriver::FindOrRecoverOwner() {
  const bool same_numerics = ReplayMayUseLibraries();
  std::string failed_on;
  for (int failures = 0, broken_replays = 0;;) {
    ABSL_ASSIGN_OR_RETURN(const SessionOwnership::Snapshot snapshot,
                          ownership_.Get(id_));
    if (snapshot.owner) {
      return std::make_shared<OwnerTerm>(*snapshot.owner);
    }
    // After a restart, the owner's worker may still register again.
    const absl::StatusOr<Replica> next =
        snapshot.stored.worker().empty()
            ? ownership_.Reserve(id_, failed_on, same_numerics)
            : NotSettled();
    if (!next.ok()) {
      ABSL_RETURN_IF_ERROR(
          Pause(snapshot.stored.parked() ? 10 * kPollPeriod : kPollPeriod));
      continue;
    }

    absl::Status status = next->Start(snapshot.stored.checkpoint());
    if (status.ok()) {
      auto term = std::make_shared<OwnerTerm>(*next);
      status = CatchUp(*term);
      if (status.ok()) return term;
      if (absl::IsUnavailable(status) && ++broken_replays == 2 * kMaxAttempts) {
        return absl::DataLossError(absl::StrCat("its replay failed ",
                                                broken_replays,
                                                " times: ", status.message()));
      }
    }
    if (absl::IsDataLoss(status)) return status;
    ownership_.CancelMove(
        id_, InContext(absl::StrCat("it could not be recovered on ",
                                    next->spec.device()),
                       status));
    failed_on = next->worker;
    ABSL_RETURN_IF_ERROR(Pause(RetryPause(++failures)));
  }
}

absl::Status ReplicaDriver::CatchUp(const OwnerTerm& term) {
  state_.mu.lock();
  const LoggedBatches batches = state_.journal.log().batches();
  const LoggedBulks bulks = state_.journal.log().answered_bulks();
  state_.mu.unlock();
  ABSL_RETURN_IF_ERROR(Replay(*term.link, contents_, batches, bulks));
  return Promote(term.replica);
}

absl::Status ReplicaDriver::Promote(const Replica& next) {
  // The log omits failed operations, so the replica's replies may differ from
  // those that the client got. Install the client's, for answering resends.
  internal::v1::SetSequenceStateRequest request;
  *request.mutable_replica() = next.replica();
  state_.mu.lock();
  const SequenceState sequence = state_.journal.sequence_state();
  state_.mu.unlock();
  *request.mutable_state() = sequence.ToProto();
  ABSL_RETURN_IF_ERROR(next.link->SetSequenceState(request));
  return ownership_.CommitMove(id_);
}

bool ReplicaDriver::HandOver(const Replica& owner) {
  // A silent session leaves to be parked, which takes a checkpoint.
  if (const auto now = ownership_.Get(id_); !now.ok() || now->silent) {
    return false;
  }
  // The log may yet be replayed on a device like the new owner's.
  const absl::StatusOr<Replica> next =
      ownership_.Reserve(id_, /*avoid=*/"", ReplayMayUseLibraries());
  if (!next.ok()) return false;
  const absl::Status status = [&]() -> absl::Status {
    // Only this thread sends the owner batches, so it need not freeze.
    ABSL_ASSIGN_OR_RETURN(
        const KeptCheckpoint kept,
        KeptCheckpoint::Take(scheduler_.blobs(), owner, /*move=*/0,
                             KeptCheckpoint::Kind::kHandOver));
    ABSL_RETURN_IF_ERROR(next->Start(kept.checkpoint));
    return Promote(*next);
  }();
  if (!status.ok()) {
    ownership_.CancelMove(id_, InContext("it could not be moved", status));
  }
  return status.ok();
}

void ReplicaDriver::SetTerm(std::shared_ptr<OwnerTerm> term) {
  const absl::MutexLock lock(state_.mu);
  if (state_.term) state_.term->End("it was given up");
  state_.term = std::move(term);
  if (state_.term && !state_.journal.closed().ok())
    state_.term->End("the session has ended");
}

absl::Status ReplicaDriver::Serve(const std::shared_ptr<OwnerTerm>& term) {
  SetTerm(term);
  state_.mu.lock();
  const LoggedBulks bulks = state_.journal.log().unanswered_bulks();
  state_.mu.unlock();
  auto bulks_replayed = std::async(std::launch::async, [&] {
    return ReplayBulks(*term->link, contents_, bulks, [&](uint64_t reached) {
      const absl::MutexLock lock(state_.mu);
      term->bulks_replayed = reached;
    });
  });
  {
    const std::jthread reader([&] { TakeReplies(*term); });
    SendBatches(*term);
    const absl::MutexLock lock(state_.mu);
    term->End("it was given up");
  }
  if (absl::Status status = bulks_replayed.get(); absl::IsDataLoss(status)) {
    return status;
  }

  state_.mu.lock();
  const bool leaving = state_.stopping || !state_.journal.closed().ok();
  const bool exhausted =
      term->sent > 0 && !term->fault && !leaving && !term->parking &&
      ++state_.journal.unanswered().front()->attempts >= kMaxAttempts;
  const bool parking = term->parking;
  state_.term = nullptr;
  state_.mu.unlock();
  if (leaving) return Pause(absl::ZeroDuration());
  if (term->handed_over) return absl::OkStatus();
  if (parking && ahead_) {
    const absl::Status stored = StoreLog();
    ahead_ = !stored.ok();
    if (!stored.ok()) scheduler_.sessions().EndUnparked(id_, stored);
  }
  if (exhausted) {
    term->fault = RolledBack(
        v1::ERROR_REASON_DEVICE_FAULT,
        absl::StrCat("the batch was tried ", kMaxAttempts,
                     " times, and the last time, ", term->end_reason));
  }
  ownership_.Vacate(id_, term->end_reason, /*for_good=*/exhausted);
  // Store the loss first, or a restarted scheduler could take over a replica
  // that ran the rolled-back batch.
  if (exhausted) ABSL_RETURN_IF_ERROR(AwaitCatalog());
  if (term->fault) {
    term->answered_any = true;
    Answer(*std::move(term->fault));
  }
  return absl::OkStatus();
}

void ReplicaDriver::SendBatches(OwnerTerm& term) {
  const auto checkpoint_due = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
    return state_.checkpoints.IsDue(state_.journal.answered(),
                                    state_.journal.log(), term.draining);
  };
  const auto can_send = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
    return term.sent < std::min(state_.journal.unanswered().size(),
                                kStreamWindowBatches) &&
           !state_.stopping && !checkpoint_due();
  };
  const auto can_act = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
    return !term.end_reason.empty() || can_send() ||
           (term.sent == 0 && (state_.stopping || checkpoint_due()));
  };
  for (;;) {
    state_.mu.LockWhen(absl::Condition(&can_act));
    const bool over = !term.end_reason.empty();
    const bool stopping = state_.stopping;
    const bool leave = term.draining && !stopping;
    std::shared_ptr<BatchJournal::Batch> batch;
    if (!over && can_send()) {
      if (term.sent == 0) term.running_since = scheduler_.now();
      batch = state_.journal.unanswered()[term.sent++];
    }
    state_.mu.unlock();
    if (over) return;

    if (batch) {
      if (!MarkAhead().ok() || !term.link->Write(batch->request)) return;
      continue;
    }
    if (stopping) {
      if (ahead_) Checkpoint(term.replica, /*stay=*/true).IgnoreError();
      return;
    }
    term.handed_over = leave && HandOver(term.replica);
    if (term.handed_over) return;
    const absl::Status saved = Checkpoint(term.replica, !leave);
    if (saved.ok() ? leave : absl::IsUnavailable(saved)) return;
  }
}

absl::Status ReplicaDriver::MarkAhead() {
  if (ahead_) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(ownership_.SetAhead(id_, ahead_ = true));
  return AwaitCatalog();
}

absl::Status ReplicaDriver::AwaitCatalog() {
  for (;;) {
    absl::Status stored = scheduler_.sessions().Flush(id_);
    {
      Outbox outbox;
      const absl::MutexLock lock(state_.mu);
      state_.catalog_error = stored;
      if (stored.ok()) return stored;
      state_.journal.ReleaseCallers(outbox);
    }
    ABSL_RETURN_IF_ERROR(Pause(kPollPeriod));
  }
}

void ReplicaDriver::TakeReplies(OwnerTerm& term) {
  std::string why = "its worker's connection broke";
  for (v1::SubmitResponse reply; term.link->Read(reply); reply = {}) {
    const v1::BatchError& error = reply.error();
    if (!reply.has_error() || error.session_alive()) {
      term.answered_any = true;
      Answer(std::move(reply));
      continue;
    }
    why = error.message();
    if (error.reason() == v1::ERROR_REASON_DEVICE_FAULT ||
        error.reason() == v1::ERROR_REASON_TIMEOUT) {
      term.fault = RolledBack(error.reason(), why);
      term.fault->set_output(reply.output());
    }
    break;
  }
  const absl::MutexLock lock(state_.mu);
  term.End(why);
}

void ReplicaDriver::Answer(v1::SubmitResponse reply) {
  state_.mu.lock();
  const auto& unanswered = state_.journal.unanswered();
  const auto batch = unanswered.empty() ? nullptr : unanswered.front();
  state_.mu.unlock();
  if (!batch) return;
  reply.set_sequence(batch->sequence);
  // LoggedBatch::Of may read manifests, so it runs without the lock.
  LoggedBatch logged =
      LoggedBatch::Of(std::move(batch->request), reply, contents_);

  Outbox outbox;
  const absl::MutexLock lock(state_.mu);
  if (!state_.journal.closed().ok()) return;
  if (OwnerTerm* term = state_.term.get(); term && term->sent > 0) {
    --term->sent;
    const absl::Time now = scheduler_.now();
    state_.checkpoints.AddRunTime(now -
                                  std::exchange(term->running_since, now));
  }
  state_.journal.Answer(std::move(logged), std::move(reply), outbox);
}

absl::Status ReplicaDriver::Checkpoint(const Replica& owner, bool stay) {
  const absl::Time start = scheduler_.now();
  absl::StatusOr<KeptCheckpoint> kept =
      KeptCheckpoint::Take(scheduler_.blobs(), owner, /*move=*/0);
  absl::Status status =
      kept.ok() ? ownership_.KeepCheckpoint(id_, *std::move(kept), stay)
                : kept.status();
  // The replica has ended. Unavailable makes the caller try the next one.
  if (absl::IsFailedPrecondition(status) || absl::IsAborted(status) ||
      absl::IsNotFound(status)) {
    status = absl::UnavailableError(status.message());
  }
  if (absl::IsUnavailable(status)) return status;
  if (!status.ok()) {
    ownership_.CancelMove(id_, InContext("its checkpoint failed", status));
    const absl::MutexLock lock(state_.mu);
    state_.checkpoints.Failed(status, scheduler_.now());
    return status;
  }

  state_.mu.lock();
  const bool idle = state_.stopping || state_.journal.unanswered().empty();
  state_.mu.unlock();
  // Clearing `ahead` makes the next batch wait for a catalog write. So keep it
  // set while the session is busy or the catalog is unreachable.
  if (!stay) {
    ahead_ = false;
  } else if (idle && scheduler_.sessions().Flush(id_).ok()) {
    stored_log_pins_.clear();
    if (std::exchange(ahead_, false))
      ownership_.SetAhead(id_, false).IgnoreError();
  }
  const absl::MutexLock lock(state_.mu);
  state_.checkpoints.Saved(state_.journal.answered(), scheduler_.now() - start);
  state_.journal.log().Clear(state_.journal.sequence_state());
  return status;
}

absl::Status ReplicaDriver::StoreLog() {
  state_.mu.lock();
  const bool replayable = state_.journal.log().replayable();
  internal::v1::StoredLog stored = state_.journal.log().ToProto();
  *stored.mutable_progress() = state_.journal.sequence_state().ToProto();
  state_.mu.unlock();
  if (!replayable) return absl::NotFoundError("its log lacks a blob");
  ABSL_ASSIGN_OR_RETURN(const v1::Content log,
                        contents_.Put(stored.SerializeAsCord()));
  ABSL_RETURN_IF_ERROR(contents_.Pin(log, stored_log_pins_));
  return ownership_.KeepLog(id_, log);
}

absl::Status ReplicaDriver::Pause(absl::Duration time) {
  const auto interrupted = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
    return state_.stopping || !state_.journal.closed().ok();
  };
  const absl::MutexLock lock(state_.mu);
  if (!state_.mu.AwaitWithTimeout(absl::Condition(&interrupted), time)) {
    return absl::OkStatus();
  }
  return state_.journal.closed().ok() ? SchedulerStopping()
                                      : state_.journal.closed();
}

}  // namespace farshore
