#ifndef FARSHORE_WORKER_TENSORFLOW_PROCESS_C_API_H_
#define FARSHORE_WORKER_TENSORFLOW_PROCESS_C_API_H_

// The part of TensorFlow's C API that we call. Declared here, since the build
// does not depend on TensorFlow, and so lacks its headers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace farshore::model::tf {

struct Context;
struct ContextOptions;
struct DeviceList;
struct Graph;
struct Handle;
struct Node;
struct Op;
struct Session;
struct SessionOptions;
struct Status;
struct Tensor;

struct Buffer {
  const char* data;
  size_t size;
};

struct Output {
  Node* node;
  int index;
};

// An element of a tensor of strings.
struct String {
  std::array<uint64_t, 3> opaque;
};

// X(result, name, parameters...)
#define FARSHORE_TENSORFLOW_FUNCTIONS(X)                                   \
  X(const char*, TF_Version)                                               \
  X(Buffer*, TF_GetAllOpList)                                              \
  X(void, TF_DeleteBuffer, Buffer*)                                        \
  X(Status*, TF_NewStatus)                                                 \
  X(int, TF_GetCode, const Status*)                                        \
  X(const char*, TF_Message, const Status*)                                \
  X(void, TF_DeleteTensor, Tensor*)                                        \
  X(int, TF_TensorType, const Tensor*)                                     \
  X(int, TF_NumDims, const Tensor*)                                        \
  X(int64_t, TF_Dim, const Tensor*, int)                                   \
  X(size_t, TF_TensorByteSize, const Tensor*)                              \
  X(int64_t, TF_TensorElementCount, const Tensor*)                         \
  X(void*, TF_TensorData, const Tensor*)                                   \
  X(Tensor*, TF_NewTensor, int, const int64_t*, int, void*, size_t,        \
    void (*)(void*, size_t, void*), void*)                                 \
  X(void, TF_StringInit, String*)                                          \
  X(void, TF_StringCopy, String*, const char*, size_t)                     \
  X(void, TF_StringDealloc, String*)                                       \
  X(const char*, TF_StringGetDataPointer, const String*)                   \
  X(size_t, TF_StringGetSize, const String*)                               \
  X(Graph*, TF_NewGraph)                                                   \
  X(void, TF_DeleteGraph, Graph*)                                          \
  X(Node*, TF_GraphOperationByName, Graph*, const char*)                   \
  X(int, TF_OperationNumOutputs, Node*)                                    \
  X(SessionOptions*, TF_NewSessionOptions)                                 \
  X(void, TF_DeleteSessionOptions, SessionOptions*)                        \
  X(Session*, TF_LoadSessionFromSavedModel, const SessionOptions*,         \
    const Buffer*, const char*, const char* const*, int, Graph*, Buffer*,  \
    Status*)                                                               \
  X(void, TF_SessionRun, Session*, const Buffer*, const Output*,           \
    Tensor* const*, int, const Output*, Tensor**, int, const Node* const*, \
    int, Buffer*, Status*)                                                 \
  X(void, TF_DeleteSession, Session*, Status*)                             \
  X(int, TF_DeviceListCount, const DeviceList*)                            \
  X(const char*, TF_DeviceListType, const DeviceList*, int, Status*)       \
  X(void, TF_DeleteDeviceList, DeviceList*)                                \
  X(ContextOptions*, TFE_NewContextOptions)                                \
  X(void, TFE_DeleteContextOptions, ContextOptions*)                       \
  X(Context*, TFE_NewContext, const ContextOptions*, Status*)              \
  X(DeviceList*, TFE_ContextListDevices, Context*, Status*)                \
  X(Handle*, TFE_NewTensorHandle, const Tensor*, Status*)                  \
  X(void, TFE_DeleteTensorHandle, Handle*)                                 \
  X(int, TFE_TensorHandleDataType, Handle*)                                \
  X(Tensor*, TFE_TensorHandleResolve, Handle*, Status*)                    \
  X(Op*, TFE_NewOp, Context*, const char*, Status*)                        \
  X(void, TFE_DeleteOp, Op*)                                               \
  X(void, TFE_OpSetAttrValueProto, const Op*, const char*, const void*,    \
    size_t, Status*)                                                       \
  X(void, TFE_OpAddInput, Op*, Handle*, Status*)                           \
  X(void, TFE_Execute, Op*, Handle**, int*, Status*)

struct Api {
  // Loads the library, and never unloads it.
  static absl::StatusOr<Api> Load(const char* path);

#define FARSHORE_DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  FARSHORE_TENSORFLOW_FUNCTIONS(FARSHORE_DECLARE)
#undef FARSHORE_DECLARE
};

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace farshore::model::tf

#endif  // FARSHORE_WORKER_TENSORFLOW_PROCESS_C_API_H_
