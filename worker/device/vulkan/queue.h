#ifndef FARSHORE_WORKER_DEVICE_VULKAN_QUEUE_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_QUEUE_H_

#include <vulkan/vulkan.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "worker/device/vulkan/context.h"
#include "worker/device/vulkan/recording.h"

namespace farshore {

// Submits one recording for each fence value, and reuses the recording once
// that value is reached. Threading is as for Device.
class VulkanQueue {
 public:
  static absl::StatusOr<std::unique_ptr<VulkanQueue>> Create(
      const VulkanContext& context);
  ~VulkanQueue();

  // The open recording, which the next SignalFence submits. Blocks while too
  // many are in flight.
  absl::StatusOr<Recording*> Current();

  absl::Status Read(const Range& from, char* to);
  void SignalFence(uint64_t fence_value);
  bool Reached(uint64_t fence_value);
  absl::Status Wait(uint64_t fence_value);

  // Holds a QueueState.
  Range state_range() const {
    return {.buffer = state_buffer_.get(), .size = state_buffer_->size()};
  }

  // Frees the recordings that wait to be reused.
  void Trim();

 private:
  struct PendingRead {
    const char* from;
    char* to;
    uint64_t size;
  };

  struct Submission {
    uint64_t fence_value = 0;
    std::unique_ptr<Recording> recording;
    std::vector<PendingRead> reads;
  };

  explicit VulkanQueue(const VulkanContext& context) : context_(context) {}

  absl::Status Submit(uint64_t fence_value);
  // Later fence values never count as reached, since a loop was cut short.
  uint64_t LastValidFenceValue() const;
  // Asks whether the device is lost.
  VkResult Probe();

  const VulkanContext& context_;
  VkSemaphore timeline_ = VK_NULL_HANDLE;
  std::unique_ptr<VulkanBuffer> state_buffer_;
  Submission current_;

  // Guards the queue and the probe.
  absl::Mutex submit_mu_;
  VkFence probe_ = VK_NULL_HANDLE;

  absl::Mutex mu_;
  std::deque<Submission> in_flight_ ABSL_GUARDED_BY(mu_);
  std::vector<std::unique_ptr<Recording>> spare_ ABSL_GUARDED_BY(mu_);
  uint64_t submitted_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t reached_ ABSL_GUARDED_BY(mu_) = 0;
  // Set if a submission failed: why no value past `submitted_` will be reached.
  absl::Status broken_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_QUEUE_H_
