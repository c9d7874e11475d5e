#ifndef FARSHORE_COMMON_THREADS_WAIT_H_
#define FARSHORE_COMMON_THREADS_WAIT_H_

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace farshore {

// Tells a blocking call that its result is no longer wanted. It is polled, with
// locks held, so it must be quick and take no lock.
using StopCheck = absl::FunctionRef<bool()>;

inline constexpr absl::Duration kStopCheckPeriod = absl::Milliseconds(25);

inline bool NeverStop() { return false; }

// Waits until `ready()`, which reads state that `mu` guards. Returns Cancelled
// if `stopped()` comes first.
template <typename Predicate>
absl::Status AwaitUnlessStopped(absl::Mutex& mu, const Predicate& ready,
                                StopCheck stopped)
    ABSL_SHARED_LOCKS_REQUIRED(mu) {
  while (!mu.AwaitWithTimeout(absl::Condition(&ready), kStopCheckPeriod)) {
    if (stopped()) return absl::CancelledError("the wait was cancelled");
  }
  return absl::OkStatus();
}

}  // namespace farshore

#endif  // FARSHORE_COMMON_THREADS_WAIT_H_
