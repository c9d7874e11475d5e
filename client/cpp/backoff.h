#ifndef FARSHORE_CLIENT_CPP_BACKOFF_H_
#define FARSHORE_CLIENT_CPP_BACKOFF_H_

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "common/clock.h"
#include "rpc/rpc.h"

namespace farshore::client {

// Paces the retries of one call.
class Backoff {
 public:
  explicit Backoff(absl::Duration patience) : patience_(patience) {}

  // If `failure` is transient and `patience` has not run out, sleeps and
  // returns true: the caller should retry.
  bool SleepToRetry(const absl::Status& failure) {
    constexpr absl::Duration kLongestPause = absl::Milliseconds(500);
    // A server that shuts down cancels its calls.
    if (!absl::IsUnavailable(failure) && !absl::IsCancelled(failure)) {
      return false;
    }
    failing_since_ = std::min(failing_since_, MonotonicNow());
    if (MonotonicNow() - failing_since_ >= patience_) return false;
    SleepServingSockets(pause_);
    pause_ = std::min(2 * pause_, kLongestPause);
    return true;
  }

  // Call after a partial success, to return to the shortest pause and to give
  // later failures the whole `patience` again.
  void Reset() { *this = Backoff(patience_); }

 private:
  absl::Duration patience_;
  absl::Duration pause_ = absl::Milliseconds(10);
  absl::Time failing_since_ = absl::InfiniteFuture();
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_BACKOFF_H_
