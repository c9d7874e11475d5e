#ifndef FARSHORE_WORKER_DEVICE_VULKAN_LOOP_GUARD_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_LOOP_GUARD_H_

// Older releases of lavapipe, such as Debian 12's, give each thread 65,535
// rounds for all its loops together. From then on every loop ends after one
// round, and nothing says so. A guarded shader ends with a loop of two rounds,
// and reports if that one was cut short. Mesa 26.2 is known to need no guard.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace farshore {

// What the device writes to host memory. A guarded shader binds it.
struct QueueProgress {
  // The latest mark that was reached.
  uint64_t mark = 0;
  // In memory, so that the compiler cannot unroll the guard's loop.
  uint32_t guard_rounds = 2;
  // The last mark before any loop was cut short.
  uint32_t last_sound_mark = UINT32_MAX;
};

// Adds the guard to a valid module's entry point, with the QueueProgress at a
// binding that is free. Nothing if the module has no loop.
std::optional<std::vector<uint32_t>> WithLoopGuard(
    std::span<const uint32_t> spirv, std::string_view entry, uint32_t set,
    uint32_t binding);

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_LOOP_GUARD_H_
