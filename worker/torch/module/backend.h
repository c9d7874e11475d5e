#ifndef FARSHORE_WORKER_TORCH_MODULE_BACKEND_H_
#define FARSHORE_WORKER_TORCH_MODULE_BACKEND_H_

#include <ATen/core/Generator.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "worker/torch/module/heap.h"

namespace farshore::pytorch {

// What differs between PyTorch on CUDA and on the CPU. The base class is the
// CPU's.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual uint64_t FreeBytes() const { return UINT64_MAX; }

  // Runs `work`, and returns whether Capture could take it.
  virtual bool RunAndCheckCapturable(const std::function<void()>& work) {
    work();
    return false;
  }
  // Returns a function that queues what `work` would have, or null if that
  // failed. What `work` allocates lives as long as the function.
  virtual std::function<void()> Capture(const std::function<void()>& /*work*/) {
    return nullptr;
  }
  virtual bool capturing() const { return false; }
};

// These open the Heap, and make libtorch allocate from it.
std::unique_ptr<Backend> OpenCpuBackend(Pool& pool);
std::unique_ptr<Backend> OpenCudaBackend(Pool& pool, int device, void* stream);

// What the module's operations share.
struct Context {
  // Makes the generator on first use.
  at::Generator& GeneratorAt(uint32_t number);

  std::unique_ptr<Backend> backend;
  std::map<uint32_t, at::Generator> generators;
  // Rises with each change of a setting, since those choose kernels.
  uint64_t settings_version = 0;
};

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_BACKEND_H_
