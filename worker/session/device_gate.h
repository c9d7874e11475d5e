#ifndef FARSHORE_WORKER_SESSION_DEVICE_GATE_H_
#define FARSHORE_WORKER_SESSION_DEVICE_GATE_H_

#include <atomic>
#include <list>
#include <memory>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/threads/wait.h"

namespace farshore {

// Lets sessions share a piece of hardware, or one batch have it alone. Those
// who wait get their turns in order of arrival. Thread-safe.
class DeviceGate {
 public:
  // A batch's exclusive access. From its turn on it keeps others out: first
  // until the device is idle, and then while its own work runs.
  struct Claim {
    // It kept another batch waiting for the limit, and so was made to share.
    std::atomic<bool> revoked = false;
  };

  struct Leave {
    void operator()(DeviceGate* gate) const;
    const Claim* claim;
  };
  // Held for as long as the work is on the device. The gate must outlive it.
  using Pass = std::unique_ptr<DeviceGate, Leave>;

  explicit DeviceGate(absl::Duration exclusive_limit)
      : exclusive_limit_(exclusive_limit) {}

  absl::Duration exclusive_limit() const { return exclusive_limit_; }

  // Shared access, or null if that would mean waiting.
  Pass TryEnter();
  // Exclusive access with a `claim`, which must outlive the pass, and else
  // shared access. It fails only if `stopped()`.
  absl::StatusOr<Pass> Enter(Claim* claim, StopCheck stopped);
  // Shared access for making or destroying a context, which would preempt the
  // kernels of an exclusive batch. Null after a second, since opens and closes
  // have deadlines.
  Pass EnterForContext();

  // For how long `claim` has kept others out, if it does now.
  std::optional<absl::Duration> HeldFor(const Claim& claim);

 private:
  // Waits until it is first in line and no claim is in force. It revokes a
  // claim that keeps it waiting for `patience`.
  absl::Status AwaitTurn(absl::Duration patience, StopCheck stopped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  Pass Admit(const Claim* claim) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const absl::Duration exclusive_limit_;
  absl::Mutex mu_;
  int inside_ ABSL_GUARDED_BY(mu_) = 0;
  // The one in force, if any, and since when.
  Claim* claim_ ABSL_GUARDED_BY(mu_) = nullptr;
  absl::Time claimed_at_ ABSL_GUARDED_BY(mu_);
  // When each came.
  std::list<absl::Time> waiting_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_DEVICE_GATE_H_
