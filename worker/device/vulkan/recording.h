#ifndef FARSHORE_WORKER_DEVICE_VULKAN_RECORDING_H_
#define FARSHORE_WORKER_DEVICE_VULKAN_RECORDING_H_

#include <vulkan/vulkan.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "worker/device/device.h"
#include "worker/device/vulkan/context.h"
#include "worker/device/vulkan/program.h"

namespace farshore {

// A command buffer, with the descriptors and scratch memory that its commands
// use. Barriers order each command after all earlier ones on the queue. If
// adding a command fails, the earlier ones remain valid. Not thread-safe.
class Recording {
 public:
  enum class Use : uint8_t {
    // Submitted once for each Begin.
    kOnce,
    // Called from other recordings, any number of times.
    kGraph,
  };

  static absl::StatusOr<std::unique_ptr<Recording>> Create(
      const VulkanContext& context, Use use);
  ~Recording();

  // Drops what was recorded, which the device must be done with.
  absl::Status Begin();
  absl::Status End();

  absl::Status Add(const Work& work);
  absl::Status AddWrite(const Range& to, const char* from);
  // Returns where the bytes will be. They are valid from when the recording has
  // run until the next Begin.
  absl::StatusOr<const char*> AddRead(const Range& from);
  void AddImageCopy(VkBuffer buffer, VkImage image,
                    const VkBufferImageCopy& region, bool into_image);
  void AddCall(const Recording& graph);
  void AddTimestamp(VkQueryPool pool, uint32_t query);
  // Copies query i to the i-th 64-bit word of `to`.
  void AddTimestampCopy(VkQueryPool pool, uint32_t first, uint32_t count,
                        const VulkanBuffer& to);
  // Writes `fence_value` at the start of `to`; makes all writes host-visible.
  void AddFenceWrite(const VulkanBuffer& to, uint64_t fence_value);

  VkCommandBuffer commands() const { return commands_; }

 private:
  // A piece of host-visible memory.
  struct Scratch {
    VkBuffer buffer;
    uint64_t offset;
    char* data;
  };

  // Numbers of descriptor sets and descriptors: a pool's capacity, or a need.
  struct DescriptorRoom {
    uint32_t sets = 0;
    uint32_t storage = 0;
    uint32_t uniform = 0;
    // Of each of the four types of image and sampler.
    uint32_t images = 0;
  };

  Recording(const VulkanContext& context, Use use)
      : context_(context), use_(use) {}

  absl::Status AddFill(const Fill& fill);
  absl::Status AddLaunch(const Launch& launch);
  void AddCopy(VkBuffer from, VkBuffer to, const VkBufferCopy& region);
  // Call before each command, with the stages that it runs in.
  void Barrier(VkPipelineStageFlags next);

  absl::StatusOr<Scratch> TakeScratch(uint64_t size);
  absl::StatusOr<VkDescriptorBufferInfo> DescribeStorage(const Range& range);
  absl::Status BindDescriptors(const VulkanProgram& program,
                               std::span<const VkDescriptorBufferInfo> buffers,
                               std::span<const VulkanTexture* const> textures);
  absl::Status EnsureDescriptorRoom(const VulkanProgram& program);

  const VulkanContext& context_;
  const Use use_;
  VkCommandPool command_pool_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;

  std::vector<std::unique_ptr<VulkanBuffer>> scratch_;
  // The bytes used in the last block.
  uint64_t scratch_used_ = 0;

  std::vector<VkDescriptorPool> descriptor_pools_;
  DescriptorRoom first_pool_size_;
  // What the last pool has left.
  DescriptorRoom descriptor_room_;

  // The pipeline stages of the previous command.
  VkPipelineStageFlags previous_ = 0;
  // Lets a launch skip binding what the previous launch has bound.
  VkPipeline bound_pipeline_ = VK_NULL_HANDLE;
  std::vector<VkDescriptorBufferInfo> bound_buffers_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_VULKAN_RECORDING_H_
