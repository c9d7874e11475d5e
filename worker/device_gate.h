#ifndef FARSHORE_WORKER_DEVICE_GATE_H_
#define FARSHORE_WORKER_DEVICE_GATE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/wait.h"

namespace farshore {

// Lets sessions share a piece of hardware, or one batch have it alone. Those
// who wait get their turns in order of arrival. Thread-safe.
class DeviceGate {
 public:
  enum class Access : uint8_t { kShared, kExclusive };

  struct Leave {
    void operator()(DeviceGate* gate) const;
  };
  // Held for as long as the work is on the device. The gate must outlive it.
  using Pass = std::unique_ptr<DeviceGate, Leave>;

  // Shared access, or null if that would mean waiting.
  Pass TryEnter();
  absl::StatusOr<Pass> Enter(Access access, StopCheck stopped);
  // Shared access for making or destroying a context, which would preempt the
  // kernels of an exclusive batch. Null after a second, since opens and closes
  // have deadlines.
  Pass EnterForContext();

 private:
  Pass Admit(Access access) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  absl::Mutex mu_;
  int inside_ ABSL_GUARDED_BY(mu_) = 0;
  bool exclusive_ ABSL_GUARDED_BY(mu_) = false;
  std::list<Access> waiting_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_GATE_H_
