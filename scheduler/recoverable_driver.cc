// The thread of a recoverable session: it gives the session one owner after
// another, and each its batches.

#include <algorithm>
#include <future>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/limits.h"
#include "scheduler/log_migration.h"
#include "scheduler/numerics.h"
#include "scheduler/recoverable_session.h"
#include "scheduler/replay.h"

namespace farshore {

namespace {

constexpr absl::Duration kPollPeriod = absl::Milliseconds(50);

// The reply to a batch that is taken back.
v1::SubmitResponse RolledBack(v1::ErrorReason reason, std::string_view why) {
  v1::SubmitResponse reply;
  *reply.mutable_error() = Refusal(Failure(
      reason, why, "; the session is back at the end of the batch before"));
  reply.mutable_error()->set_session_alive(true);
  return reply;
}

}  // namespace

absl::Duration RetryPause(int failures) {
  return failures < 2 ? absl::ZeroDuration()
                      : kPollPeriod * (1 << std::min(failures - 2, 7));
}

absl::Status RecoverableSession::Drive() {
  ABSL_RETURN_IF_ERROR(TakeOver());
  ABSL_RETURN_IF_ERROR(LoadProgress());
  for (int barren = 0;; ++barren) {
    ABSL_RETURN_IF_ERROR(Pause(RetryPause(barren)));
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Tenure> tenure,
                          FindOrRecoverOwner());
    ABSL_RETURN_IF_ERROR(Serve(tenure));
    if (tenure->fruitful) barren = 0;
  }
}

absl::Status RecoverableSession::TakeOver() {
  for (int failures = 0;;) {
    ABSL_ASSIGN_OR_RETURN(const Scheduler::Standing standing,
                          scheduler_.StandingOf(id_));
    if (!standing.stored.ahead()) return absl::OkStatus();
    if (standing.stored.worker().empty()) {
      return absl::DataLossError(
          "the copy on its worker and the scheduler's log of its batches since "
          "its last checkpoint were both lost");
    }
    if (standing.owner) {
      // Bulk copies that are under way have to finish first. The copy is
      // frozen, since batches of the old scheduler may still be on their way to
      // it.
      const Route& owner = *standing.owner;
      SetTenure(
          std::make_shared<Tenure>(owner, owner.link->Attach(owner.spec)));
      const absl::Status status = [&]() -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const uint64_t move, scheduler_.BeginMove(id_));
        ABSL_ASSIGN_OR_RETURN(
            KeptCheckpoint kept,
            KeptCheckpoint::Take(scheduler_.blobs(), owner, move));
        return scheduler_.KeepCheckpoint(id_, std::move(kept), /*stay=*/false);
      }();
      SetTenure(nullptr);
      if (status.ok()) return status;
      scheduler_.CancelMove(id_,
                            InContext("it could not be taken over", status));
      if (absl::IsResourceExhausted(status)) {
        RefuseEarlyBatches(InContext(
            "the restarted scheduler needs a checkpoint of the session",
            status));
      }
      ++failures;
    }
    ABSL_RETURN_IF_ERROR(Pause(kPollPeriod + RetryPause(failures)));
  }
}

void RecoverableSession::RefuseEarlyBatches(const absl::Status& why) {
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  save_error_ = why;
  queued_bytes_ = 0;
  for (auto& [request, done] : std::exchange(early_, {})) {
    outbox.Add(std::move(done), nullptr);
  }
}

absl::Status RecoverableSession::LeaveLog() {
  mu_.lock();
  const bool needed = ahead_ && absl::IsUnavailable(finished_);
  const bool replayable = log_.replayable();
  internal::v1::StoredLog stored;
  if (needed) {
    stored = log_.ToProto();
    *stored.mutable_progress() = progress_.ToProto();
  }
  mu_.unlock();
  if (!needed) return absl::OkStatus();
  if (!replayable) return absl::NotFoundError("its log lacks a blob");
  ABSL_ASSIGN_OR_RETURN(const v1::Content log,
                        contents_.Put(stored.SerializeAsCord()));
  ABSL_RETURN_IF_ERROR(contents_.Pin(log, stored_log_pins_));
  return scheduler_.KeepLog(id_, log);
}

absl::Status RecoverableSession::LoadProgress() {
  ABSL_ASSIGN_OR_RETURN(const Scheduler::Standing standing,
                        scheduler_.StandingOf(id_));
  const auto damaged = [](const absl::Status& status) {
    return absl::DataLossError(absl::StrCat(
        "its checkpoint or its log is damaged: ", status.message()));
  };
  internal::v1::Progress saved;
  internal::v1::StoredLog logged;
  absl::Status status = contents_.Pin(standing.stored.log(), stored_log_pins_);
  status.Update(
      contents_.Parse(standing.stored.checkpoint().progress(), saved));
  status.Update(contents_.Parse(standing.stored.log(), logged));
  if (standing.stored.has_log()) {
    status.Update(MigrateLog(standing.stored, contents_, logged));
  }
  if (!status.ok()) return damaged(status);
  Outbox outbox;
  const absl::MutexLock lock(mu_);
  progress_ = Progress::From(saved);
  log_.Clear(progress_);
  if (standing.stored.has_log()) {
    status = log_.Load(logged, contents_);
    if (!status.ok()) return damaged(status);
    progress_ = Progress::From(logged.progress());
  } else if (standing.stored.has_checkpoint()) {
    saved_ = 0;
  }
  next_sequence_ = progress_.answered + 1;
  last_bulk_ = progress_.last_bulk;
  save_error_ = absl::OkStatus();
  loaded_ = true;
  queued_bytes_ = 0;
  for (auto& [request, done] : std::exchange(early_, {})) {
    if (!Take(request, request.ByteSizeLong(), done, outbox).ok()) {
      outbox.Add(std::move(done), nullptr);
    }
  }
  return absl::OkStatus();
}

bool RecoverableSession::ReplayMayUseLibraries() {
  const auto uses_libraries = [](const auto& batch) {
    return MayUseLibraries(batch->request);
  };
  const absl::MutexLock lock(mu_);
  // The client may have downloaded a part of an unanswered batch's results.
  return std::ranges::any_of(log_.batches(), uses_libraries) ||
         (!log_.unanswered_bulks().empty() &&
          std::ranges::any_of(unanswered_, uses_libraries));
}

absl::StatusOr<std::shared_ptr<RecoverableSession::Tenure>>
RecoverableSession::FindOrRecoverOwner() {
  const bool same_numerics = ReplayMayUseLibraries();
  std::string failed_on;
  for (int failures = 0, broken_replays = 0;;) {
    ABSL_ASSIGN_OR_RETURN(const Scheduler::Standing standing,
                          scheduler_.StandingOf(id_));
    if (standing.owner) {
      return std::make_shared<Tenure>(
          *standing.owner, standing.owner->link->Attach(standing.owner->spec));
    }
    // After a restart, the owner may yet come back.
    const absl::StatusOr<Route> next =
        standing.stored.worker().empty()
            ? scheduler_.Reserve(id_, failed_on, same_numerics)
            : NotSettled();
    if (!next.ok()) {
      ABSL_RETURN_IF_ERROR(Pause(kPollPeriod));
      continue;
    }

    absl::Status status = next->Start(standing.stored.checkpoint());
    if (status.ok()) {
      auto tenure =
          std::make_shared<Tenure>(*next, next->link->Attach(next->spec));
      status = CatchUp(*tenure);
      if (status.ok()) return tenure;
      if (absl::IsUnavailable(status) && ++broken_replays == 2 * kMaxAttempts) {
        return absl::DataLossError(absl::StrCat("its replay failed ",
                                                broken_replays,
                                                " times: ", status.message()));
      }
    }
    if (absl::IsDataLoss(status)) return status;
    scheduler_.CancelMove(
        id_, InContext(absl::StrCat("it could not be recovered on ",
                                    next->spec.device()),
                       status));
    failed_on = next->worker;
    ABSL_RETURN_IF_ERROR(Pause(RetryPause(++failures)));
  }
}

absl::Status RecoverableSession::CatchUp(const Tenure& tenure) {
  internal::v1::SetProgressRequest request;
  *request.mutable_copy() = tenure.route.copy();
  mu_.lock();
  const LoggedBatches batches = log_.batches();
  const LoggedBulks bulks = log_.answered_bulks();
  const Progress progress = progress_;
  mu_.unlock();
  ABSL_RETURN_IF_ERROR(Replay(*tenure.link, contents_, batches, bulks));
  // The replay had no errors, so the copy's own replies are not those that the
  // client got.
  *request.mutable_progress() = progress.ToProto();
  ABSL_RETURN_IF_ERROR(tenure.route.link->SetProgress(request));
  return scheduler_.CommitMove(id_);
}

void RecoverableSession::SetTenure(std::shared_ptr<Tenure> tenure) {
  const absl::MutexLock lock(mu_);
  if (tenure_) EndTenure(*tenure_, "it was given up");
  tenure_ = std::move(tenure);
  if (tenure_ && !finished_.ok()) EndTenure(*tenure_, "the session has ended");
}

void RecoverableSession::EndTenure(Tenure& tenure, std::string_view why) {
  if (tenure.over.empty()) tenure.over = why;
  tenure.link->Cancel();
}

absl::Status RecoverableSession::Serve(const std::shared_ptr<Tenure>& tenure) {
  SetTenure(tenure);
  mu_.lock();
  const LoggedBulks bulks = log_.unanswered_bulks();
  mu_.unlock();
  auto bulks_replayed = std::async(std::launch::async, [&] {
    return ReplayBulks(*tenure->link, contents_, bulks, [&](uint64_t reached) {
      const absl::MutexLock lock(mu_);
      tenure->bulks_replayed = reached;
    });
  });
  {
    const std::jthread reader([&] { TakeReplies(*tenure); });
    SendBatches(*tenure);
    const absl::MutexLock lock(mu_);
    EndTenure(*tenure, "it was given up");
  }
  if (absl::Status status = bulks_replayed.get(); absl::IsDataLoss(status)) {
    return status;
  }

  mu_.lock();
  const bool leaving = stopping_ || !finished_.ok();
  const bool deadly = tenure->sent > 0 && !tenure->fault && !leaving &&
                      ++unanswered_.front()->attempts >= kMaxAttempts;
  tenure_ = nullptr;
  mu_.unlock();
  if (leaving) return Pause(absl::ZeroDuration());
  if (deadly) {
    tenure->fault =
        RolledBack(v1::ERROR_REASON_DEVICE_FAULT,
                   absl::StrCat("the batch was tried ", kMaxAttempts,
                                " times, and the last time, ", tenure->over));
  }
  scheduler_.Vacate(id_, tenure->over, /*for_good=*/deadly);
  // Or a restarted scheduler could take over a copy that has run the batch.
  for (int failures = 0; deadly && !scheduler_.Flush(id_).ok();) {
    ABSL_RETURN_IF_ERROR(Pause(RetryPause(++failures)));
  }
  if (tenure->fault) {
    tenure->fruitful = true;
    Answer(*std::move(tenure->fault));
  }
  return absl::OkStatus();
}

void RecoverableSession::SendBatches(Tenure& tenure) {
  const auto can_send = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return tenure.sent < std::min(unanswered_.size(), kStreamWindowBatches) &&
           !stopping_ && !CheckpointDue(tenure);
  };
  const auto can_act = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return !tenure.over.empty() || can_send() ||
           (tenure.sent == 0 && (stopping_ || CheckpointDue(tenure)));
  };
  for (;;) {
    mu_.LockWhen(absl::Condition(&can_act));
    const bool over = !tenure.over.empty();
    const bool stopping = stopping_;
    const bool leave = tenure.draining && !stopping;
    std::shared_ptr<Batch> batch;
    if (!over && can_send()) {
      if (tenure.sent == 0) running_since_ = scheduler_.clock()();
      batch = unanswered_[tenure.sent++];
    }
    mu_.unlock();
    if (over) return;

    if (batch) {
      if (!MarkAhead().ok() || !tenure.link->Write(batch->request)) return;
    } else if (stopping) {
      if (ahead_) Checkpoint(tenure.route, /*stay=*/true).IgnoreError();
      return;
    } else if (const absl::Status saved = Checkpoint(tenure.route, !leave);
               saved.ok() ? leave : absl::IsUnavailable(saved)) {
      return;
    }
  }
}

absl::Status RecoverableSession::MarkAhead() {
  for (int failures = 0; !ahead_;) {
    const absl::Status status = scheduler_.MarkAhead(id_);
    ahead_ = status.ok();
    if (ahead_) break;
    scheduler_.CancelMove(id_, status);
    ABSL_RETURN_IF_ERROR(Pause(RetryPause(++failures)));
  }
  return absl::OkStatus();
}

void RecoverableSession::TakeReplies(Tenure& tenure) {
  std::string why = "its worker's connection broke";
  for (v1::SubmitResponse reply; tenure.link->Read(reply); reply = {}) {
    const v1::BatchError& error = reply.error();
    if (!reply.has_error() || error.session_alive()) {
      tenure.fruitful = true;
      Answer(std::move(reply));
      continue;
    }
    why = error.message();
    if (error.reason() == v1::ERROR_REASON_DEVICE_FAULT ||
        error.reason() == v1::ERROR_REASON_TIMEOUT) {
      tenure.fault = RolledBack(error.reason(), why);
    }
    break;
  }
  const absl::MutexLock lock(mu_);
  EndTenure(tenure, why);
}

bool RecoverableSession::CheckpointDue(const Tenure& tenure) const {
  if (save_resting_) return false;
  if (tenure.draining || (wanted_ && answered_ >= *wanted_)) return true;
  const absl::Duration max_replay = max_replay_.value_or(
      std::clamp(10 * save_time_, absl::Seconds(2), absl::Seconds(60)));
  return run_time_ >= max_replay || log_.Past(1) || !log_.replayable();
}

absl::Status RecoverableSession::Checkpoint(const Route& owner, bool stay) {
  const absl::Time start = scheduler_.clock()();
  absl::StatusOr<KeptCheckpoint> kept =
      KeptCheckpoint::Take(scheduler_.blobs(), owner, /*move=*/0);
  absl::Status status =
      kept.ok() ? scheduler_.KeepCheckpoint(id_, *std::move(kept), stay)
                : kept.status();
  // The copy has ended, and the next will be asked.
  if (absl::IsFailedPrecondition(status) || absl::IsAborted(status) ||
      absl::IsNotFound(status)) {
    status = absl::UnavailableError(status.message());
  }
  if (absl::IsUnavailable(status)) return status;
  if (!status.ok()) {
    scheduler_.CancelMove(id_, InContext("its checkpoint failed", status));
  }

  const absl::MutexLock lock(mu_);
  save_error_ = status;
  if (!status.ok()) {
    save_resting_ = true;
    save_failed_at_ = scheduler_.clock()();
    wanted_.reset();
    return status;
  }
  ahead_ = false;
  stored_log_pins_.clear();
  saved_ = answered_;
  if (saved_ >= wanted_) wanted_.reset();
  save_time_ = scheduler_.clock()() - start;
  run_time_ = absl::ZeroDuration();
  log_.Clear(progress_);
  return status;
}

}  // namespace farshore
