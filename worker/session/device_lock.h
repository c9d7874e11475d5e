#ifndef FARSHORE_WORKER_SESSION_DEVICE_LOCK_H_
#define FARSHORE_WORKER_SESSION_DEVICE_LOCK_H_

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

// A reader-writer lock on one GPU: sessions share the GPU, or one batch has it
// alone. Waiters are served in order of arrival. Thread-safe.
class DeviceLock {
 public:
  // A batch's request for exclusive access. Once first in line, it keeps others
  // out: while their work drains, and then while its own work runs.
  struct Claim {
    // Set if the claim kept another batch waiting past the exclusive limit, and
    // so was downgraded to shared access.
    std::atomic<bool> revoked = false;
  };

  struct Release {
    void operator()(DeviceLock* device_lock) const;
    const Claim* claim;
  };
  // Held for as long as the work is on the device. Must not outlive the lock.
  using Hold = std::unique_ptr<DeviceLock, Release>;

  explicit DeviceLock(absl::Duration exclusive_limit)
      : exclusive_limit_(exclusive_limit) {}

  absl::Duration exclusive_limit() const { return exclusive_limit_; }

  // Shared access, or null if that would mean waiting.
  Hold TryAcquire();
  // Exclusive access if `claim` is given, which must outlive the hold, and
  // otherwise shared access. Fails only if `stopped()`.
  absl::StatusOr<Hold> Acquire(Claim* claim, StopCheck stopped);
  // Shared access for making or destroying a context, which would preempt the
  // kernels of an exclusive batch. Null after a second, since opens and closes
  // have deadlines.
  Hold AcquireForContext();

  // How long `claim` has kept others out. Nothing if it is not in force.
  std::optional<absl::Duration> HeldFor(const Claim& claim);

 private:
  // Waits until the caller is first in line and no claim is in force. Revokes a
  // claim that keeps the caller waiting for longer than `patience`.
  absl::Status AwaitTurn(absl::Duration patience, StopCheck stopped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  Hold Admit(const Claim* claim) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const absl::Duration exclusive_limit_;
  absl::Mutex mu_;
  int holders_ ABSL_GUARDED_BY(mu_) = 0;
  // The claim in force, if any, and when it took effect.
  Claim* claim_ ABSL_GUARDED_BY(mu_) = nullptr;
  absl::Time claimed_at_ ABSL_GUARDED_BY(mu_);
  // Each waiter's arrival time, in order.
  std::list<absl::Time> waiting_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_DEVICE_LOCK_H_
