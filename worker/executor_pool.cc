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
  while (std::unique_ptr<ExecutorProcess> executor = TakeWarm()) {
    if (executor->AwaitReady().ok()) return executor;
  }
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<ExecutorProcess> executor,
                        ExecutorProcess::Start(helpers_, device_));
  ABSL_RETURN_IF_ERROR(executor->AwaitReady());
  return executor;
}

std::unique_ptr<ExecutorProcess> ExecutorPool::TakeWarm() {
  const absl::MutexLock lock(mu_);
  if (started_.empty()) return nullptr;
  next_refill_ = MonotonicNow() + kRefillDelay;
  std::unique_ptr<ExecutorProcess> executor = std::move(started_.front());
  started_.pop_front();
  return executor;
}

bool ExecutorPool::Refill() {
  const absl::MutexLock lock(mu_);
  bool all_paused = true;
  for (const auto& executor : started_) all_paused &= executor->PauseIfReady();
  if (started_.size() >= warm_) return all_paused;
  if (MonotonicNow() < next_refill_) return false;
  if (auto executor = ExecutorProcess::Start(helpers_, device_);
      executor.ok()) {
    started_.push_back(*std::move(executor));
  } else {
    ABSL_LOG(WARNING) << "no warm executor: " << executor.status().message();
    next_refill_ = MonotonicNow() + kRetryDelay;
  }
  return false;
}

}  // namespace farshore
