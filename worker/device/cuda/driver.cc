#include "worker/device/cuda/driver.h"

#include <dlfcn.h>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "protocol/errors.h"

namespace farshore {
namespace {

// Errors after which the context is of no more use.
bool IsFault(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
      return true;
    default:
      return false;
  }
}

absl::StatusOr<CudaDriver> LoadDriver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) {
    return absl::NotFoundError(absl::StrCat("no NVIDIA driver: ", dlerror()));
  }

  int version = 0;
  const auto get_version = reinterpret_cast<decltype(&cuDriverGetVersion)>(
      dlsym(library, "cuDriverGetVersion"));
  if (!get_version || get_version(&version) != CUDA_SUCCESS ||
      version < CUDA_VERSION / 1000 * 1000) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the NVIDIA driver has CUDA %d.%d, and Farshore needs %d.0",
        version / 1000, version % 1000 / 10, CUDA_VERSION / 1000));
  }

  CudaDriver driver;
#define FARSHORE_SYMBOL(name) #name
#define FARSHORE_LOAD(name)                              \
  driver.name = reinterpret_cast<decltype(driver.name)>( \
      dlsym(library, FARSHORE_SYMBOL(name)));            \
  if (!driver.name)                                      \
    return absl::NotFoundError("the NVIDIA driver lacks " #name);
  FARSHORE_CUDA_FUNCTIONS(FARSHORE_LOAD)
#undef FARSHORE_LOAD
#undef FARSHORE_SYMBOL
  ABSL_RETURN_IF_ERROR(
      driver.Check(driver.cuInit(0), "starting the NVIDIA driver"));
  return driver;
}

}  // namespace

absl::StatusOr<const CudaDriver*> CudaDriver::Get() {
  static const absl::NoDestructor<absl::StatusOr<CudaDriver>> kDriver(
      LoadDriver());
  if (!kDriver->ok()) return kDriver->status();
  return &**kDriver;
}

absl::StatusOr<CUcontext> CudaDriver::OpenContext(int index) const {
  CUdevice device = 0;
  CUcontext context = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cuDeviceGet(&device, index), "finding the device"));
  ABSL_RETURN_IF_ERROR(
      Check(cuDevicePrimaryCtxRetain(&context, device), "creating a context"));
  ABSL_RETURN_IF_ERROR(Check(cuCtxSetCurrent(context), "binding the context"));
  return context;
}

absl::Status CudaDriver::Explain(CUresult result, std::string_view action,
                                 v1::ErrorReason reason) const {
  const char* name = nullptr;
  const char* text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    reason = v1::ERROR_REASON_OUT_OF_MEMORY;
  }
  if (IsFault(result)) reason = v1::ERROR_REASON_DEVICE_FAULT;
  return Failure(reason, action, ": ", absl::NullSafeStringView(text), " (",
                 absl::NullSafeStringView(name), ")");
}

}  // namespace farshore
