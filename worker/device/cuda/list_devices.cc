#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "worker/device/backends.h"
#include "worker/device/cuda/cublas.h"
#include "worker/device/cuda/cuda_memory.h"
#include "worker/device/cuda/cudnn.h"
#include "worker/device/cuda/driver.h"

namespace farshore {
namespace {

// What a kernel's parameters may add up to.
constexpr uint32_t kMaxParameterBytes = 32764;

// Adds the libraries and the tensor cores that the card can use.
void DescribeTensorSupport(v1::Device& info) {
  const CudaCard card = CudaCard::Of(info);
  for (const auto& [feature, version] :
       {std::pair("cublas", Cublas::Version(card)),
        {"cudnn", Cudnn::Version(card)}}) {
    if (version.empty()) continue;
    info.add_features(feature);
    absl::StrAppend(info.mutable_libraries(),
                    info.libraries().empty() ? "" : ", ", version);
  }
  for (const auto& [dtype, oldest_architecture] :
       {std::pair(v1::DTYPE_FLOAT16, 70), {v1::DTYPE_BFLOAT16, 80}}) {
    if (card.architecture < oldest_architecture) continue;
    v1::MatrixShape& shape = *info.mutable_limits()->add_matrix_shapes();
    shape.set_dtype(dtype);
    shape.set_rows(16);
    shape.set_columns(16);
    shape.set_depth(16);
  }
}

absl::StatusOr<v1::Device> Describe(const CudaDriver& cu, int index) {
  CUdevice device = 0;
  std::array<char, 256> name{};
  CUuuid uuid{};
  size_t memory = 0;
  ABSL_RETURN_IF_ERROR(
      cu.Check(cu.cuDeviceGet(&device, index), "finding a device"));
  ABSL_RETURN_IF_ERROR(cu.Check(
      cu.cuDeviceGetName(name.data(), name.size(), device), "naming a device"));
  ABSL_RETURN_IF_ERROR(
      cu.Check(cu.cuDeviceGetUuid(&uuid, device), "identifying a device"));
  ABSL_RETURN_IF_ERROR(
      cu.Check(cu.cuDeviceTotalMem(&memory, device), "sizing a device"));
  const auto attribute = [&](CUdevice_attribute which) {
    return cu.Attribute(device, which);
  };
  const int architecture = cu.Architecture(device);

  v1::Device info;
  info.set_api(v1::API_CUDA);
  info.set_name(name.data());
  info.set_architecture(absl::StrCat("sm_", architecture));
  info.set_driver(
      absl::StrCat("CUDA ", cu.version / 1000, ".", cu.version % 1000 / 10));
  info.set_uuid(absl::BytesToHexString({uuid.bytes, sizeof uuid.bytes}));
  info.set_memory(memory);
  info.set_integrated(attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0);
  for (v1::Language language :
       {v1::LANGUAGE_CUDA, v1::LANGUAGE_PTX, v1::LANGUAGE_CUBIN}) {
    info.add_languages(language);
  }
  info.set_clock_khz(attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE));
  info.set_memory_clock_khz(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE));
  info.set_memory_bus_bits(
      attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
  // Every card from Pascal on has these.
  for (const char* feature :
       {"float16", "float64", "int8", "int16", "int64", "int64_atomics",
        "float32_atomics", "subgroups"}) {
    info.add_features(feature);
  }
  if (architecture >= 70) info.add_features("cooperative_matrix");
  for (const auto& [feature, which] :
       {std::pair("cooperative_launch", CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH),
        {"clusters", CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH},
        {"tensor_maps", CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED}}) {
    if (attribute(which) != 0) info.add_features(feature);
  }
  DescribeTensorSupport(info);

  if (HasFixedAddresses(cu, device)) info.add_features("fixed_addresses");

  v1::DeviceLimits& limits = *info.mutable_limits();
  limits.set_max_buffer_size(memory);
  limits.set_max_binding_size(memory);
  limits.set_binding_alignment(1);
  limits.set_max_buffer_args(kMaxParameterBytes / sizeof(CUdeviceptr));
  for (auto which :
       {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z}) {
    limits.add_max_groups(attribute(which));
  }
  for (auto which : {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                     CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                     CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z}) {
    limits.add_max_threads(attribute(which));
  }
  limits.set_max_threads_per_group(
      attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
  limits.set_max_shared_memory(
      attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  limits.set_subgroup_size(attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE));
  limits.set_multiprocessors(
      attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  limits.set_max_registers(
      attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK));
  if (const int mode = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
      mode != CU_COMPUTEMODE_DEFAULT ||
      IsCudaFeatureDisabled("shared_contexts")) {
    limits.set_max_sessions(mode == CU_COMPUTEMODE_PROHIBITED ? 0 : 1);
  }
  return info;
}

}  // namespace

absl::StatusOr<std::vector<v1::Device>> ListCudaDevices() {
  ABSL_ASSIGN_OR_RETURN(const CudaDriver* cu, CudaDriver::Get());
  int count = 0;
  ABSL_RETURN_IF_ERROR(
      cu->Check(cu->cuDeviceGetCount(&count), "counting devices"));
  if (count == 0) {
    return absl::NotFoundError("the NVIDIA driver sees no device");
  }
  std::vector<v1::Device> devices;
  for (int index = 0; index < count; ++index) {
    ABSL_ASSIGN_OR_RETURN(devices.emplace_back(), Describe(*cu, index));
  }
  return devices;
}

}  // namespace farshore
