#ifndef FARSHORE_COMMON_THREADS_TICKER_H_
#define FARSHORE_COMMON_THREADS_TICKER_H_

#include <functional>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace farshore {

// Calls a function every so often, on a thread of its own, until it is stopped
// or destroyed. Thread-safe once it is started.
class Ticker {
 public:
  ~Ticker() { Stop(); }

  // Call it once. The first tick comes after `period`.
  void Start(absl::Duration period, std::function<void()> tick);
  // Takes effect after the current wait.
  void SetPeriod(absl::Duration period);

  // Triggers the next tick immediately.
  void Poke();
  // Returns when no tick is running.
  void Stop();

 private:
  absl::Mutex mu_;
  absl::Duration period_ ABSL_GUARDED_BY(mu_);
  bool poked_ ABSL_GUARDED_BY(mu_) = false;
  bool stopped_ ABSL_GUARDED_BY(mu_) = false;
  std::thread thread_;
};

}  // namespace farshore

#endif  // FARSHORE_COMMON_THREADS_TICKER_H_
