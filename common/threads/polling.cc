#include "common/threads/polling.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string_view>

namespace farshore {
namespace {

// Client, worker (two threads) and executor each poll on a core of their own.
constexpr int kCoresForPolling = 6;
// Bounds how long a runnable thread waits behind one that polls.
constexpr std::chrono::microseconds kYieldPeriod{20};

}  // namespace

int UsableCores() {
  cpu_set_t set;
  int64_t cores =
      sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
  int64_t quota = 0;
  int64_t period = 0;
  // A container sees all the cores, but may have a quota of fewer.
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period &&
      period > 0) {
    cores = std::clamp<int64_t>(quota / period, 1, cores);
  }
  return static_cast<int>(cores);
}

bool PollingAllowed() {
  static const bool kAllowed = [] {
    const char* setting = std::getenv("FARSHORE_POLL");
    return setting ? std::string_view(setting) != "0"
                   : UsableCores() >= kCoresForPolling;
  }();
  return kAllowed;
}

PollWindow::PollWindow(bool allowed, std::chrono::microseconds length) {
  if (!allowed) return;
  const auto now = std::chrono::steady_clock::now();
  end_ = now + length;
  next_yield_ = now + kYieldPeriod;
}

bool PollWindow::Continue() {
  const auto now = std::chrono::steady_clock::now();
  if (now >= end_) return false;
  if (now >= next_yield_) {
    sched_yield();
    next_yield_ = now + kYieldPeriod;
  }
  return true;
}

}  // namespace farshore
