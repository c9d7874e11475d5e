#ifndef FARSHORE_WORKER_PROCESS_EXECUTOR_POOL_H_
#define FARSHORE_WORKER_PROCESS_EXECUTOR_POOL_H_

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "worker/process/executor_process.h"
#include "worker/session/device_lock.h"

namespace farshore {

// A pool of executors for one device. They are started ahead of time, since
// creating a device context takes far longer than the rest of opening a
// session. Each serves one session. Thread-safe.
class ExecutorPool {
 public:
  // `helpers`, `device` and `device_lock` must outlive the pool.
  ExecutorPool(const Helpers& helpers, const LocalDevice& device,
               DeviceLock& device_lock, size_t warm, bool pytorch)
      : helpers_(helpers),
        device_(device),
        device_lock_(device_lock),
        warm_(warm),
        pytorch_(pytorch) {}

  // Blocks until an executor has the device open.
  absl::StatusOr<std::unique_ptr<ExecutorProcess>> Take();

  // Starts an executor if the pool is short of one, and pauses the ready ones.
  // Call it often until it returns true, which means that the pool is full and
  // all its executors are paused.
  bool Refill();

 private:
  struct Started {
    // Held until the executor has created its context.
    DeviceLock::Hold hold;
    absl::Time hold_expiry;
    std::unique_ptr<ExecutorProcess> executor;
  };

  static absl::Status AwaitReady(Started& started);
  std::optional<Started> TakeWarm();

  const Helpers& helpers_;
  const LocalDevice& device_;
  DeviceLock& device_lock_;
  const size_t warm_;
  const bool pytorch_;
  absl::Mutex mu_;
  std::deque<Started> started_ ABSL_GUARDED_BY(mu_);
  absl::Time next_refill_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_PROCESS_EXECUTOR_POOL_H_
