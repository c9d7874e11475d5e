#include "worker/session/bulk_copies.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "protocol/batch.h"
#include "protocol/errors.h"

namespace farshore {

absl::Status BulkCopies::Run(uint64_t id, Direction direction,
                             const StagedRange& range, StopCheck stopped) {
  Active copy{.id = id,
              .direction = direction,
              .range = range,
              .done = range.size() == 0};
  const absl::MutexLock lock(mu_);
  if (resumed_.id == id) copy.received = std::exchange(resumed_, {}).received;
  active_ = &copy;
  absl::Status waited = AwaitUnlessStopped(
      mu_, [&] { return copy.done || copy.interrupted; }, stopped);
  const bool interrupted = waited.ok() && !copy.done;
  if (!interrupted) finished_ = std::max(finished_, id);
  active_ = nullptr;
  // Wait for calls in progress: a resent range must not overwrite what the
  // batch's next operations write.
  const auto unused = [&] { return copy.users == 0; };
  mu_.Await(absl::Condition(&unused));
  if (!interrupted) return waited;
  // The calls in progress may have completed it.
  if (copy.done) {
    finished_ = std::max(finished_, id);
    return waited;
  }
  unfinished_ = {id, std::move(copy.received)};
  return absl::AbortedError("the copy was interrupted");
}

BulkCopies::State BulkCopies::state() {
  const absl::MutexLock lock(mu_);
  return {active_ != nullptr, active_ && active_->started, last_progress_};
}

void BulkCopies::Interrupt() {
  const absl::MutexLock lock(mu_);
  if (!active_ || active_->done) return;
  active_->interrupted = true;
  last_served_ = std::min(last_served_, active_->id - 1);
}

std::optional<BulkCopies::Unfinished> BulkCopies::TakeUnfinished() {
  const absl::MutexLock lock(mu_);
  return std::exchange(unfinished_, std::nullopt);
}

void BulkCopies::Resume(Unfinished copy) {
  const absl::MutexLock lock(mu_);
  resumed_ = std::move(copy);
}

void BulkCopies::FinishThrough(uint64_t id) {
  const absl::MutexLock lock(mu_);
  finished_ = std::max(finished_, id);
}

void BulkCopies::RedirectAfter(uint64_t id) {
  const absl::MutexLock lock(mu_);
  last_served_ = id;
}

absl::Status BulkCopies::WithCopy(
    uint64_t id, Direction direction, StopCheck stopped,
    absl::FunctionRef<absl::Status(Active&)> use) {
  ABSL_RETURN_IF_ERROR(CheckBulkId(id));
  const absl::MutexLock lock(mu_);
  const auto settled = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return id <= finished_ || id > last_served_;
  };
  const auto decided = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return settled() || (active_ && active_->id >= id);
  };
  ABSL_RETURN_IF_ERROR(AwaitUnlessStopped(mu_, decided, stopped));
  if (id > last_served_) return Moved();
  if (id <= finished_ || active_->id != id) return BulkIsOver(id);
  Active& copy = *active_;
  if (copy.direction != direction) {
    return absl::InvalidArgumentError(
        absl::StrCat("bulk copy ", id, " goes the other way"));
  }
  ++copy.users;
  copy.started = true;
  last_progress_ = MonotonicNow();
  mu_.unlock();
  absl::Status status = use(copy);
  mu_.lock();
  --copy.users;
  if (!absl::IsCancelled(status)) return status;
  // The executor stops taking commands before the session learns why. Wait for
  // that reason, which decides whether the copy is over or runs again on
  // another replica.
  ABSL_RETURN_IF_ERROR(AwaitUnlessStopped(mu_, settled, stopped));
  return id > last_served_ ? Moved() : BulkIsOver(id);
}

absl::Status BulkCopies::Upload(uint64_t id, uint64_t offset,
                                const absl::Cord& data, StopCheck stopped) {
  return OkIfBulkIsOver(
      WithCopy(id, Direction::kIn, stopped, [&](Active& copy) -> absl::Status {
        ABSL_RETURN_IF_ERROR(copy.range.Write(offset, data));
        return data.empty() ? absl::OkStatus()
                            : NoteReceived(copy, offset, offset + data.size());
      }));
}

absl::Status BulkCopies::NoteReceived(Active& copy, uint64_t start,
                                      uint64_t end) {
  const absl::MutexLock lock(mu_);
  auto it = copy.received.upper_bound(start);
  if (it != copy.received.begin() && std::prev(it)->second >= start) --it;
  for (; it != copy.received.end() && it->first <= end;
       it = copy.received.erase(it)) {
    start = std::min(start, it->first);
    end = std::max(end, it->second);
  }
  if (copy.received.size() >= kMaxUploadGaps) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the upload has more than ", kMaxUploadGaps, " gaps"));
  }
  copy.received.emplace(start, end);
  copy.done |= end - start == copy.range.size();
  return absl::OkStatus();
}

absl::Status BulkCopies::Download(uint64_t id, uint64_t offset,
                                  std::optional<uint64_t> size, RangeSink send,
                                  StopCheck stopped) {
  uint64_t end = 0;
  ABSL_RETURN_IF_ERROR(
      WithCopy(id, Direction::kOut, stopped, [&](Active& copy) {
        end = size ? offset + *size : copy.range.size();
        return copy.range.CheckInside(offset, size.value_or(0));
      }));
  while (offset < end) {
    // The copy is only in use while a piece is read, so that a client that
    // stops reading cannot keep its session from ending.
    absl::Cord piece;
    ABSL_RETURN_IF_ERROR(WithCopy(
        id, Direction::kOut, stopped, [&](Active& copy) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(piece,
                                copy.range.ReadPiece(offset, end - offset));
          return absl::OkStatus();
        }));
    const uint64_t start = std::exchange(offset, offset + piece.size());
    ABSL_RETURN_IF_ERROR(send(start, piece));
  }
  return absl::OkStatus();
}

absl::Status BulkCopies::FinishDownload(uint64_t id, StopCheck stopped) {
  return OkIfBulkIsOver(
      WithCopy(id, Direction::kOut, stopped, [&](Active& copy) {
        const absl::MutexLock lock(mu_);
        copy.done = true;
        return absl::OkStatus();
      }));
}

}  // namespace farshore
