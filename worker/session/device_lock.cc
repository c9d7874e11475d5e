#include "worker/session/device_lock.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/clock.h"

namespace farshore {

void DeviceLock::Release::operator()(DeviceLock* device_lock) const {
  const absl::MutexLock lock(device_lock->mu_);
  --device_lock->holders_;
  if (device_lock->claim_ == claim) device_lock->claim_ = nullptr;
}

DeviceLock::Hold DeviceLock::TryAcquire() {
  const absl::MutexLock lock(mu_);
  return claim_ || !waiting_.empty() ? nullptr : Admit(nullptr);
}

absl::StatusOr<DeviceLock::Hold> DeviceLock::Acquire(Claim* claim,
                                                     StopCheck stopped) {
  const absl::MutexLock lock(mu_);
  ABSL_RETURN_IF_ERROR(AwaitTurn(exclusive_limit_, stopped));
  if (!claim) return Admit(nullptr);
  claim_ = claim;
  claimed_at_ = MonotonicNow();
  const auto decided = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return holders_ == 0 || claim_ != claim;
  };
  absl::Status waited = AwaitUnlessStopped(mu_, decided, stopped);
  if (waited.ok()) return Admit(claim);
  if (claim_ == claim) claim_ = nullptr;
  return waited;
}

DeviceLock::Hold DeviceLock::AcquireForContext() {
  const absl::Time deadline = MonotonicNow() + absl::Seconds(1);
  const absl::MutexLock lock(mu_);
  const absl::Status waited = AwaitTurn(
      absl::InfiniteDuration(), [&] { return MonotonicNow() > deadline; });
  return waited.ok() ? Admit(nullptr) : nullptr;
}

std::optional<absl::Duration> DeviceLock::HeldFor(const Claim& claim) {
  const absl::MutexLock lock(mu_);
  if (claim_ != &claim) return std::nullopt;
  return MonotonicNow() - claimed_at_;
}

absl::Status DeviceLock::AwaitTurn(absl::Duration patience, StopCheck stopped) {
  const auto place = waiting_.insert(waiting_.end(), MonotonicNow());
  const auto my_turn = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return place == waiting_.begin() && !claim_;
  };
  absl::Status waited = AwaitUnlessStopped(
      mu_, my_turn, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
        if (claim_ &&
            MonotonicNow() - std::max(*place, claimed_at_) > patience) {
          std::exchange(claim_, nullptr)->revoked = true;
        }
        return stopped();
      });
  waiting_.erase(place);
  return waited;
}

DeviceLock::Hold DeviceLock::Admit(const Claim* claim) {
  ++holders_;
  return {this, Release{claim}};
}

}  // namespace farshore
