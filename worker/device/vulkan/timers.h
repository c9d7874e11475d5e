#ifndef FARSHORE_WORKER_DEVICE_VULKAN_TIMERS_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_TIMERS_H_

#include <vulkan/vulkan.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "worker/device/vulkan/queue.h"

namespace farshore {

// Hands out timers, and must outlive them. Each timer is a pair of timestamp
// queries, which is reused afterwards.
class VulkanTimers {
 public:
  VulkanTimers(const VulkanContext& context, VulkanQueue& queue)
      : context_(context), queue_(queue) {}
  ~VulkanTimers();

  absl::StatusOr<std::unique_ptr<Timer>> Start();

 private:
  class QueryTimer;
  struct Queries {
    VkQueryPool pool;
    uint32_t first;
    // Has a word for each query of the pool.
    const VulkanBuffer* results;
  };

  absl::StatusOr<Queries> Take();

  const VulkanContext& context_;
  VulkanQueue& queue_;
  absl::Mutex mu_;
  std::vector<std::unique_ptr<VulkanBuffer>> results_;
  std::vector<VkQueryPool> pools_ ABSL_GUARDED_BY(mu_);
  std::vector<Queries> free_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_TIMERS_H_
