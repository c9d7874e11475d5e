#ifndef FARSHORE_WORKER_DEVICE_VULKAN_LOOP_GUARD_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_LOOP_GUARD_H_

// Older releases of lavapipe, such as Debian 12's, allow each thread 65,535
// loop iterations in total. After that, every loop silently ends after one
// iteration. A guarded shader ends with a loop of two iterations, and reports
// if that loop was cut short. Mesa 26.2 is known to need no guard.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace farshore {

// What the device writes to host memory. A guarded shader binds it.
struct QueueState {
  // The latest fence value that was reached.
  uint64_t fence_value = 0;
  // In memory, so that the compiler cannot unroll the guard's loop.
  uint32_t guard_rounds = 2;
  // The last fence value that was reached before any loop was cut short.
  uint32_t last_valid = UINT32_MAX;
};

// Adds the guard to a valid module's entry point. The QueueState is bound at
// `set` and `binding`, which must be unused. Nothing if the module has no loop.
std::optional<std::vector<uint32_t>> WithLoopGuard(
    std::span<const uint32_t> spirv, std::string_view entry, uint32_t set,
    uint32_t binding);

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_LOOP_GUARD_H_
