#ifndef FARSHORE_WORKER_SESSION_CHECK_HELD_TENSOR_H_
#define FARSHORE_WORKER_SESSION_CHECK_HELD_TENSOR_H_

#include <cstdint>
#include <memory>

#include "worker/session/check/handle_table.h"
#include "worker/tensor/tensor.h"
#include "worker/tensorflow/tensorflow_process.h"

namespace farshore {

// Set in every tensor's memory key, so that a key never equals a buffer's
// number. See internal::v1::Place.
inline constexpr uint64_t kTensorKeyBit = uint64_t{1} << 63;

inline uint64_t NewTensorKey(HandleTable& handles) {
  return handles.NewAllocation() | kTensorKeyBit;
}

// The object behind a tensor handle.
struct HeldTensor {
  // A tensor that has `size` bytes of memory to itself.
  static std::shared_ptr<HeldTensor> Owning(const tensor::Tensor& tensor,
                                            uint64_t size) {
    return std::make_shared<HeldTensor>(
        tensor,
        Region{.allocation = tensor.key & ~kTensorKeyBit, .size = size});
  }

  v1::TensorInfo Describe(uint32_t number, uint64_t references) const {
    v1::TensorInfo info;
    info.set_tensor(number);
    info.set_dtype(tensor.dtype);
    info.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    info.set_size(region.size);
    info.set_references(references);
    return info;
  }

  tensor::Tensor tensor;
  Region region;
  // The tensor has no memory, since a fused kernel computes it in registers.
  // Its handle outlives its batch only if the batch stops before the release.
  bool fused_away = false;
  std::shared_ptr<const model::Resource> resource;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_HELD_TENSOR_H_
