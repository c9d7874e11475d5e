#ifndef FARSHORE_WORKER_DEVICE_CUDA_CUDNN_BACKEND_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CUDNN_BACKEND_H_

// The part of cuDNN 9's backend API that Farshore calls. The build does not
// depend on cuDNN, and so lacks its header. The numbers are those of its ABI.

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/device/cuda/driver.h"
#include "worker/device/cuda/toolkit.h"

namespace farshore::cudnn {

// cudnnBackendDescriptorType_t
enum class Kind : uint8_t {
  kConvolution = 1,
  kEngine = 2,
  kEngineConfig = 3,
  kHeuristics = 4,
  kPlan = 5,
  kForward = 10,
  kBackwardFilter = 11,
  kBackwardData = 12,
  kOperationGraph = 15,
  kVariantPack = 16,
  kTensor = 17,
};

// cudnnBackendAttributeType_t
enum class Type : uint8_t {
  kHandle = 0,
  kDataType = 1,
  kInt64 = 3,
  kFloat = 4,
  kDouble = 5,
  kPointer = 6,
  kConvolutionMode = 7,
  kHeuristicsMode = 8,
  kNumericalNote = 11,
  kDescriptor = 15,
  kBehaviorNote = 19,
};

// A cudnnBackendAttributeName_t, whose elements C++ holds as `Element`.
template <typename Element>
struct Attribute {
  int name;
  Type type;
};

// An attribute and its elements, which it does not own.
struct Setting {
  template <typename Element>
  Setting(Attribute<Element> attribute,
          std::type_identity_t<std::span<const Element>> values)
      : name(attribute.name),
        type(attribute.type),
        count(std::ssize(values)),
        elements(static_cast<const void*>(values.data())) {}
  template <typename Element>
  Setting(Attribute<Element> attribute,
          const std::type_identity_t<Element>& value)
      : Setting(attribute, std::span(&value, 1)) {}

  int name;
  Type type;
  int64_t count;
  const void* elements;
};

using Descriptor = std::unique_ptr<void, int (*)(void*)>;

// The library, which is never unloaded. What cuDNN does not support gives an
// Unimplemented error, and other errors carry a reason.
class Backend {
 public:
  // Creates no context.
  static absl::StatusOr<Backend> Load(CudaCard card);

  // Such as "9.19.0".
  const std::string& version() const { return version_; }
  // The major version of the CUDA that it was built for.
  int toolkit() const { return toolkit_; }

  // Returns a cudnnHandle_t that lasts as long as the process.
  absl::StatusOr<void*> NewHandle(CUstream stream) const;

  // Returns a finalized descriptor.
  absl::StatusOr<Descriptor> Make(
      Kind kind, std::initializer_list<Setting> settings) const;

  // These two return an attribute's first `most` elements.
  template <typename Element>
  absl::StatusOr<std::vector<Element>> Get(const Descriptor& descriptor,
                                           Attribute<Element> attribute,
                                           int most) const {
    std::vector<Element> elements(most);
    const absl::StatusOr<int64_t> count =
        Read(descriptor, attribute.name, attribute.type, most, elements.data());
    if (!count.ok()) return count.status();
    elements.resize(*count);
    return elements;
  }
  absl::StatusOr<std::vector<Descriptor>> GetDescriptors(
      const Descriptor& descriptor, Attribute<void*> attribute, Kind kind,
      int most) const;

  absl::Status Execute(void* handle, const Descriptor& plan,
                       const Descriptor& variant_pack) const;

 private:
  Backend() = default;

  absl::Status Check(int status) const;
  absl::StatusOr<Descriptor> Create(Kind kind) const;
  // Returns how many elements it wrote.
  absl::StatusOr<int64_t> Read(const Descriptor& descriptor, int name,
                               Type type, int64_t most, void* elements) const;

  std::string version_;
  int toolkit_ = 0;
  const char* (*error_string_)(int) = nullptr;
  int (*create_handle_)(void**) = nullptr;
  int (*set_stream_)(void*, CUstream) = nullptr;
  int (*create_)(int, void**) = nullptr;
  int (*destroy_)(void*) = nullptr;
  int (*set_)(void*, int, int, int64_t, const void*) = nullptr;
  int (*get_)(void*, int, int, int64_t, int64_t*, void*) = nullptr;
  int (*finalize_)(void*) = nullptr;
  int (*execute_)(void*, void*, void*) = nullptr;
};

}  // namespace farshore::cudnn

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CUDNN_BACKEND_H_
