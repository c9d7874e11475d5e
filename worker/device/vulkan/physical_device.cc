#include "worker/device/vulkan/physical_device.h"

#include <algorithm>
#include <glslang/SPIRV/spirv.hpp11>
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

PhysicalDevice::PhysicalDevice(VkPhysicalDevice handle) : handle_(handle) {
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
  use_if_available(VK_KHR_SHADER_CLOCK_EXTENSION_NAME, clock_);
  vkGetPhysicalDeviceFeatures2(handle, &features_);
  // Only debuggers need this, and it can cost speed.
  features12_.bufferDeviceAddressCaptureReplay = VK_FALSE;
}

bool PhysicalDevice::Supports(uint32_t capability) const {
  const auto subgroups = [&](VkSubgroupFeatureFlags flag) {
    return (properties11_.subgroupSupportedOperations & flag) != 0;
  };
  const VkPhysicalDeviceVulkan12Properties& floats = properties12_;
  switch (static_cast<Capability>(capability)) {
    case Capability::Matrix:
    case Capability::Shader:
    case Capability::DeviceGroup:
    case Capability::ImageQuery:
    case Capability::StorageImageExtendedFormats:
      return true;
    case Capability::ImageGatherExtended:
      return features_.features.shaderImageGatherExtended;
    case Capability::StorageImageReadWithoutFormat:
      return features_.features.shaderStorageImageReadWithoutFormat;
    case Capability::StorageImageWriteWithoutFormat:
      return features_.features.shaderStorageImageWriteWithoutFormat;
    case Capability::Float16:
      return features12_.shaderFloat16;
    case Capability::Float64:
      return features_.features.shaderFloat64;
    case Capability::Int8:
      return features12_.shaderInt8;
    case Capability::Int16:
      return features_.features.shaderInt16;
    case Capability::Int64:
      return features_.features.shaderInt64;
    case Capability::Int64Atomics:
      return features12_.shaderBufferInt64Atomics;
    case Capability::AtomicFloat32AddEXT:
      return atomic_float_.shaderBufferFloat32AtomicAdd;
    case Capability::AtomicFloat64AddEXT:
      return atomic_float_.shaderBufferFloat64AtomicAdd;
    case Capability::StorageBuffer8BitAccess:
      return features12_.storageBuffer8BitAccess;
    case Capability::UniformAndStorageBuffer8BitAccess:
      return features12_.uniformAndStorageBuffer8BitAccess;
    case Capability::StoragePushConstant8:
      return features12_.storagePushConstant8;
    case Capability::StorageBuffer16BitAccess:
      return features11_.storageBuffer16BitAccess;
    case Capability::UniformAndStorageBuffer16BitAccess:
      return features11_.uniformAndStorageBuffer16BitAccess;
    case Capability::StoragePushConstant16:
      return features11_.storagePushConstant16;
    case Capability::VariablePointers:
      return features11_.variablePointers;
    case Capability::VariablePointersStorageBuffer:
      return features11_.variablePointersStorageBuffer;
    case Capability::PhysicalStorageBufferAddresses:
      return features12_.bufferDeviceAddress;
    case Capability::VulkanMemoryModel:
      return features12_.vulkanMemoryModel;
    case Capability::VulkanMemoryModelDeviceScope:
      return features12_.vulkanMemoryModelDeviceScope;
    case Capability::DotProduct:
    case Capability::DotProductInputAll:
    case Capability::DotProductInput4x8Bit:
    case Capability::DotProductInput4x8BitPacked:
      return features13_.shaderIntegerDotProduct;
    case Capability::DenormPreserve:
      return floats.shaderDenormPreserveFloat32;
    case Capability::DenormFlushToZero:
      return floats.shaderDenormFlushToZeroFloat32;
    case Capability::SignedZeroInfNanPreserve:
      return floats.shaderSignedZeroInfNanPreserveFloat32;
    case Capability::RoundingModeRTE:
      return floats.shaderRoundingModeRTEFloat32;
    case Capability::RoundingModeRTZ:
      return floats.shaderRoundingModeRTZFloat32;
    case Capability::GroupNonUniform:
      return subgroups(VK_SUBGROUP_FEATURE_BASIC_BIT);
    case Capability::GroupNonUniformVote:
      return subgroups(VK_SUBGROUP_FEATURE_VOTE_BIT);
    case Capability::GroupNonUniformArithmetic:
      return subgroups(VK_SUBGROUP_FEATURE_ARITHMETIC_BIT);
    case Capability::GroupNonUniformBallot:
      return subgroups(VK_SUBGROUP_FEATURE_BALLOT_BIT);
    case Capability::GroupNonUniformShuffle:
      return subgroups(VK_SUBGROUP_FEATURE_SHUFFLE_BIT);
    case Capability::GroupNonUniformShuffleRelative:
      return subgroups(VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT);
    case Capability::GroupNonUniformClustered:
      return subgroups(VK_SUBGROUP_FEATURE_CLUSTERED_BIT);
    case Capability::GroupNonUniformQuad:
      return subgroups(VK_SUBGROUP_FEATURE_QUAD_BIT);
    case Capability::CooperativeMatrixKHR:
      return matrix_.cooperativeMatrix;
    case Capability::ShaderClockKHR:
      return clock_.shaderSubgroupClock;
    default:
      return false;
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
  return info;
}

}  // namespace farshore
