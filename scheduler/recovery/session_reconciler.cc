#include "scheduler/recovery/session_reconciler.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/text.h"
#include "protocol/errors.h"

namespace farshore {

namespace {

// Each move keeps a few dozen of a worker's threads busy.
constexpr size_t kMovesAtOnce = 16;

}  // namespace

void SessionReconciler::Tick() {
  const absl::MutexLock tick(tick_mu_);
  if (stopped_) return;
  size_t running = CollectMoves();
  std::map<std::string, MoveState> states;
  for (const std::string& id : ownership_.ToReconcile()) {
    const absl::StatusOr<SessionOwnership::Snapshot> snapshot =
        ownership_.Get(id);
    if (!snapshot.ok()) continue;
    if (snapshot->stored.spec().request().recoverable()) {
      FindOrStart(snapshot->stored.spec());
      continue;
    }
    // Move the map node itself, since a running attempt points into it.
    states.insert(move_states_.extract(id));
    MoveState& move_state = states[id];
    if (!move_state.attempt.valid() && running < kMovesAtOnce &&
        scheduler_.now() >= move_state.not_before &&
        StartMove(*snapshot, move_state)) {
      ++running;
    }
  }
  std::erase_if(move_states_, [](const auto& entry) {
    return !entry.second.attempt.valid();
  });
  move_states_.merge(states);
  TickRecoverable();
}

size_t SessionReconciler::CollectMoves() {
  size_t running = 0;
  for (auto& [id, move_state] : move_states_) {
    if (!move_state.attempt.valid()) continue;
    if (move_state.attempt.wait_for(std::chrono::seconds(0)) ==
        std::future_status::timeout) {
      ++running;
    } else if (!move_state.attempt.get()) {
      move_state.not_before =
          scheduler_.now() + RetryPause(++move_state.failures);
    }
  }
  return running;
}

bool SessionReconciler::StartMove(const SessionOwnership::Snapshot& snapshot,
                                  MoveState& move_state) {
  // Until a move is stored, its session takes no batches.
  if (!scheduler_.catalog().problem().ok()) return false;
  std::function<bool()> attempt;
  if (snapshot.owner && snapshot.silent) {
    attempt = [this, from = *snapshot.owner, memory = snapshot.memory_used] {
      return Park(from, memory);
    };
  } else if (snapshot.owner && snapshot.draining) {
    attempt = [this, from = *snapshot.owner, &move_state] {
      return Migrate(from, move_state);
    };
  } else if (snapshot.stored.worker().empty()) {
    const absl::StatusOr<Replica> to = ownership_.Reserve(
        snapshot.stored.spec().session_id(), move_state.failed_on);
    if (!to.ok()) return false;
    move_state.failed_on = to->worker;
    attempt = [this, to = *to, checkpoint = snapshot.stored.checkpoint()] {
      return Restore(to, checkpoint);
    };
  } else {
    return false;
  }
  move_state.attempt = std::async(
      moves_ == Moves::kInline ? std::launch::deferred : std::launch::async,
      std::move(attempt));
  if (moves_ == Moves::kInline) move_state.attempt.wait();
  return true;
}

bool SessionReconciler::Migrate(const Replica& from, MoveState& move_state) {
  const std::string& id = from.spec.session_id();
  const absl::Status status = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const uint64_t move, ownership_.BeginMove(id));
    const auto waiver = waivers_->Waive(from.spec.tenant());
    if (!std::exchange(move_state.must_store, false)) {
      if (const auto to = ownership_.Reserve(id, move_state.failed_on);
          to.ok()) {
        move_state.must_store = true;
        move_state.failed_on = to->worker;
        return HandOver(from, *to, move);
      }
    }
    return MoveThroughStore(from, move, move_state.failed_on);
  }();
  if (!status.ok()) {
    ownership_.CancelMove(id, InContext("it could not be moved", status));
  }
  return status.ok();
}

absl::Status SessionReconciler::HandOver(const Replica& from, const Replica& to,
                                         uint64_t move) {
  // The memory stays on the device, but exports and models need their pins.
  ABSL_ASSIGN_OR_RETURN(const KeptCheckpoint kept,
                        KeptCheckpoint::Take(scheduler_.blobs(), from, move,
                                             KeptCheckpoint::Kind::kHandOver));
  ABSL_RETURN_IF_ERROR(to.Start(kept.checkpoint));
  return ownership_.CommitMove(from.spec.session_id());
}

absl::Status SessionReconciler::MoveThroughStore(const Replica& from,
                                                 uint64_t move,
                                                 std::string& failed_on) {
  const std::string& id = from.spec.session_id();
  ABSL_ASSIGN_OR_RETURN(KeptCheckpoint kept,
                        KeptCheckpoint::Take(scheduler_.blobs(), from, move));
  absl::Status moved;
  if (const absl::StatusOr<Replica> to = ownership_.Reserve(id, failed_on);
      to.ok()) {
    moved = to->Start(kept.checkpoint);
    if (moved.ok()) moved = ownership_.CommitMove(id);
    // On DataLoss, keep the source replica, which can take a new checkpoint.
    if (moved.ok() || absl::IsDataLoss(moved)) return moved;
    failed_on = to->worker;
  }
  ABSL_RETURN_IF_ERROR(
      ownership_.KeepCheckpoint(id, std::move(kept), /*stay=*/false));
  return moved;
}

bool SessionReconciler::Park(const Replica& from, uint64_t memory) {
  const std::string& id = from.spec.session_id();
  const uint64_t quota =
      scheduler_.options().quotas(from.spec.tenant()).stored_bytes();
  BlobStore& blobs = scheduler_.blobs();
  // With nothing to evict, trying does no harm, and chunks may be shared.
  const uint64_t parked = scheduler_.sessions().ParkedBytes();
  const uint64_t held =
      parked > 0 ? std::max(blobs.HeldBytes(), parked) - parked : 0;
  const uint64_t room =
      std::min(blobs.capacity() - std::min(held, blobs.capacity()),
               quota > 0 ? quota : UINT64_MAX);
  const absl::Status status = [&]() -> absl::Status {
    // Trying would evict every other parked session.
    if (memory > room) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "it has ", FormatBytes(memory), ", and the blob store has room for ",
          FormatBytes(room)));
    }
    ABSL_ASSIGN_OR_RETURN(const uint64_t move, ownership_.BeginMove(id));
    ABSL_ASSIGN_OR_RETURN(KeptCheckpoint kept,
                          KeptCheckpoint::Take(scheduler_.blobs(), from, move));
    return ownership_.KeepCheckpoint(id, std::move(kept), /*stay=*/false);
  }();
  if (status.ok()) return true;
  if (!absl::IsUnavailable(status)) {
    scheduler_.sessions().EndUnparked(id, status);
  }
  ownership_.CancelMove(id, InContext("it could not be parked", status));
  return false;
}

bool SessionReconciler::Restore(const Replica& to,
                                const internal::v1::Checkpoint& checkpoint) {
  const std::string& id = to.spec.session_id();
  absl::Status status = to.Start(checkpoint);
  if (status.ok()) status = ownership_.CommitMove(id);
  if (absl::IsDataLoss(status)) {
    scheduler_.sessions().End(id, std::string(status.message()), /*lost=*/true);
  } else if (!status.ok()) {
    ownership_.CancelMove(
        id, InContext(
                absl::StrCat("it could not be restored on ", to.spec.device()),
                status));
  }
  return status.ok();
}

std::shared_ptr<RecoverableSession> SessionReconciler::FindOrStart(
    const internal::v1::SessionSpec& spec) {
  const absl::MutexLock lock(mu_);
  if (const auto it = recoverable_.find(spec.session_id());
      it != recoverable_.end()) {
    return it->second;
  }
  if (stopping_) return nullptr;
  return recoverable_[spec.session_id()] =
             std::make_shared<RecoverableSession>(scheduler_, spec);
}

void SessionReconciler::TickRecoverable() {
  mu_.lock();
  const auto sessions = recoverable_;
  mu_.unlock();
  for (const auto& [id, session] : sessions) {
    if (session->Tick()) continue;
    const absl::MutexLock lock(mu_);
    recoverable_.erase(id);
  }
}

void SessionReconciler::Stop(absl::Duration grace) {
  const absl::Time deadline = absl::Now() + grace;
  const absl::MutexLock tick(tick_mu_);
  stopped_ = true;
  mu_.lock();
  stopping_ = true;
  const auto sessions = recoverable_;
  mu_.unlock();
  for (const auto& [id, session] : sessions) session->BeginStop();
  for (const auto& [id, session] : sessions) session->AwaitStopped(deadline);
  for (const auto& [id, move_state] : move_states_) {
    if (move_state.attempt.valid()) {
      move_state.attempt.wait_until(absl::ToChronoTime(deadline));
    }
  }
  scheduler_.workers().Disconnect();
  for (const auto& [id, session] : sessions) session->Abort();
  move_states_.clear();
}

absl::StatusOr<std::shared_ptr<RecoverableSession>>
SessionReconciler::FindRecoverable(const Tenant& tenant,
                                   const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const v1::Session state,
                        scheduler_.sessions().Describe(tenant, id));
  if (!state.recoverable()) return nullptr;
  std::shared_ptr<RecoverableSession> running;
  if (const absl::MutexLock lock(mu_); recoverable_.contains(id)) {
    running = recoverable_.at(id);
  }
  // A session that is listed as ended must not take batches until the next
  // tick.
  if (running && !state.end_reason().empty()) running->Tick();
  if (running) return running;
  ABSL_ASSIGN_OR_RETURN(const SessionOwnership::Snapshot snapshot,
                        ownership_.Get(id));
  if (auto session = FindOrStart(snapshot.stored.spec())) return session;
  return SchedulerStopping();
}

std::shared_ptr<CallLimit> SessionReconciler::WaitingCallsOf(
    const std::string& id) {
  const absl::MutexLock lock(mu_);
  absl::erase_if(waiting_,
                 [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<CallLimit> calls = waiting_[id].lock();
  if (!calls) waiting_[id] = calls = std::make_shared<CallLimit>();
  return calls;
}

absl::Status SessionReconciler::CallOwner(
    const Tenant& tenant, const std::string& id, StopCheck stopped,
    absl::FunctionRef<absl::Status(const Replica&)> call) {
  std::shared_ptr<CallLimit> waiting;
  for (CallLimit::Pass pass;; absl::SleepFor(kStopCheckPeriod)) {
    const absl::StatusOr<Replica> replica =
        scheduler_.sessions().Find(tenant, id);
    absl::Status status = replica.ok() ? call(*replica) : replica.status();
    if (!IsMoved(status) || stopped()) return status;
    if (pass) continue;
    waiting = WaitingCallsOf(id);
    ABSL_ASSIGN_OR_RETURN(pass, waiting->Admit());
  }
}

absl::StatusOr<v1::Checkpoint> SessionReconciler::Save(
    const Tenant& tenant, const v1::SaveCheckpointRequest& request,
    StopCheck stopped) {
  return scheduler_.checkpoints().Save(
      tenant, request, [&]() -> absl::StatusOr<KeptCheckpoint> {
        const std::string& id = request.session_id();
        ABSL_ASSIGN_OR_RETURN(const auto recoverable,
                              FindRecoverable(tenant, id));
        if (recoverable) return recoverable->Save(stopped);
        absl::StatusOr<KeptCheckpoint> kept;
        // A session without a worker already is a checkpoint, so reuse that.
        if (auto waiting = ownership_.Get(id);
            waiting.ok() && waiting->stored.worker().empty()) {
          return KeptCheckpoint::ObjectsOf(scheduler_.blobs(), tenant,
                                           waiting->stored.checkpoint());
        }
        ABSL_RETURN_IF_ERROR(
            CallOwner(tenant, id, stopped, [&](const Replica& owner) {
              if (owner.spec.request().pinned()) {
                return absl::FailedPreconditionError(
                    "a pinned session cannot be saved");
              }
              kept = KeptCheckpoint::Take(scheduler_.blobs(), owner, /*move=*/0,
                                          KeptCheckpoint::Kind::kObjectsOnly);
              return kept.status();
            }));
        return kept;
      });
}

}  // namespace farshore
