#ifndef FARSHORE_COMMON_THREADS_POLLING_H_
#define FARSHORE_COMMON_THREADS_POLLING_H_

// Waking a sleeping thread costs more than a whole kernel launch, so each
// thread on the small-message path polls for a moment after traffic before it
// sleeps.

#include <chrono>
#include <cstdint>

namespace farshore {

// How many cores this process may use.
int UsableCores();

// Whether there are cores to spare for polling. FARSHORE_POLL=0 or 1 overrides.
bool PollingAllowed();

// A bounded period of busy-waiting:
//
//   for (PollWindow window(allowed); !ready() && window.Continue();) {}
class PollWindow {
 public:
  explicit PollWindow(bool allowed, std::chrono::microseconds length =
                                        std::chrono::milliseconds(2));

  // Pauses briefly. Returns false once it is time to sleep instead.
  bool Continue();

 private:
  std::chrono::steady_clock::time_point end_;
  std::chrono::steady_clock::time_point next_yield_;
};

}  // namespace farshore

#endif  // FARSHORE_COMMON_THREADS_POLLING_H_
