#include "common/threads/parallel.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"

namespace farshore {

absl::Status ParallelFor(size_t count, size_t threads,
                         absl::FunctionRef<absl::Status(size_t)> work) {
  std::atomic<size_t> next = 0;
  absl::Mutex mu;
  absl::Status error;
  const auto run = [&] {
    for (size_t index = next++; index < count; index = next++) {
      const absl::Status status = work(index);
      if (status.ok()) continue;
      next = count;
      const absl::MutexLock lock(mu);
      error.Update(status);
    }
  };
  std::vector<std::jthread> others;
  while (others.size() + 1 < std::min(count, threads)) others.emplace_back(run);
  run();
  others.clear();
  return error;
}

}  // namespace farshore
