#ifndef FARSHORE_WORKER_DEVICE_VULKAN_PHYSICAL_DEVICE_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_PHYSICAL_DEVICE_H_

#include <vulkan/vulkan.h>

#include <cstdint>
#include <vector>

#include "farshore/v1/device.pb.h"

namespace farshore {

// What a Vulkan 1.3 device can do. Not movable, since its members point to each
// other through pNext.
class PhysicalDevice {
 public:
  PhysicalDevice(VkInstance instance, VkPhysicalDevice handle);
  PhysicalDevice(const PhysicalDevice&) = delete;
  PhysicalDevice& operator=(const PhysicalDevice&) = delete;

  VkPhysicalDevice handle() const { return handle_; }
  const VkPhysicalDeviceLimits& limits() const {
    return properties_.properties.limits;
  }

  // The supported features that compute shaders can use, for vkCreateDevice.
  const VkPhysicalDeviceFeatures2& features() const { return features_; }
  const std::vector<const char*>& extensions() const { return extensions_; }

  // Whether a compute shader may declare this SPIR-V capability.
  bool Supports(uint32_t capability) const;

  // The size that Describe reports. A driver with several sizes may pick
  // another unless a pipeline asks for this one.
  uint32_t subgroup_size() const { return properties11_.subgroupSize; }
  // The most threads in a workgroup whose pipeline asks so, or 0 if none may.
  uint64_t max_threads_at_subgroup_size() const {
    return features13_.subgroupSizeControl &&
                   (properties13_.requiredSubgroupSizeStages &
                    VK_SHADER_STAGE_COMPUTE_BIT)
               ? uint64_t{properties13_.maxComputeWorkgroupSubgroups} *
                     subgroup_size()
               : 0;
  }

  // See loop_guard.h.
  bool cuts_loops() const {
    return properties12_.driverID == VK_DRIVER_ID_MESA_LLVMPIPE &&
           properties_.properties.driverVersion <
               VK_MAKE_API_VERSION(0, 26, 2, 0);
  }

  v1::Device Describe() const;

 private:
  void DescribeMatrixShapes(v1::DeviceLimits& limits) const;

  VkInstance instance_;
  VkPhysicalDevice handle_;
  std::vector<const char*> extensions_;
  VkPhysicalDeviceProperties2 properties_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties properties11_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties properties12_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties properties13_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceFeatures2 features_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features features11_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features features12_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features features13_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomic_float_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
  VkPhysicalDeviceShaderClockFeaturesKHR clock_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR};
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_PHYSICAL_DEVICE_H_
