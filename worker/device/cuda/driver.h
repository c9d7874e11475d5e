#ifndef FARSHORE_WORKER_DEVICE_CUDA_DRIVER_H_
#define FARSHORE_WORKER_DEVICE_CUDA_DRIVER_H_

#include <cuda.h>

#include <string_view>

#include "absl/status/statusor.h"
#include "farshore/v1/batch.pb.h"

namespace farshore {

// cuda.h maps most of these names to versioned ones, here and where they are
// used.
// clang-format off
#define FARSHORE_CUDA_FUNCTIONS(X)                                           \
  X(cuCtxSetCurrent) X(cuDeviceGet) X(cuDeviceGetAttribute)                  \
  X(cuDeviceGetCount) X(cuDeviceGetName)                                     \
  X(cuDeviceGetUuid) X(cuDevicePrimaryCtxRetain) X(cuDeviceTotalMem)         \
  X(cuDriverGetVersion) X(cuEventCreate) X(cuEventDestroy)                   \
  X(cuEventElapsedTime) X(cuEventRecord) X(cuFuncGetAttribute)               \
  X(cuFuncGetParamInfo) X(cuFuncLoad) X(cuFuncSetAttribute)                  \
  X(cuGetErrorName) X(cuGetErrorString) X(cuGraphDestroy)                    \
  X(cuGraphExecDestroy) X(cuGraphExecKernelNodeSetParams)                    \
  X(cuGraphInstantiate) X(cuGraphLaunch) X(cuInit) X(cuLaunchKernel)         \
  X(cuMemAlloc) X(cuMemFree) X(cuMemFreeHost) X(cuMemHostAlloc)              \
  X(cuMemAddressReserve) X(cuMemAddressFree) X(cuMemCreate) X(cuMemRelease)  \
  X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess)                                \
  X(cuMemHostGetDevicePointer) X(cuMemHostRegister) X(cuMemHostUnregister)   \
  X(cuMemcpyAsync) X(cuMemcpyDtoHAsync)                                      \
  X(cuMemcpyHtoDAsync) X(cuMemsetD16Async) X(cuMemsetD32Async)               \
  X(cuMemsetD8Async) X(cuModuleGetFunction) X(cuModuleLoadDataEx)            \
  X(cuModuleUnload) X(cuStreamBeginCapture) X(cuStreamCreate)                \
  X(cuStreamEndCapture) X(cuStreamGetCaptureInfo) X(cuStreamQuery)           \
  X(cuStreamSynchronize) X(cuStreamWriteValue64) X(cuModuleGetGlobal)        \
  X(cuLinkCreate) X(cuLinkAddData) X(cuLinkComplete) X(cuLinkDestroy)      \
  X(cuStreamUpdateCaptureDependencies) X(cuArray3DCreate) X(cuArrayDestroy)  \
  X(cuMemcpy3DAsync) X(cuSurfObjectCreate) X(cuSurfObjectDestroy)            \
  X(cuTexObjectCreate) X(cuTexObjectDestroy)
// clang-format on

// The CUDA driver, loaded at run time so that one build runs with or without
// it.
struct CudaDriver {
#define FARSHORE_DECLARE(name) \
  decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  FARSHORE_CUDA_FUNCTIONS(FARSHORE_DECLARE)
#undef FARSHORE_DECLARE

  // Loads and initialises the driver, once.
  static absl::StatusOr<const CudaDriver*> Get();

  // Makes a device's context the calling thread's.
  absl::StatusOr<CUcontext> OpenContext(int index) const;

  // Turns `result` into a batch's error with `reason`. Out-of-memory errors and
  // faults keep their own reasons.
  absl::Status Check(
      CUresult result, std::string_view action,
      v1::ErrorReason reason = v1::ERROR_REASON_DEVICE_FAULT) const {
    return result == CUDA_SUCCESS ? absl::OkStatus()
                                  : Explain(result, action, reason);
  }

 private:
  absl::Status Explain(CUresult result, std::string_view action,
                       v1::ErrorReason reason) const;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_DRIVER_H_
