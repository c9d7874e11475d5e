#include "common/threads/ticker.h"

#include <utility>

namespace farshore {

void Ticker::Start(absl::Duration period, std::function<void()> tick) {
  SetPeriod(period);
  thread_ = std::thread([this, tick = std::move(tick)] {
    const auto due = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
      return poked_ || stopped_;
    };
    for (;; tick()) {
      const absl::MutexLock lock(mu_);
      mu_.AwaitWithTimeout(absl::Condition(&due), period_);
      if (stopped_) return;
      poked_ = false;
    }
  });
}

void Ticker::SetPeriod(absl::Duration period) {
  const absl::MutexLock lock(mu_);
  period_ = period;
}

void Ticker::Poke() {
  const absl::MutexLock lock(mu_);
  poked_ = true;
}

void Ticker::Stop() {
  {
    const absl::MutexLock lock(mu_);
    stopped_ = true;
  }
  if (thread_.joinable()) thread_.join();
}

}  // namespace farshore
