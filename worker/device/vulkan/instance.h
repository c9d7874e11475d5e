#ifndef FARSHORE_WORKER_DEVICE_VULKAN_INSTANCE_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_INSTANCE_H_

#include <vulkan/vulkan.h>

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/v1/batch.pb.h"

namespace farshore {

// Turns `result` into a batch's error with `reason`. Out-of-memory errors and a
// lost device keep their own reasons.
absl::Status CheckVk(VkResult result, std::string_view action,
                     v1::ErrorReason reason = v1::ERROR_REASON_DEVICE_FAULT);

// Calls one of Vulkan's functions that return a list in two steps.
template <typename Item, typename Function, typename... Args>
std::vector<Item> Enumerate(Function function, Args... args) {
  uint32_t count = 0;
  function(args..., &count, nullptr);
  std::vector<Item> items(count);
  function(args..., &count, items.data());
  items.resize(count);
  return items;
}

// The system's Vulkan drivers, and the lavapipe that was installed with the
// loader. With FARSHORE_VULKAN_VALIDATION set, the validation layer checks
// every call, and its first complaint aborts the process.
class VulkanInstance {
 public:
  static absl::StatusOr<std::unique_ptr<VulkanInstance>> Create();
  ~VulkanInstance();

  VkInstance handle() const { return instance_; }

  // The devices with Vulkan 1.3, in a stable order, each once. Never empty.
  const std::vector<VkPhysicalDevice>& devices() const { return devices_; }

 private:
  VulkanInstance() = default;

  VkInstance instance_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  std::vector<VkPhysicalDevice> devices_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_INSTANCE_H_
