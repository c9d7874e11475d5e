#include "worker/device/vulkan/recording.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/functional/overload.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "protocol/limits.h"

namespace farshore {
namespace {

constexpr VkPipelineStageFlags kTransfer = VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkPipelineStageFlags kCompute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;

constexpr uint64_t kScratchBlockBytes = 64 * kKiB;
// The most that Vulkan lets a device ask of a binding's offset.
constexpr uint64_t kScratchAlignment = 256;
constexpr uint32_t kSetsPerPool = 128;

// Lays out the next scalars as `block`, at `memory`, and moves `next` past
// them.
void FillBlock(const internal::v1::ShaderBlock& block,
               const std::string* const*& next, char* memory) {
  // One argument may be the whole block.
  if (!block.members().empty() && (*next)->size() == block.size()) {
    std::ranges::copy(**next++, memory);
    return;
  }
  std::memset(memory, 0, block.size());
  for (const internal::v1::ShaderMember& member : block.members()) {
    std::ranges::copy(**next++, memory + member.offset());
  }
}

bool SameBinding(const VkDescriptorBufferInfo& a,
                 const VkDescriptorBufferInfo& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.range == b.range;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Recording>> Recording::Create(
    const VulkanContext& context, Use use) {
  auto self = absl::WrapUnique(new Recording(context, use));
  const VkCommandPoolCreateInfo pool{
      .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
      .queueFamilyIndex = context.queue_family()};
  ABSL_RETURN_IF_ERROR(
      CheckVk(vkCreateCommandPool(context.device(), &pool, nullptr,
                                  &self->command_pool_),
              "creating a command pool"));
  const VkCommandBufferAllocateInfo buffer{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = self->command_pool_,
      .level = use == Use::kGraph ? VK_COMMAND_BUFFER_LEVEL_SECONDARY
                                  : VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      .commandBufferCount = 1};
  ABSL_RETURN_IF_ERROR(CheckVk(
      vkAllocateCommandBuffers(context.device(), &buffer, &self->commands_),
      "creating a command buffer"));
  return self;
}

Recording::~Recording() {
  vkDestroyCommandPool(context_.device(), command_pool_, nullptr);
  for (VkDescriptorPool pool : descriptor_pools_) {
    vkDestroyDescriptorPool(context_.device(), pool, nullptr);
  }
}

absl::Status Recording::Begin() {
  ABSL_RETURN_IF_ERROR(
      CheckVk(vkResetCommandPool(context_.device(), command_pool_, 0),
              "resetting a command buffer"));
  // Keep what a usual batch needs, and no more.
  for (; descriptor_pools_.size() > 1; descriptor_pools_.pop_back()) {
    vkDestroyDescriptorPool(context_.device(), descriptor_pools_.back(),
                            nullptr);
  }
  if (!descriptor_pools_.empty()) {
    vkResetDescriptorPool(context_.device(), descriptor_pools_[0], 0);
  }
  descriptor_room_ = first_pool_size_;
  scratch_.resize(!scratch_.empty() && scratch_[0]->size() <= kPieceBytes ? 1
                                                                          : 0);
  scratch_used_ = 0;
  previous_ = kTransfer | kCompute;
  bound_pipeline_ = VK_NULL_HANDLE;

  const VkCommandBufferInheritanceInfo nothing{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
  const VkCommandBufferBeginInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
      .flags = use_ == Use::kGraph
                   ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                   : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
      .pInheritanceInfo = &nothing};
  return CheckVk(vkBeginCommandBuffer(commands_, &info),
                 "starting a command buffer");
}

absl::Status Recording::End() {
  return CheckVk(vkEndCommandBuffer(commands_), "ending a command buffer");
}

void Recording::Barrier(VkPipelineStageFlags next) {
  // The one barrier after a command covers all later commands, of either kind.
  const VkMemoryBarrier barrier{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
      .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
      .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  vkCmdPipelineBarrier(commands_, previous_, kTransfer | kCompute, 0, 1,
                       &barrier, 0, nullptr, 0, nullptr);
  previous_ = next;
}

absl::Status Recording::Add(const Work& work) {
  return std::visit(
      absl::Overload{[&](const Fill& fill) { return AddFill(fill); },
                     [&](const Launch& launch) { return AddLaunch(launch); },
                     [&](const Copy& copy) {
                       AddCopy(
                           VulkanBuffer::Of(copy.from).handle(),
                           VulkanBuffer::Of(copy.to).handle(),
                           {copy.from.offset, copy.to.offset, copy.to.size});
                       return absl::OkStatus();
                     }},
      work);
}

void Recording::AddCopy(VkBuffer from, VkBuffer to,
                        const VkBufferCopy& region) {
  if (region.size == 0) return;
  Barrier(kTransfer);
  vkCmdCopyBuffer(commands_, from, to, 1, &region);
}

absl::Status Recording::AddFill(const Fill& fill) {
  // Vulkan fills only whole words, so unaligned ends are copied. A fill with
  // zeros also covers the padding after the buffer, since shaders can read it.
  const VulkanBuffer& buffer = VulkanBuffer::Of(fill.to);
  if (fill.to.size == 0) return absl::OkStatus();
  const uint64_t start = fill.to.offset;
  const uint64_t end = start + fill.to.size == buffer.size() && fill.word == 0
                           ? buffer.padded_size()
                           : start + fill.to.size;
  const uint64_t words_start = std::min((start + 3) / 4 * 4, end);
  const uint64_t words_end = std::max(end / 4 * 4, words_start);
  if (start < words_start || words_end < end) {
    ABSL_ASSIGN_OR_RETURN(const Scratch word, TakeScratch(sizeof fill.word));
    std::memcpy(word.data, &fill.word, sizeof fill.word);
    AddCopy(word.buffer, buffer.handle(),
            {word.offset + (start % 4), start, words_start - start});
    AddCopy(word.buffer, buffer.handle(),
            {word.offset, words_end, end - words_end});
  }
  if (words_start < words_end) {
    Barrier(kTransfer);
    vkCmdFillBuffer(commands_, buffer.handle(), words_start,
                    words_end - words_start, fill.word);
  }
  return absl::OkStatus();
}

absl::Status Recording::AddWrite(const Range& to, const char* from) {
  ABSL_ASSIGN_OR_RETURN(const Scratch staging, TakeScratch(to.size));
  std::copy_n(from, to.size, staging.data);
  AddCopy(staging.buffer, VulkanBuffer::Of(to).handle(),
          {staging.offset, to.offset, to.size});
  return absl::OkStatus();
}

absl::StatusOr<const char*> Recording::AddRead(const Range& from) {
  ABSL_ASSIGN_OR_RETURN(const Scratch staging, TakeScratch(from.size));
  AddCopy(VulkanBuffer::Of(from).handle(), staging.buffer,
          {from.offset, staging.offset, from.size});
  return staging.data;
}

void Recording::AddImageCopy(VkBuffer buffer, VkImage image,
                             const VkBufferImageCopy& region, bool into_image) {
  Barrier(kTransfer);
  if (into_image) {
    vkCmdCopyBufferToImage(commands_, buffer, image, VK_IMAGE_LAYOUT_GENERAL, 1,
                           &region);
  } else {
    vkCmdCopyImageToBuffer(commands_, image, VK_IMAGE_LAYOUT_GENERAL, buffer, 1,
                           &region);
  }
}

void Recording::AddCall(const Recording& graph) {
  Barrier(kTransfer | kCompute);
  vkCmdExecuteCommands(commands_, 1, &graph.commands_);
  bound_pipeline_ = VK_NULL_HANDLE;
}

void Recording::AddTimestamp(VkQueryPool pool, uint32_t query) {
  vkCmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool,
                      query);
}

void Recording::AddTimestampCopy(VkQueryPool pool, uint32_t first,
                                 uint32_t count, const VulkanBuffer& to) {
  Barrier(kTransfer);
  vkCmdCopyQueryPoolResults(commands_, pool, first, count, to.handle(),
                            first * sizeof(uint64_t), sizeof(uint64_t),
                            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

void Recording::AddFenceWrite(const VulkanBuffer& to, uint64_t fence_value) {
  Barrier(kTransfer);
  vkCmdUpdateBuffer(commands_, to.handle(), 0, sizeof fence_value,
                    &fence_value);
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
  vkCmdPipelineBarrier(commands_, kTransfer, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                       &barrier, 0, nullptr, 0, nullptr);
}

absl::Status Recording::AddLaunch(const Launch& launch) {
  const auto& program = *static_cast<const VulkanProgram*>(launch.program);
  ShaderArguments arguments;
  ABSL_RETURN_IF_ERROR(program.Match(launch, arguments));
  if (launch.empty()) return absl::OkStatus();

  const Range* const* next_buffer = arguments.buffers.data();
  const std::string* const* next_scalar = arguments.scalars.data();
  absl::InlinedVector<VkDescriptorBufferInfo, 16> buffers;
  for (const internal::v1::ShaderBinding& binding :
       program.shader().bindings()) {
    if (binding.has_image()) {
      buffers.emplace_back();
      continue;
    }
    if (!binding.has_uniform()) {
      ABSL_ASSIGN_OR_RETURN(buffers.emplace_back(),
                            DescribeStorage(**next_buffer++));
      continue;
    }
    const uint64_t size = std::max<uint64_t>(binding.uniform().size(), 4);
    ABSL_ASSIGN_OR_RETURN(const Scratch block, TakeScratch(size));
    FillBlock(binding.uniform(), next_scalar, block.data);
    buffers.push_back({block.buffer, block.offset, size});
  }
  if (program.pipeline() != bound_pipeline_ || program.image_count() > 0 ||
      !std::ranges::equal(buffers, bound_buffers_, SameBinding)) {
    ABSL_RETURN_IF_ERROR(BindDescriptors(program, buffers, arguments.textures));
    if (program.pipeline() != bound_pipeline_) {
      vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE,
                        program.pipeline());
    }
    bound_pipeline_ = program.pipeline();
    bound_buffers_.assign(buffers.begin(), buffers.end());
  }
  if (const internal::v1::ShaderBlock& push = program.shader().push_constants();
      push.size() > 0) {
    absl::InlinedVector<char, 256> block(push.size());
    FillBlock(push, next_scalar, block.data());
    vkCmdPushConstants(commands_, program.layout(), VK_SHADER_STAGE_COMPUTE_BIT,
                       0, block.size(), block.data());
  }
  Barrier(kCompute);
  vkCmdDispatch(commands_, launch.groups[0], launch.groups[1],
                launch.groups[2]);
  return absl::OkStatus();
}

absl::StatusOr<VkDescriptorBufferInfo> Recording::DescribeStorage(
    const Range& range) {
  if (range.size == 0) {
    // Vulkan has no empty binding. Bind one byte, which for most types is an
    // array of length 0.
    ABSL_ASSIGN_OR_RETURN(const Scratch nothing, TakeScratch(1));
    return VkDescriptorBufferInfo{nothing.buffer, nothing.offset, 1};
  }
  const VulkanBuffer& buffer = VulkanBuffer::Of(range);
  const bool to_end = range.offset + range.size == buffer.size();
  return VkDescriptorBufferInfo{
      buffer.handle(), range.offset,
      to_end ? buffer.padded_size() - range.offset : range.size};
}

absl::Status Recording::BindDescriptors(
    const VulkanProgram& program,
    std::span<const VkDescriptorBufferInfo> buffers,
    std::span<const VulkanTexture* const> textures) {
  if (buffers.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(EnsureDescriptorRoom(program));
  absl::InlinedVector<VkDescriptorSet, 4> sets(program.set_layouts().size());
  const VkDescriptorSetAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
      .descriptorPool = descriptor_pools_.back(),
      .descriptorSetCount = static_cast<uint32_t>(sets.size()),
      .pSetLayouts = program.set_layouts().data()};
  ABSL_RETURN_IF_ERROR(
      CheckVk(vkAllocateDescriptorSets(context_.device(), &info, sets.data()),
              "allocating descriptors", v1::ERROR_REASON_OUT_OF_MEMORY));

  std::vector<VkDescriptorImageInfo> images(textures.size());
  std::ranges::transform(textures, images.begin(), &VulkanTexture::descriptor);
  const VkDescriptorImageInfo* next_image = images.data();
  absl::InlinedVector<VkWriteDescriptorSet, 16> writes;
  for (const internal::v1::ShaderBinding& binding :
       program.shader().bindings()) {
    writes.push_back(
        {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
         .dstSet = sets[binding.set()],
         .dstBinding = binding.binding(),
         .descriptorCount = 1,
         .descriptorType = DescriptorTypeOf(binding),
         .pImageInfo = binding.has_image() ? next_image++ : nullptr,
         .pBufferInfo = &buffers[writes.size()]});
  }
  vkUpdateDescriptorSets(context_.device(), writes.size(), writes.data(), 0,
                         nullptr);
  vkCmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE,
                          program.layout(), 0, sets.size(), sets.data(), 0,
                          nullptr);
  return absl::OkStatus();
}

absl::Status Recording::EnsureDescriptorRoom(const VulkanProgram& program) {
  const DescriptorRoom need{static_cast<uint32_t>(program.set_layouts().size()),
                            program.storage_count(), program.uniform_count(),
                            program.image_count()};
  DescriptorRoom& room = descriptor_room_;
  if (need.sets > room.sets || need.storage > room.storage ||
      need.uniform > room.uniform || need.images > room.images) {
    const DescriptorRoom size{
        need.sets + kSetsPerPool, need.storage + (4 * kSetsPerPool),
        need.uniform + (2 * kSetsPerPool), need.images + kSetsPerPool};
    const std::array sizes = {
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, size.storage},
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, size.uniform},
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_SAMPLER, size.images},
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, size.images},
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, size.images},
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
                             size.images}};
    const VkDescriptorPoolCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = size.sets,
        .poolSizeCount = sizes.size(),
        .pPoolSizes = sizes.data()};
    VkDescriptorPool pool = VK_NULL_HANDLE;
    ABSL_RETURN_IF_ERROR(CheckVk(
        vkCreateDescriptorPool(context_.device(), &info, nullptr, &pool),
        "creating a descriptor pool"));
    if (descriptor_pools_.empty()) first_pool_size_ = size;
    descriptor_pools_.push_back(pool);
    room = size;
  }
  room = {room.sets - need.sets, room.storage - need.storage,
          room.uniform - need.uniform, room.images - need.images};
  return absl::OkStatus();
}

absl::StatusOr<Recording::Scratch> Recording::TakeScratch(uint64_t size) {
  if (scratch_.empty() || scratch_used_ + size > scratch_.back()->size()) {
    ABSL_ASSIGN_OR_RETURN(
        auto block,
        VulkanBuffer::Create(context_, std::max(size, kScratchBlockBytes),
                             MemoryKind::kHost));
    scratch_.push_back(std::move(block));
    scratch_used_ = 0;
  }
  const VulkanBuffer& block = *scratch_.back();
  const uint64_t offset = scratch_used_;
  scratch_used_ +=
      (size + kScratchAlignment - 1) / kScratchAlignment * kScratchAlignment;
  return Scratch{block.handle(), offset, block.pointer() + offset};
}

}  // namespace farshore
