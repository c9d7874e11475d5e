#include "worker/executor_pool.h"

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

}  // namespace

absl::StatusOr<std::unique_ptr<ExecutorProcess>> ExecutorPool::Take() {
  // A warm one may have died, or failed for a reason that has passed.
  while (std::optional<Started> warm = TakeWarm()) {
    if (warm->executor->AwaitReady().ok()) return std::move(warm->executor);
  }
  const DeviceGate::Pass pass = gate_.EnterForContext();
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<ExecutorProcess> executor,
                        ExecutorProcess::Start(helpers_, device_));
  ABSL_RETURN_IF_ERROR(executor->AwaitReady());
  return executor;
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
    if (paused) warm.pass.reset();
    all_paused &= paused;
  }
  if (started_.size() >= warm_) return all_paused;
  if (MonotonicNow() < next_refill_) return false;
  DeviceGate::Pass pass = gate_.TryEnter();
  if (!pass) return false;
  if (auto executor = ExecutorProcess::Start(helpers_, device_);
      executor.ok()) {
    started_.push_back({std::move(pass), *std::move(executor)});
  } else {
    ABSL_LOG(WARNING) << "no warm executor: " << executor.status().message();
    next_refill_ = MonotonicNow() + kRetryDelay;
  }
  return false;
}

}  // namespace farshore
