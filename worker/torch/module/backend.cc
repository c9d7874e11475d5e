#include "worker/torch/module/backend.h"

#include <ATen/Context.h>
#include <c10/core/CPUAllocator.h>

namespace farshore::pytorch {
namespace {

class CpuAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    return Heap::Get().AllocateOwned(size);
  }
  c10::DeleterFnPtr raw_deleter() const override { return &Heap::Free; }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }
};

}  // namespace

std::unique_ptr<Backend> OpenCpuBackend(Pool& pool) {
  Heap::Open(pool, c10::kCPU);
  c10::SetCPUAllocator(new CpuAllocator, /*priority=*/UINT8_MAX);
  return std::make_unique<Backend>();
}

at::Generator& Context::GeneratorAt(uint32_t number) {
  at::Generator& generator = generators[number];
  if (!generator.defined()) {
    const at::Generator& standard =
        at::globalContext().defaultGenerator(Heap::Get().device());
    generator = number == 0 ? standard : standard.clone();
    generator.set_current_seed(c10::default_rng_seed_val);
  }
  return generator;
}

}  // namespace farshore::pytorch
