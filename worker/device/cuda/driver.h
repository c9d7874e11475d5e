#ifndef FARSHORE_WORKER_DEVICE_CUDA_DRIVER_H_
#define FARSHORE_WORKER_DEVICE_CUDA_DRIVER_H_

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string_view>

#include "absl/status/statusor.h"
#include "farshore/v1/batch.pb.h"

namespace farshore {

// Each function, with the version of CUDA that introduced the form that we
// call. Newer drivers keep older forms, so all drivers run the same code.
// cuda.h renames many of these, here and where they are used.
// clang-format off
#define FARSHORE_CUDA_FUNCTIONS(X)                                            \
  X(cuArray3DCreate, 3020) X(cuArrayDestroy, 2000)                            \
  X(cuCtxSetCurrent, 4000) X(cuCtxSetLimit, 3010)                             \
  X(cuDeviceGet, 2000) X(cuDeviceGetAttribute, 2000)                          \
  X(cuDeviceGetCount, 2000) X(cuDeviceGetName, 2000)                          \
  X(cuDeviceGetUuid, 11040) X(cuDevicePrimaryCtxRetain, 7000)                 \
  X(cuDevicePrimaryCtxRelease, 11000)                                         \
  X(cuDeviceTotalMem, 3020) X(cuEventCreate, 2000)                            \
  X(cuEventDestroy, 4000) X(cuEventElapsedTime, 2000)                         \
  X(cuEventRecord, 2000) X(cuFuncGetAttribute, 2020)                          \
  X(cuFuncSetAttribute, 9000) X(cuGetErrorName, 6000)                         \
  X(cuGetErrorString, 6000) X(cuGraphDestroy, 10000)                          \
  X(cuGraphExecDestroy, 10000) X(cuGraphExecKernelNodeSetParams, 12000)       \
  X(cuGraphInstantiateWithFlags, 11040) X(cuGraphLaunch, 10000)               \
  X(cuInit, 2000) X(cuLaunchKernel, 4000)                                     \
  X(cuLaunchKernelEx, 11060) X(cuLinkAddData, 6050)                           \
  X(cuLinkComplete, 5050) X(cuLinkCreate, 6050)                               \
  X(cuLinkDestroy, 5050) X(cuMemAddressFree, 10020)                           \
  X(cuMemAddressReserve, 10020) X(cuMemAlloc, 3020)                           \
  X(cuMemCreate, 10020) X(cuMemFree, 3020)                                    \
  X(cuMemFreeHost, 2000) X(cuMemHostAlloc, 2020)                              \
  X(cuMemHostGetDevicePointer, 3020) X(cuMemHostRegister, 6050)               \
  X(cuMemHostUnregister, 4000) X(cuMemMap, 10020)                             \
  X(cuMemRelease, 10020) X(cuMemSetAccess, 10020)                             \
  X(cuMemUnmap, 10020) X(cuMemcpy3DAsync, 3020)                               \
  X(cuMemcpyAsync, 4000) X(cuMemcpyDtoHAsync, 3020)                           \
  X(cuMemcpyHtoDAsync, 3020) X(cuMemsetD16Async, 3020)                        \
  X(cuMemsetD32Async, 3020) X(cuMemsetD8Async, 3020)                          \
  X(cuModuleGetFunction, 2000) X(cuModuleGetGlobal, 3020)                     \
  X(cuModuleLoadDataEx, 2010) X(cuModuleUnload, 2000)                         \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) X(cuStreamBeginCapture, 10010)\
  X(cuOccupancyMaxPotentialBlockSize, 6050) X(cuStreamCreate, 2000)           \
  X(cuStreamEndCapture, 10000) X(cuStreamGetCaptureInfo, 11030)               \
  X(cuStreamQuery, 2000) X(cuStreamSynchronize, 2000)                         \
  X(cuStreamUpdateCaptureDependencies, 11030) X(cuStreamWriteValue32, 11070)  \
  X(cuSurfObjectCreate, 5000) X(cuSurfObjectDestroy, 5000)                    \
  X(cuTensorMapEncodeTiled, 12000) X(cuTexObjectCreate, 5000)                 \
  X(cuTexObjectDestroy, 5000)
// clang-format on

// Whether FARSHORE_CUDA_DISABLE lists `feature`: "virtual_memory",
// "stream_writes", "parameter_info" or "shared_contexts". That makes a new
// driver stand in for an old one or a virtual GPU.
bool IsCudaFeatureDisabled(std::string_view feature);

// The CUDA driver, loaded at run time so that one build runs with or without
// it.
struct CudaDriver {
#define FARSHORE_DECLARE(name, version) \
  PFN_##name##_v##version name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  FARSHORE_CUDA_FUNCTIONS(FARSHORE_DECLARE)
  // Null before driver 550.
  FARSHORE_DECLARE(cuFuncGetParamInfo, 12040)
#undef FARSHORE_DECLARE

  // The newest CUDA that it runs, such as 12020.
  int version = 0;

  // Loads and initialises the driver, once.
  static absl::StatusOr<const CudaDriver*> Get();

  // Makes a device's context the calling thread's.
  absl::StatusOr<CUcontext> OpenContext(int index) const;

  // 0 if the driver does not know the attribute.
  int Attribute(CUdevice device, CUdevice_attribute which) const;
  // Such as 90, for sm_90.
  int Architecture(CUdevice device) const;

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
