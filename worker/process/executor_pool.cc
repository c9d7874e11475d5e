#include "worker/process/executor_pool.h"

#include <utility>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "common/clock.h"

namespace farshore {
namespace {

// Making a context holds locks in the driver. A session that has just opened
// gets to load its programs first.
constexpr absl::Duration kRefillDelay = absl::Milliseconds(50);
constexpr absl::Duration kRetryDelay = absl::Seconds(5);
// Bounds the hold on the device lock, so that a hung driver cannot block
// exclusive batches and the batches queued behind them.
constexpr absl::Duration kLongestHold = absl::Seconds(2);

}  // namespace

absl::StatusOr<std::unique_ptr<ExecutorProcess>> ExecutorPool::Take() {
  // A warm executor may have died, or met a transient error.
  while (std::optional<Started> warm = TakeWarm()) {
    if (AwaitReady(*warm).ok()) return std::move(warm->executor);
  }
  Started cold{device_lock_.AcquireForContext(), MonotonicNow() + kLongestHold};
  ABSL_ASSIGN_OR_RETURN(cold.executor,
                        ExecutorProcess::Start(helpers_, device_, pytorch_));
  ABSL_RETURN_IF_ERROR(AwaitReady(cold));
  return std::move(cold.executor);
}

absl::Status ExecutorPool::AwaitReady(Started& started) {
  if (started.hold) {
    started.executor->WaitWhileOpening(started.hold_expiry - MonotonicNow());
  }
  started.hold.reset();
  return started.executor->AwaitReady();
}

std::optional<ExecutorPool::Started> ExecutorPool::TakeWarm() {
  const absl::MutexLock lock(mu_);
  if (started_.empty()) return std::nullopt;
  next_refill_ = MonotonicNow() + kRefillDelay;
  Started warm = std::move(started_.front());
  started_.pop_front();
  return warm;
}

bool ExecutorPool::Refill() {
  const absl::MutexLock lock(mu_);
  bool all_paused = true;
  for (Started& warm : started_) {
    const bool paused = warm.executor->PauseIfReady();
    if (paused || MonotonicNow() > warm.hold_expiry) warm.hold.reset();
    all_paused &= paused;
  }
  if (started_.size() >= warm_) return all_paused;
  if (MonotonicNow() < next_refill_) return false;
  DeviceLock::Hold hold = device_lock_.TryAcquire();
  if (!hold) return false;
  if (auto executor = ExecutorProcess::Start(helpers_, device_, pytorch_);
      executor.ok()) {
    started_.push_back(
        {std::move(hold), MonotonicNow() + kLongestHold, *std::move(executor)});
  } else {
    ABSL_LOG(WARNING) << "no warm executor: " << executor.status().message();
    next_refill_ = MonotonicNow() + kRetryDelay;
  }
  return false;
}

}  // namespace farshore
