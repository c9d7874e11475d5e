#ifndef FARSHORE_WORKER_TORCH_MODULE_TENSORS_H_
#define FARSHORE_WORKER_TORCH_MODULE_TENSORS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "worker/torch/module/module.h"

namespace farshore::pytorch {

c10::ScalarType DtypeNamed(const std::string& name);
Layout LayoutOf(const at::Tensor& tensor);

// A checked Layout, from which tensors are made quickly.
class TensorMaker {
 public:
  explicit TensorMaker(Layout layout);

  const Layout& layout() const { return layout_; }
  bool defined() const { return !layout_.dtype.empty(); }
  // From a tensor's start to the end of its last element.
  uint64_t extent() const { return extent_; }
  // Whether its elements fill that range.
  bool dense() const;

  // `offset` is in bytes.
  at::Tensor Over(const c10::Storage& storage, uint64_t offset) const;
  at::Tensor OnHost(std::string_view bytes) const;
  // Whether `tensor` has this layout, wherever it is.
  bool Describes(const at::Tensor& tensor) const;
  // Throws unless `tensor` differs in no more than its strides.
  void CheckShapeOf(const at::Tensor& tensor) const;

 private:
  Layout layout_;
  c10::ScalarType dtype_ = c10::ScalarType::Undefined;
  uint64_t extent_ = 0;
};

// These are on the Heap's device.
c10::Storage NewStorage(uint64_t size);
// The storage does not own `data`. Resizing it gives it memory of its own.
c10::Storage BorrowedStorage(char* data, uint64_t size, bool resizable);
at::Tensor BytesOf(const c10::Storage& storage, uint64_t size);

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_TENSORS_H_
