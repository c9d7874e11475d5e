#ifndef FARSHORE_WORKER_DEVICE_VULKAN_CONTEXT_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_CONTEXT_H_

#include <vma/vk_mem_alloc.h>
#include <vulkan/vulkan.h>

#include <cstdint>
#include <memory>

#include "worker/device/device.h"
#include "worker/device/vulkan/instance.h"
#include "worker/device/vulkan/physical_device.h"

namespace farshore {

// An open device, with one queue and an allocator. It must outlive all that is
// made from it.
class VulkanContext {
 public:
  // `index` is into VulkanInstance::devices().
  static absl::StatusOr<std::unique_ptr<VulkanContext>> Open(int index);
  ~VulkanContext();

  const PhysicalDevice& physical() const { return physical_; }
  VkDevice device() const { return device_; }
  VkQueue queue() const { return queue_; }
  uint32_t queue_family() const { return queue_family_; }
  uint32_t timestamp_bits() const { return timestamp_bits_; }
  VmaAllocator allocator() const { return allocator_; }

 private:
  VulkanContext(std::unique_ptr<VulkanInstance> instance,
                VkPhysicalDevice physical)
      : instance_(std::move(instance)),
        physical_(instance_->handle(), physical) {}

  std::unique_ptr<VulkanInstance> instance_;
  PhysicalDevice physical_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  uint32_t queue_family_ = 0;
  uint32_t timestamp_bits_ = 0;
  VmaAllocator allocator_ = VK_NULL_HANDLE;
};

class VulkanBuffer final : public Buffer {
 public:
  // Host kinds are mapped and coherent.
  static absl::StatusOr<std::unique_ptr<VulkanBuffer>> Create(
      const VulkanContext& context, uint64_t size, MemoryKind kind);
  static const VulkanBuffer& Of(const Range& range) {
    return *static_cast<const VulkanBuffer*>(range.buffer);
  }

  VulkanBuffer(VmaAllocator allocator, uint64_t size)
      : allocator_(allocator), size_(size) {}
  ~VulkanBuffer() override {
    vmaDestroyBuffer(allocator_, buffer_, allocation_);
  }

  VkBuffer handle() const { return buffer_; }
  uint64_t device_address() const override { return address_; }
  char* pointer() const override { return mapped_; }
  uint64_t size() const { return size_; }
  // Shaders read whole words, so a last partial word is allocated whole.
  uint64_t padded_size() const { return (size_ + 3) / 4 * 4; }

 private:
  VmaAllocator allocator_;
  uint64_t size_;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VmaAllocation allocation_ = VK_NULL_HANDLE;
  VkDeviceAddress address_ = 0;
  char* mapped_ = nullptr;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_CONTEXT_H_
