#ifndef FARSHORE_WORKER_PROCESS_EXECUTOR_POOL_H_
#define FARSHORE_WORKER_PROCESS_EXECUTOR_POOL_H_

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "worker/process/executor_process.h"
#include "worker/session/device_gate.h"

namespace farshore {

// Executors for one device, started ahead of time, since a device context takes
// far longer to make than the rest of an open. Each serves one session.
// Thread-safe.
class ExecutorPool {
 public:
  // `helpers`, `device` and `gate` must outlive the pool.
  ExecutorPool(const Helpers& helpers, const LocalDevice& device,
               DeviceGate& gate, size_t warm)
      : helpers_(helpers), device_(device), gate_(gate), warm_(warm) {}

  // Blocks until an executor has the device open.
  absl::StatusOr<std::unique_ptr<ExecutorProcess>> Take();

  // Starts an executor if one is missing, and pauses those that are ready. Call
  // it often, until it returns true: then the pool is full, and all in it are
  // paused.
  bool Refill();

 private:
  struct Started {
    // Held until its context is made.
    DeviceGate::Pass pass;
    absl::Time pass_expiry;
    std::unique_ptr<ExecutorProcess> executor;
  };

  static absl::Status AwaitReady(Started& started);
  std::optional<Started> TakeWarm();

  const Helpers& helpers_;
  const LocalDevice& device_;
  DeviceGate& gate_;
  const size_t warm_;
  absl::Mutex mu_;
  std::deque<Started> started_ ABSL_GUARDED_BY(mu_);
  absl::Time next_refill_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_PROCESS_EXECUTOR_POOL_H_
