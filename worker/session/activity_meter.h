#ifndef FARSHORE_WORKER_SESSION_ACTIVITY_METER_H_
#define FARSHORE_WORKER_SESSION_ACTIVITY_METER_H_

#include <cstdint>

#include "absl/synchronization/mutex.h"
#include "common/clock.h"
#include "protocol/latency.h"

namespace farshore {

// Counts a device's batches, and the time during which at least one is
// unanswered. Thread-safe.
class ActivityMeter {
 public:
  void BatchCame(absl::Time now) {
    const absl::MutexLock lock(mu_);
    if (unanswered_++ == 0) busy_since_ = now;
  }

  // A batch that is not `counted` adds to the busy time alone.
  void BatchLeft(absl::Time came, absl::Time started, absl::Time now,
                 bool counted) {
    const absl::MutexLock lock(mu_);
    if (--unanswered_ == 0) busy_ += now - busy_since_;
    if (!counted) return;
    activity_.set_batches(activity_.batches() + 1);
    Observe(now - came, *activity_.mutable_batch_latency());
    Observe(started - came, *activity_.mutable_batch_queue_latency());
  }

  internal::v1::DeviceActivity Read() {
    const absl::MutexLock lock(mu_);
    activity_.set_busy_seconds(absl::ToDoubleSeconds(
        unanswered_ > 0 ? busy_ + (MonotonicNow() - busy_since_) : busy_));
    return activity_;
  }

 private:
  absl::Mutex mu_;
  uint64_t unanswered_ ABSL_GUARDED_BY(mu_) = 0;
  internal::v1::DeviceActivity activity_ ABSL_GUARDED_BY(mu_);
  absl::Time busy_since_ ABSL_GUARDED_BY(mu_);
  absl::Duration busy_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_ACTIVITY_METER_H_
