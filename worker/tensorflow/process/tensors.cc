#include "worker/tensorflow/process/tensors.h"

#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace farshore::model {
namespace {

constexpr int kTfVariant = 21;

// The memory behind a TensorFlow tensor, which calls Delete when done with it.
struct Storage {
  static void Delete(void* /*data*/, size_t /*size*/, void* self) {
    const std::unique_ptr<Storage> storage(static_cast<Storage*>(self));
    for (tf::String& each : storage->strings) {
      storage->api.TF_StringDealloc(&each);
    }
  }

  const tf::Api& api;
  std::string bytes;
  std::vector<tf::String> strings;
};

std::vector<tf::String> CopyStrings(const tf::Api& api,
                                    std::string_view bytes) {
  std::vector<tf::String> strings;
  for (uint32_t size = 0; !bytes.empty(); bytes.remove_prefix(size)) {
    std::memcpy(&size, bytes.data(), sizeof size);
    bytes.remove_prefix(sizeof size);
    tf::String& each = strings.emplace_back();
    api.TF_StringInit(&each);
    const std::string_view text = bytes.substr(0, size);
    api.TF_StringCopy(&each, text.data(), text.size());
  }
  return strings;
}

}  // namespace

tf::Owned<tf::Tensor> ToTensorFlow(const tf::Api& api, HostTensor tensor) {
  auto storage = std::make_unique<Storage>(api);
  std::span<std::byte> data;
  if (tensor.dtype == kTfString) {
    storage->strings = CopyStrings(api, tensor.bytes);
    data = std::as_writable_bytes(std::span(storage->strings));
  } else {
    storage->bytes = std::move(tensor.bytes);
    data = std::as_writable_bytes(std::span(storage->bytes));
  }
  return {api.TF_NewTensor(static_cast<int>(tensor.dtype), tensor.shape.data(),
                           static_cast<int>(tensor.shape.size()), data.data(),
                           data.size(), &Storage::Delete, storage.release()),
          api.TF_DeleteTensor};
}

absl::StatusOr<HostTensor> FromTensorFlow(const tf::Api& api,
                                          const tf::Tensor* tensor) {
  HostTensor copy{.dtype = api.TF_TensorType(tensor)};
  if (copy.dtype == kTfResource || copy.dtype == kTfVariant) {
    return absl::InvalidArgumentError(
        "a result is a resource or a variant, which cannot leave TensorFlow");
  }
  for (int axis = 0; axis < api.TF_NumDims(tensor); ++axis) {
    copy.shape.push_back(api.TF_Dim(tensor, axis));
  }
  const void* data = api.TF_TensorData(tensor);
  if (copy.dtype != kTfString) {
    copy.bytes = std::string_view(static_cast<const char*>(data),
                                  api.TF_TensorByteSize(tensor));
    return copy;
  }
  for (const tf::String& each : std::span(static_cast<const tf::String*>(data),
                                          api.TF_TensorElementCount(tensor))) {
    const auto size = static_cast<uint32_t>(api.TF_StringGetSize(&each));
    copy.bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
    copy.bytes.append(api.TF_StringGetDataPointer(&each),
                      api.TF_StringGetSize(&each));
  }
  return copy;
}

}  // namespace farshore::model
