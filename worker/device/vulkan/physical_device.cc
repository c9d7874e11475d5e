#include "worker/device/vulkan/physical_device.h"

#include <algorithm>
#include <glslang/SPIRV/spirv.hpp11>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "worker/device/vulkan/instance.h"

namespace farshore {
namespace {

using spv::Capability;

template <typename Head, typename Structure>
void Link(Head& head, Structure& structure) {
  structure.pNext = std::exchange(head.pNext, &structure);
}

uint64_t DeviceMemory(VkPhysicalDevice handle) {
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  uint64_t largest = 0;
  for (uint32_t i = 0; i < memory.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = memory.memoryHeaps[i];
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) {
      largest = std::max(largest, heap.size);
    }
  }
  return largest;
}

}  // namespace

PhysicalDevice::PhysicalDevice(VkInstance instance, VkPhysicalDevice handle)
    : instance_(instance), handle_(handle) {
  Link(properties_, properties11_);
  Link(properties_, properties12_);
  Link(properties_, properties13_);
  vkGetPhysicalDeviceProperties2(handle, &properties_);

  const auto available = Enumerate<VkExtensionProperties>(
      vkEnumerateDeviceExtensionProperties, handle, nullptr);
  const auto use_if_available = [&](const char* name, auto& structure) {
    if (std::ranges::none_of(available, [&](const auto& e) {
          return std::string_view(name) == e.extensionName;
        })) {
      return;
    }
    extensions_.push_back(name);
    Link(features_, structure);
  };
  Link(features_, features11_);
  Link(features_, features12_);
  Link(features_, features13_);
  use_if_available(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, atomic_float_);
  use_if_available(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, matrix_);
  use_if_available(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME, bfloat16_);
  use_if_available(VK_KHR_SHADER_CLOCK_EXTENSION_NAME, clock_);
  vkGetPhysicalDeviceFeatures2(handle, &features_);
  // Only debuggers need this, and it can cost speed.
  features12_.bufferDeviceAddressCaptureReplay = VK_FALSE;
}

bool PhysicalDevice::Supports(uint32_t capability) const {
  const auto subgroups = [&](VkSubgroupFeatureFlags flag) {
    return (properties11_.subgroupSupportedOperations & flag) != 0;
  };
  const VkPhysicalDeviceFeatures& core = features_.features;
  const VkPhysicalDeviceVulkan12Properties& floats = properties12_;
  const VkBool32 dot_product = features13_.shaderIntegerDotProduct;
  const std::map<Capability, VkBool32> supported = {
      {Capability::Matrix, VK_TRUE},
      {Capability::Shader, VK_TRUE},
      {Capability::DeviceGroup, VK_TRUE},
      {Capability::ImageQuery, VK_TRUE},
      {Capability::StorageImageExtendedFormats, VK_TRUE},
      {Capability::ImageGatherExtended, core.shaderImageGatherExtended},
      {Capability::StorageImageReadWithoutFormat,
       core.shaderStorageImageReadWithoutFormat},
      {Capability::StorageImageWriteWithoutFormat,
       core.shaderStorageImageWriteWithoutFormat},
      {Capability::Float16, features12_.shaderFloat16},
      {Capability::Float64, core.shaderFloat64},
      {Capability::Int8, features12_.shaderInt8},
      {Capability::Int16, core.shaderInt16},
      {Capability::Int64, core.shaderInt64},
      {Capability::Int64Atomics, features12_.shaderBufferInt64Atomics},
      {Capability::AtomicFloat32AddEXT,
       atomic_float_.shaderBufferFloat32AtomicAdd},
      {Capability::AtomicFloat64AddEXT,
       atomic_float_.shaderBufferFloat64AtomicAdd},
      {Capability::StorageBuffer8BitAccess,
       features12_.storageBuffer8BitAccess},
      {Capability::UniformAndStorageBuffer8BitAccess,
       features12_.uniformAndStorageBuffer8BitAccess},
      {Capability::StoragePushConstant8, features12_.storagePushConstant8},
      {Capability::StorageBuffer16BitAccess,
       features11_.storageBuffer16BitAccess},
      {Capability::UniformAndStorageBuffer16BitAccess,
       features11_.uniformAndStorageBuffer16BitAccess},
      {Capability::StoragePushConstant16, features11_.storagePushConstant16},
      {Capability::VariablePointers, features11_.variablePointers},
      {Capability::VariablePointersStorageBuffer,
       features11_.variablePointersStorageBuffer},
      {Capability::PhysicalStorageBufferAddresses,
       features12_.bufferDeviceAddress},
      {Capability::VulkanMemoryModel, features12_.vulkanMemoryModel},
      {Capability::VulkanMemoryModelDeviceScope,
       features12_.vulkanMemoryModelDeviceScope},
      {Capability::DotProduct, dot_product},
      {Capability::DotProductInputAll, dot_product},
      {Capability::DotProductInput4x8Bit, dot_product},
      {Capability::DotProductInput4x8BitPacked, dot_product},
      {Capability::DenormPreserve, floats.shaderDenormPreserveFloat32},
      {Capability::DenormFlushToZero, floats.shaderDenormFlushToZeroFloat32},
      {Capability::SignedZeroInfNanPreserve,
       floats.shaderSignedZeroInfNanPreserveFloat32},
      {Capability::RoundingModeRTE, floats.shaderRoundingModeRTEFloat32},
      {Capability::RoundingModeRTZ, floats.shaderRoundingModeRTZFloat32},
      {Capability::GroupNonUniform, subgroups(VK_SUBGROUP_FEATURE_BASIC_BIT)},
      {Capability::GroupNonUniformVote,
       subgroups(VK_SUBGROUP_FEATURE_VOTE_BIT)},
      {Capability::GroupNonUniformArithmetic,
       subgroups(VK_SUBGROUP_FEATURE_ARITHMETIC_BIT)},
      {Capability::GroupNonUniformBallot,
       subgroups(VK_SUBGROUP_FEATURE_BALLOT_BIT)},
      {Capability::GroupNonUniformShuffle,
       subgroups(VK_SUBGROUP_FEATURE_SHUFFLE_BIT)},
      {Capability::GroupNonUniformShuffleRelative,
       subgroups(VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT)},
      {Capability::GroupNonUniformClustered,
       subgroups(VK_SUBGROUP_FEATURE_CLUSTERED_BIT)},
      {Capability::GroupNonUniformQuad,
       subgroups(VK_SUBGROUP_FEATURE_QUAD_BIT)},
      {Capability::CooperativeMatrixKHR, matrix_.cooperativeMatrix},
      {Capability::BFloat16TypeKHR, bfloat16_.shaderBFloat16Type},
      {Capability::BFloat16DotProductKHR, bfloat16_.shaderBFloat16DotProduct},
      {Capability::BFloat16CooperativeMatrixKHR,
       bfloat16_.shaderBFloat16CooperativeMatrix},
      {Capability::ShaderClockKHR, clock_.shaderSubgroupClock},
  };
  const auto found = supported.find(static_cast<Capability>(capability));
  return found != supported.end() && found->second != VK_FALSE;
}

void PhysicalDevice::DescribeMatrixShapes(v1::DeviceLimits& limits) const {
  // A shader that uses the shapes has to know the size of its subgroups.
  const bool size_known =
      max_threads_at_subgroup_size() > 0 ||
      properties13_.minSubgroupSize == properties13_.maxSubgroupSize;
  if (!matrix_.cooperativeMatrix || !features12_.vulkanMemoryModel ||
      !size_known) {
    return;
  }
  const auto list =
      reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
          vkGetInstanceProcAddr(
              instance_, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  uint32_t count = 0;
  list(handle_, &count, nullptr);
  std::vector<VkCooperativeMatrixPropertiesKHR> products(
      count, {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  list(handle_, &count, products.data());
  for (const VkCooperativeMatrixPropertiesKHR& product : products) {
    const bool half = product.AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
                      features12_.shaderFloat16;
    const bool bfloat = product.AType == VK_COMPONENT_TYPE_BFLOAT16_KHR &&
                        bfloat16_.shaderBFloat16CooperativeMatrix;
    if (!(half || bfloat) || product.BType != product.AType ||
        product.CType != VK_COMPONENT_TYPE_FLOAT32_KHR ||
        product.ResultType != VK_COMPONENT_TYPE_FLOAT32_KHR ||
        product.scope != VK_SCOPE_SUBGROUP_KHR) {
      continue;
    }
    v1::MatrixShape& shape = *limits.add_matrix_shapes();
    shape.set_dtype(half ? v1::DTYPE_FLOAT16 : v1::DTYPE_BFLOAT16);
    shape.set_rows(product.MSize);
    shape.set_columns(product.NSize);
    shape.set_depth(product.KSize);
  }
}

v1::Device PhysicalDevice::Describe() const {
  const VkPhysicalDeviceProperties& basics = properties_.properties;
  v1::Device info;
  info.set_api(v1::API_VULKAN);
  info.set_name(basics.deviceName);
  info.set_cpu(basics.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU);
  info.set_integrated(basics.deviceType ==
                      VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU);
  info.set_architecture(
      info.cpu()
          ? "cpu"
          : absl::StrFormat("%04x:%04x", basics.vendorID, basics.deviceID));
  info.set_driver(
      absl::StrCat(properties12_.driverName, " ", properties12_.driverInfo));
  info.set_uuid(absl::BytesToHexString(
      {reinterpret_cast<const char*>(properties11_.deviceUUID), VK_UUID_SIZE}));
  info.set_memory(DeviceMemory(handle_));
  info.add_languages(v1::LANGUAGE_GLSL);
  info.add_languages(v1::LANGUAGE_SPIRV);
  info.add_languages(v1::LANGUAGE_WGSL);
  for (const auto& [name, capability] :
       std::initializer_list<std::pair<const char*, Capability>>{
           {"float16", Capability::Float16},
           {"float64", Capability::Float64},
           {"int8", Capability::Int8},
           {"int16", Capability::Int16},
           {"int64", Capability::Int64},
           {"int64_atomics", Capability::Int64Atomics},
           {"float32_atomics", Capability::AtomicFloat32AddEXT},
           {"subgroups", Capability::GroupNonUniformArithmetic},
           {"cooperative_matrix", Capability::CooperativeMatrixKHR}}) {
    if (Supports(static_cast<uint32_t>(capability))) info.add_features(name);
  }

  v1::DeviceLimits& out = *info.mutable_limits();
  // Buffers and bindings are padded to whole words, which must fit too.
  constexpr uint64_t kWholeWords = ~uint64_t{3};
  out.set_max_buffer_size(
      std::min({info.memory(), properties11_.maxMemoryAllocationSize,
                properties13_.maxBufferSize}) &
      kWholeWords);
  out.set_max_binding_size(limits().maxStorageBufferRange & kWholeWords);
  out.set_binding_alignment(limits().minStorageBufferOffsetAlignment);
  out.set_max_buffer_args(std::min(limits().maxPerStageDescriptorStorageBuffers,
                                   limits().maxDescriptorSetStorageBuffers));
  for (uint32_t count : limits().maxComputeWorkGroupCount) {
    out.add_max_groups(count);
  }
  for (uint32_t size : limits().maxComputeWorkGroupSize) {
    out.add_max_threads(size);
  }
  out.set_max_threads_per_group(limits().maxComputeWorkGroupInvocations);
  out.set_max_shared_memory(limits().maxComputeSharedMemorySize);
  out.set_subgroup_size(properties11_.subgroupSize);
  DescribeMatrixShapes(out);
  return info;
}

}  // namespace farshore
