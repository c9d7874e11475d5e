#include "worker/device/vulkan/texture.h"

#include <array>

#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "worker/device/vulkan/queue.h"

namespace farshore {
namespace {

constexpr VkImageSubresourceRange kWholeImage{
    .aspectMask = VK_IMAGE_ASPECT_COLOR_BIT, .levelCount = 1, .layerCount = 1};

VkFormat VulkanFormatOf(const TextureFormat& format) {
  // The UINT formats, by bits and channels. In VkFormat, the matching UNORM,
  // SINT and SFLOAT formats are at offsets -4, +1 and +2.
  constexpr std::array<std::array<VkFormat, 3>, 3> kUints = {
      {{VK_FORMAT_R8_UINT, VK_FORMAT_R8G8_UINT, VK_FORMAT_R8G8B8A8_UINT},
       {VK_FORMAT_R16_UINT, VK_FORMAT_R16G16_UINT, VK_FORMAT_R16G16B16A16_UINT},
       {VK_FORMAT_R32_UINT, VK_FORMAT_R32G32_UINT,
        VK_FORMAT_R32G32B32A32_UINT}}};
  constexpr std::array kOffsets = {-4, 0, 1, 2};
  return static_cast<VkFormat>(kUints[format.bits / 16][format.channels / 2] +
                               kOffsets[static_cast<size_t>(format.kind)]);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Texture>> VulkanTexture::Create(
    const VulkanContext& context, VulkanQueue& queue, const TextureSpec& spec) {
  const PhysicalDevice& physical = context.physical();
  VkFormatProperties properties;
  vkGetPhysicalDeviceFormatProperties(physical.handle(),
                                      VulkanFormatOf(spec.format), &properties);
  const VkFormatFeatureFlags needs =
      VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT |
      (spec.writable ? VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT : 0) |
      (spec.linear ? VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT : 0);
  const uint32_t side = physical.limits().maxImageDimension2D;
  if ((properties.optimalTilingFeatures & needs) != needs ||
      spec.width > side || spec.height > side) {
    return Failure(v1::ERROR_REASON_BAD_ARGUMENTS,
                   "the device has no such image, of up to ", side,
                   " texels a side, that is writable or linear as asked");
  }
  auto texture = std::make_unique<VulkanTexture>(context, queue, spec);
  ABSL_RETURN_IF_ERROR(texture->CreateObjects());
  ABSL_ASSIGN_OR_RETURN(Recording * recording, queue.Current());
  const VkImageMemoryBarrier barrier{
      .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
      .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
      .newLayout = VK_IMAGE_LAYOUT_GENERAL,
      .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
      .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
      .image = texture->image_,
      .subresourceRange = kWholeImage};
  vkCmdPipelineBarrier(
      recording->commands(), VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
      VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, nullptr, 0, nullptr, 1, &barrier);
  return texture;
}

VulkanTexture::~VulkanTexture() {
  vkDestroySampler(context_.device(), sampler_, nullptr);
  vkDestroyImageView(context_.device(), view_, nullptr);
  vmaDestroyImage(context_.allocator(), image_, allocation_);
}

absl::Status VulkanTexture::CreateObjects() {
  const auto check = [](VkResult result) {
    return CheckVk(result, "making an image", v1::ERROR_REASON_OUT_OF_MEMORY);
  };
  VkImageCreateInfo image{.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                          .imageType = VK_IMAGE_TYPE_2D,
                          .format = VulkanFormatOf(spec_.format),
                          .extent = {spec_.width, spec_.height, 1},
                          .mipLevels = 1,
                          .arrayLayers = 1,
                          .samples = VK_SAMPLE_COUNT_1_BIT,
                          .usage = VK_IMAGE_USAGE_SAMPLED_BIT |
                                   VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                   VK_IMAGE_USAGE_TRANSFER_DST_BIT};
  if (spec_.writable) image.usage |= VK_IMAGE_USAGE_STORAGE_BIT;
  const VmaAllocationCreateInfo memory{.usage =
                                           VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE};
  ABSL_RETURN_IF_ERROR(check(vmaCreateImage(
      context_.allocator(), &image, &memory, &image_, &allocation_, nullptr)));
  const VkImageViewCreateInfo view{
      .sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
      .image = image_,
      .viewType = VK_IMAGE_VIEW_TYPE_2D,
      .format = image.format,
      .subresourceRange = kWholeImage};
  ABSL_RETURN_IF_ERROR(
      check(vkCreateImageView(context_.device(), &view, nullptr, &view_)));
  const VkFilter filter = spec_.linear ? VK_FILTER_LINEAR : VK_FILTER_NEAREST;
  const VkSamplerCreateInfo sampler{
      .sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
      .magFilter = filter,
      .minFilter = filter,
      .addressModeU = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
      .addressModeV = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE};
  return check(
      vkCreateSampler(context_.device(), &sampler, nullptr, &sampler_));
}

absl::Status VulkanTexture::Move(const Range& range, bool into_image) {
  ABSL_ASSIGN_OR_RETURN(Recording * recording, queue_.Current());
  recording->AddImageCopy(
      VulkanBuffer::Of(range).handle(), image_,
      {.bufferOffset = range.offset,
       .imageSubresource = {.aspectMask = VK_IMAGE_ASPECT_COLOR_BIT,
                            .layerCount = 1},
       .imageExtent = {spec_.width, spec_.height, 1}},
      into_image);
  return absl::OkStatus();
}

}  // namespace farshore
