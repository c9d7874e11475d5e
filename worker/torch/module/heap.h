#ifndef FARSHORE_WORKER_TORCH_MODULE_HEAP_H_
#define FARSHORE_WORKER_TORCH_MODULE_HEAP_H_

#include <c10/core/Allocator.h>

#include <cstddef>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "worker/torch/module/module.h"

namespace farshore::pytorch {

// The memory of one CUDA graph, whose kernels keep the addresses that they were
// captured with. It goes back to the pool with the last reference, so a block
// that outlives the capture, such as cuBLAS's workspace, stays valid.
struct GraphMemory {
  using Block = std::shared_ptr<void>;

  std::vector<Block> blocks;
  // By size. Only the graph's later kernels may reuse these.
  std::multimap<size_t, Block> freed;
};

// Where all of libtorch's memory on the device comes from. There is one, since
// libtorch frees through a plain function.
class Heap {
 public:
  static void Open(Pool& pool, c10::Device device);
  static Heap& Get() { return *instance_; }

  c10::Device device() const { return device_; }
  Pool& pool() const { return pool_; }

  // Throws c10::OutOfMemoryError. A size of 0 gives null.
  void* Allocate(size_t size);
  static void Free(void* data);
  c10::DataPtr AllocateOwned(size_t size) {
    void* data = Allocate(size);
    return {data, data, &Free, device_};
  }

  // Until it is reset to null, allocations belong to `memory`. CUDA only, where
  // a single thread allocates.
  void set_capturing(GraphMemory* memory) { capturing_ = memory; }

 private:
  struct Captured {
    GraphMemory::Block block;
    size_t size;
    const GraphMemory* graph;
  };

  Heap(Pool& pool, c10::Device device) : pool_(pool), device_(device) {}

  void* AllocateFromPool(size_t size);

  // NOLINTNEXTLINE(readability-identifier-naming): a private static member.
  static inline Heap* instance_ = nullptr;
  Pool& pool_;
  const c10::Device device_;
  GraphMemory* capturing_ = nullptr;
  // Graphs' blocks that libtorch still holds.
  std::unordered_map<void*, Captured> captured_;
};

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_HEAP_H_
