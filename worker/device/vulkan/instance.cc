#include "worker/device/vulkan/instance.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <tuple>

#include "absl/log/absl_log.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "protocol/errors.h"
#include "worker/device/vulkan/physical_device.h"
#include "worker/signature/spirv_module.h"

namespace farshore {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

// The loader does not search its own prefix for drivers.
void OfferInstalledLavapipe() {
  Dl_info loader{};
  if (!dladdr(dlsym(RTLD_NEXT, "vkCreateInstance"), &loader)) return;
  const std::filesystem::path drivers =
      std::filesystem::path(loader.dli_fname).parent_path() /
      "../share/vulkan/icd.d";
  setenv("VK_ADD_DRIVER_FILES", drivers.c_str(), /*overwrite=*/0);
}

VKAPI_ATTR VkBool32 VKAPI_CALL AbortOnComplaint(
    VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
    const VkDebugUtilsMessengerCallbackDataEXT* data, void*) {
  ABSL_LOG_IF(FATAL, !absl::StrContains(data->pMessage, kWorkgroupLayoutRule))
      << "Vulkan validation: " << data->pMessage;
  return VK_FALSE;
}

std::string ResultName(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of device memory";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "initialisation failed";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "the validation layer is not installed";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver was found (NVIDIA's needs glvnd's libEGL on the "
             "library path; VK_DRIVER_FILES can name its ICD file)";
    default:
      return absl::StrCat("VkResult ", static_cast<int>(result));
  }
}

}  // namespace

absl::Status CheckVk(VkResult result, std::string_view action,
                     v1::ErrorReason reason) {
  if (result == VK_SUCCESS) return absl::OkStatus();
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY ||
      result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
    reason = v1::ERROR_REASON_OUT_OF_MEMORY;
  }
  if (result == VK_ERROR_DEVICE_LOST) reason = v1::ERROR_REASON_DEVICE_FAULT;
  return Failure(reason, action, ": ", ResultName(result));
}

absl::StatusOr<std::unique_ptr<VulkanInstance>> VulkanInstance::Create() {
  OfferInstalledLavapipe();
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
      .pApplicationName = "Farshore",
      .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};

  const bool validate = std::getenv("FARSHORE_VULKAN_VALIDATION") != nullptr;
  const VkBool32 on = VK_TRUE;
  const std::array settings = {
      VkLayerSettingEXT{kValidationLayer, "validate_sync",
                        VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &on},
      VkLayerSettingEXT{kValidationLayer, "syncval_shader_accesses_heuristic",
                        VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &on}};
  const VkLayerSettingsCreateInfoEXT layer_settings{
      .sType = VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT,
      .settingCount = settings.size(),
      .pSettings = settings.data()};
  const std::array extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                 VK_EXT_LAYER_SETTINGS_EXTENSION_NAME};
  if (validate) {
    info.pNext = &layer_settings;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
    info.enabledExtensionCount = extensions.size();
    info.ppEnabledExtensionNames = extensions.data();
  }

  auto self = absl::WrapUnique(new VulkanInstance);
  ABSL_RETURN_IF_ERROR(CheckVk(
      vkCreateInstance(&info, nullptr, &self->instance_), "starting Vulkan"));
  if (validate) {
    const VkDebugUtilsMessengerCreateInfoEXT messenger{
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = AbortOnComplaint};
    const auto create = reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(
        vkGetInstanceProcAddr(self->instance_,
                              "vkCreateDebugUtilsMessengerEXT"));
    ABSL_RETURN_IF_ERROR(
        CheckVk(create(self->instance_, &messenger, nullptr, &self->messenger_),
                "starting validation"));
  }

  // A device is listed twice if its driver is installed twice.
  std::map<std::tuple<bool, std::string>, VkPhysicalDevice> ordered;
  for (VkPhysicalDevice handle : Enumerate<VkPhysicalDevice>(
           vkEnumeratePhysicalDevices, self->instance_)) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(handle, &properties);
    if (properties.apiVersion < VK_API_VERSION_1_3) continue;
    const v1::Device device =
        PhysicalDevice(self->instance_, handle).Describe();
    ordered.try_emplace({device.cpu(), device.uuid()}, handle);
  }
  if (ordered.empty()) {
    return absl::NotFoundError("no Vulkan driver has a device with Vulkan 1.3");
  }
  for (const auto& [key, handle] : ordered) self->devices_.push_back(handle);
  return self;
}

VulkanInstance::~VulkanInstance() {
  if (messenger_) {
    reinterpret_cast<PFN_vkDestroyDebugUtilsMessengerEXT>(
        vkGetInstanceProcAddr(instance_, "vkDestroyDebugUtilsMessengerEXT"))(
        instance_, messenger_, nullptr);
  }
  vkDestroyInstance(instance_, nullptr);
}

}  // namespace farshore
