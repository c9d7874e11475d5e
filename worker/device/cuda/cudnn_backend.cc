#include "worker/device/cuda/cudnn_backend.h"

#include <dlfcn.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "protocol/errors.h"

namespace farshore::cudnn {
namespace {

constexpr int kMajorVersion = 9;

// The thousands of a cudnnStatus_t.
constexpr int kBadParameter = 2;
constexpr int kNotSupported = 3;
constexpr int kHostAllocationFailed = 4003;
constexpr int kDeviceAllocationFailed = 4004;

template <typename Function>
bool Find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace

absl::StatusOr<Backend> Backend::Load(CudaCard card) {
  // Not libcudnn, which only forwards, and aborts if it cannot load this part.
  absl::StatusOr<void*> library =
      absl::NotFoundError("no cuDNN suits the card");
  for (const int major : ToolkitsFor(card)) {
    if (library.ok()) break;
    library = LoadCudaLibrary("cudnn_graph", major, kMajorVersion);
  }
  ABSL_RETURN_IF_ERROR(library.status());
  Backend self;
  size_t (*get_version)() = nullptr;
  size_t (*get_cuda_version)() = nullptr;
  if (!Find(*library, "cudnnGetVersion", get_version) ||
      !Find(*library, "cudnnGetCudartVersion", get_cuda_version) ||
      !Find(*library, "cudnnGetErrorString", self.error_string_) ||
      !Find(*library, "cudnnCreate", self.create_handle_) ||
      !Find(*library, "cudnnSetStream", self.set_stream_) ||
      !Find(*library, "cudnnBackendCreateDescriptor", self.create_) ||
      !Find(*library, "cudnnBackendDestroyDescriptor", self.destroy_) ||
      !Find(*library, "cudnnBackendSetAttribute", self.set_) ||
      !Find(*library, "cudnnBackendGetAttribute", self.get_) ||
      !Find(*library, "cudnnBackendFinalize", self.finalize_) ||
      !Find(*library, "cudnnBackendExecute", self.execute_)) {
    return absl::NotFoundError("cuDNN lacks a function");
  }
  const size_t version = get_version();
  self.version_ = absl::StrCat(version / 10000, ".", version / 100 % 100, ".",
                               version % 100);
  self.toolkit_ = static_cast<int>(get_cuda_version() / 1000);
  // cuDNN loads cuBLAS by name, and aborts without it.
  ABSL_RETURN_IF_ERROR(LoadCudaLibrary("cublas", self.toolkit_).status());
  return self;
}

absl::Status Backend::Check(int status) const {
  if (status == 0) return absl::OkStatus();
  const std::string message =
      absl::StrCat("cuDNN gives ", error_string_(status));
  // The worker has checked the operation, so a parameter that cuDNN calls bad
  // is one that it does not support.
  if (status / 1000 == kBadParameter || status / 1000 == kNotSupported) {
    return absl::UnimplementedError(message);
  }
  return Failure(
      status == kHostAllocationFailed || status == kDeviceAllocationFailed
          ? v1::ERROR_REASON_OUT_OF_MEMORY
          : v1::ERROR_REASON_BAD_ARGUMENTS,
      message);
}

absl::StatusOr<void*> Backend::NewHandle(CUstream stream) const {
  void* handle = nullptr;
  ABSL_RETURN_IF_ERROR(Check(create_handle_(&handle)));
  ABSL_RETURN_IF_ERROR(Check(set_stream_(handle, stream)));
  return handle;
}

absl::StatusOr<Descriptor> Backend::Create(Kind kind) const {
  void* descriptor = nullptr;
  ABSL_RETURN_IF_ERROR(Check(create_(static_cast<int>(kind), &descriptor)));
  return Descriptor(descriptor, destroy_);
}

absl::StatusOr<Descriptor> Backend::Make(
    Kind kind, std::initializer_list<Setting> settings) const {
  ABSL_ASSIGN_OR_RETURN(Descriptor descriptor, Create(kind));
  for (const Setting& setting : settings) {
    ABSL_RETURN_IF_ERROR(Check(set_(descriptor.get(), setting.name,
                                    static_cast<int>(setting.type),
                                    setting.count, setting.elements)));
  }
  ABSL_RETURN_IF_ERROR(Check(finalize_(descriptor.get())));
  return descriptor;
}

absl::StatusOr<int64_t> Backend::Read(const Descriptor& descriptor, int name,
                                      Type type, int64_t most,
                                      void* elements) const {
  int64_t count = 0;
  ABSL_RETURN_IF_ERROR(Check(get_(
      descriptor.get(), name, static_cast<int>(type), most, &count, elements)));
  return std::min(count, most);
}

absl::StatusOr<std::vector<Descriptor>> Backend::GetDescriptors(
    const Descriptor& descriptor, Attribute<void*> attribute, Kind kind,
    int most) const {
  // cuDNN fills in descriptors that its caller has created.
  std::vector<Descriptor> owned;
  std::vector<void*> pointers;
  for (int i = 0; i < most; ++i) {
    ABSL_ASSIGN_OR_RETURN(Descriptor empty, Create(kind));
    pointers.push_back(owned.emplace_back(std::move(empty)).get());
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t count,
                        Read(descriptor, attribute.name, attribute.type, most,
                             static_cast<void*>(pointers.data())));
  owned.erase(owned.begin() + count, owned.end());
  return owned;
}

absl::Status Backend::Execute(void* handle, const Descriptor& plan,
                              const Descriptor& variant_pack) const {
  return Check(execute_(handle, plan.get(), variant_pack.get()));
}

}  // namespace farshore::cudnn
