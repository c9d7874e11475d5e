#include "worker/torch/module/heap.h"

#include <string>
#include <utility>

namespace farshore::pytorch {

void Heap::Open(Pool& pool, c10::Device device) {
  instance_ = new Heap(pool, device);
}

void* Heap::AllocateFromPool(size_t size) {
  std::string problem;
  void* data = pool_.Allocate(size, problem);
  TORCH_CHECK_WITH(OutOfMemoryError, data, problem);
  return data;
}

void* Heap::Allocate(size_t size) {
  if (size == 0) return nullptr;
  if (!capturing_) return AllocateFromPool(size);
  GraphMemory::Block block;
  if (const auto fit = capturing_->freed.lower_bound(size);
      fit != capturing_->freed.end() && fit->first <= 2 * size) {
    size = fit->first;
    block = std::move(capturing_->freed.extract(fit).mapped());
  } else {
    block = capturing_->blocks.emplace_back(
        AllocateFromPool(size), [this](void* data) { pool_.Free(data); });
  }
  captured_.emplace(block.get(), Captured{block, size, capturing_});
  return block.get();
}

void Heap::Free(void* data) {
  Heap& heap = Get();
  const auto captured = heap.captured_.find(data);
  if (captured == heap.captured_.end()) {
    // A captured kernel may use memory from before the capture.
    if (heap.capturing_) {
      heap.capturing_->blocks.emplace_back(
          data, [&heap](void* held) { heap.pool_.Free(held); });
    } else if (data) {
      heap.pool_.Free(data);
    }
    return;
  }
  if (heap.capturing_) {
    const auto& [block, size, graph] = captured->second;
    if (graph == heap.capturing_) heap.capturing_->freed.emplace(size, block);
    heap.capturing_->blocks.push_back(block);
  }
  heap.captured_.erase(captured);
}

}  // namespace farshore::pytorch
