#include <algorithm>
#include <array>
#include <cstring>

#include "bench/in_process/local_counter.h"
#include "bench/sampling.h"
#include "worker/device/vulkan/instance.h"

namespace farshore::bench {

namespace {

absl::Status Check(VkResult result) {
  return CheckVk(result, "the Vulkan baseline");
}

class VulkanCounter final : public LocalCounter {
 public:
  VulkanCounter(std::unique_ptr<VulkanInstance> instance,
                VkPhysicalDevice physical)
      : instance_(std::move(instance)), physical_(physical) {}

  absl::Status Init(const internal::v1::CompiledProgram& kernel) {
    ABSL_RETURN_IF_ERROR(CreateDevice());
    ABSL_ASSIGN_OR_RETURN(VkDeviceMemory memory,
                          CreateBuffer(VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                           VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                                       readback_));
    ABSL_RETURN_IF_ERROR(Check(vkMapMemory(device_, memory, 0, VK_WHOLE_SIZE, 0,
                                           reinterpret_cast<void**>(&host_))));
    ABSL_RETURN_IF_ERROR(
        CreateBuffer(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, count_).status());
    ABSL_RETURN_IF_ERROR(CreatePipeline(kernel));
    return Launch(0).status();
  }

  absl::StatusOr<uint32_t> Launch(int launches) override {
    ABSL_RETURN_IF_ERROR(Record(commands_[0], launches,
                                VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT));
    return Submit(commands_[0]);
  }

  absl::StatusOr<uint32_t> Replay() override {
    if (!std::exchange(recorded_, true)) {
      ABSL_RETURN_IF_ERROR(Record(commands_[1], kLaunches, 0));
    }
    return Submit(commands_[1]);
  }

 private:
  absl::Status CreateDevice() {
    const auto families = Enumerate<VkQueueFamilyProperties>(
        vkGetPhysicalDeviceQueueFamilyProperties, physical_);
    const auto family = static_cast<uint32_t>(
        std::ranges::find_if(
            families,
            [](const auto& f) { return f.queueFlags & VK_QUEUE_COMPUTE_BIT; }) -
        families.begin());
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = family,
        .queueCount = 1,
        .pQueuePriorities = &priority};
    const VkPhysicalDeviceVulkan13Features features{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
        .maintenance4 = VK_TRUE};
    const VkDeviceCreateInfo device{
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &features,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue};
    ABSL_RETURN_IF_ERROR(
        Check(vkCreateDevice(physical_, &device, nullptr, &device_)));
    vkGetDeviceQueue(device_, family, 0, &queue_);

    const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    ABSL_RETURN_IF_ERROR(
        Check(vkCreateFence(device_, &fence, nullptr, &fence_)));
    const VkCommandPoolCreateInfo pool{
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
        .queueFamilyIndex = family};
    VkCommandBufferAllocateInfo buffers{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandBufferCount = 2};
    ABSL_RETURN_IF_ERROR(Check(
        vkCreateCommandPool(device_, &pool, nullptr, &buffers.commandPool)));
    return Check(vkAllocateCommandBuffers(device_, &buffers, commands_.data()));
  }

  absl::StatusOr<VkDeviceMemory> CreateBuffer(VkMemoryPropertyFlags wanted,
                                              VkBuffer& buffer) const {
    const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = sizeof(uint32_t),
                                  .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    ABSL_RETURN_IF_ERROR(
        Check(vkCreateBuffer(device_, &info, nullptr, &buffer)));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device_, buffer, &needs);
    VkPhysicalDeviceMemoryProperties offered;
    vkGetPhysicalDeviceMemoryProperties(physical_, &offered);
    // Vulkan guarantees a type for each of the two kinds that are asked for.
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) ||
           (offered.memoryTypes[type].propertyFlags & wanted) != wanted) {
      ++type;
    }
    const VkMemoryAllocateInfo allocation{
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size,
        .memoryTypeIndex = type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    ABSL_RETURN_IF_ERROR(
        Check(vkAllocateMemory(device_, &allocation, nullptr, &memory)));
    ABSL_RETURN_IF_ERROR(Check(vkBindBufferMemory(device_, buffer, memory, 0)));
    return memory;
  }

  absl::Status CreatePipeline(const internal::v1::CompiledProgram& kernel) {
    const VkDescriptorSetLayoutBinding binding{
        0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo bindings{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings = &binding};
    VkDescriptorSetLayout set_layout = VK_NULL_HANDLE;
    ABSL_RETURN_IF_ERROR(Check(
        vkCreateDescriptorSetLayout(device_, &bindings, nullptr, &set_layout)));
    const VkPipelineLayoutCreateInfo layout{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &set_layout};
    ABSL_RETURN_IF_ERROR(
        Check(vkCreatePipelineLayout(device_, &layout, nullptr, &layout_)));

    const VkShaderModuleCreateInfo code{
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = kernel.code().size(),
        .pCode = reinterpret_cast<const uint32_t*>(kernel.code().data())};
    VkComputePipelineCreateInfo pipeline{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = layout_};
    ABSL_RETURN_IF_ERROR(Check(
        vkCreateShaderModule(device_, &code, nullptr, &pipeline.stage.module)));
    ABSL_RETURN_IF_ERROR(Check(vkCreateComputePipelines(
        device_, VK_NULL_HANDLE, 1, &pipeline, nullptr, &pipeline_)));

    const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    const VkDescriptorPoolCreateInfo pool{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = 1,
        .poolSizeCount = 1,
        .pPoolSizes = &size};
    VkDescriptorSetAllocateInfo sets{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorSetCount = 1,
        .pSetLayouts = &set_layout};
    ABSL_RETURN_IF_ERROR(Check(
        vkCreateDescriptorPool(device_, &pool, nullptr, &sets.descriptorPool)));
    ABSL_RETURN_IF_ERROR(
        Check(vkAllocateDescriptorSets(device_, &sets, &set_)));
    const VkDescriptorBufferInfo buffer{count_, 0, VK_WHOLE_SIZE};
    const VkWriteDescriptorSet write{
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .dstSet = set_,
        .descriptorCount = 1,
        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pBufferInfo = &buffer};
    vkUpdateDescriptorSets(device_, 1, &write, 0, nullptr);
    return absl::OkStatus();
  }

  // No launches means zeroing the count.
  absl::Status Record(VkCommandBuffer commands, int launches,
                      VkCommandBufferUsageFlags usage) const {
    constexpr VkPipelineStageFlags kCompute =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    constexpr VkPipelineStageFlags kTransfer = VK_PIPELINE_STAGE_TRANSFER_BIT;
    const auto barrier = [&](VkPipelineStageFlags from,
                             VkPipelineStageFlags to) {
      const VkMemoryBarrier memory{
          VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT,
          VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
      vkCmdPipelineBarrier(commands, from, to, 0, 1, &memory, 0, nullptr, 0,
                           nullptr);
    };
    const VkCommandBufferBeginInfo begin{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
    ABSL_RETURN_IF_ERROR(Check(vkBeginCommandBuffer(commands, &begin)));
    if (launches == 0) vkCmdFillBuffer(commands, count_, 0, VK_WHOLE_SIZE, 0);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout_,
                            0, 1, &set_, 0, nullptr);
    for (int i = 0; i < launches; ++i) {
      if (i > 0) barrier(kCompute, kCompute);
      vkCmdDispatch(commands, 1, 1, 1);
    }
    barrier(kCompute | kTransfer, kTransfer);
    const VkBufferCopy copy{.size = sizeof(uint32_t)};
    vkCmdCopyBuffer(commands, count_, readback_, 1, &copy);
    barrier(kTransfer, kCompute | VK_PIPELINE_STAGE_HOST_BIT);
    return Check(vkEndCommandBuffer(commands));
  }

  absl::StatusOr<uint32_t> Submit(VkCommandBuffer commands) const {
    const VkSubmitInfo submit{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                              .commandBufferCount = 1,
                              .pCommandBuffers = &commands};
    ABSL_RETURN_IF_ERROR(Check(vkQueueSubmit(queue_, 1, &submit, fence_)));
    ABSL_RETURN_IF_ERROR(
        Check(vkWaitForFences(device_, 1, &fence_, VK_TRUE, UINT64_MAX)));
    ABSL_RETURN_IF_ERROR(Check(vkResetFences(device_, 1, &fence_)));
    return *host_;
  }

  const std::unique_ptr<VulkanInstance> instance_;
  VkPhysicalDevice physical_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  std::array<VkCommandBuffer, 2> commands_{};
  bool recorded_ = false;
  VkBuffer count_ = VK_NULL_HANDLE;
  VkBuffer readback_ = VK_NULL_HANDLE;
  uint32_t* host_ = nullptr;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  VkPipeline pipeline_ = VK_NULL_HANDLE;
  VkDescriptorSet set_ = VK_NULL_HANDLE;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LocalCounter>> OpenVulkanCounter(
    std::string_view name, const internal::v1::CompiledProgram& kernel) {
  absl::StatusOr<std::unique_ptr<VulkanInstance>> instance =
      VulkanInstance::Create();
  if (!instance.ok()) return absl::NotFoundError(instance.status().message());
  for (VkPhysicalDevice physical : (*instance)->devices()) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(physical, &properties);
    if (name != properties.deviceName) continue;
    auto counter =
        std::make_unique<VulkanCounter>(*std::move(instance), physical);
    ABSL_RETURN_IF_ERROR(counter->Init(kernel));
    return counter;
  }
  return absl::NotFoundError("no such Vulkan device");
}

}  // namespace farshore::bench
