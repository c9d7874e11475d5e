// Compiled only for a libtorch that has CUDA.

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/cuda/CUDAPluggableAllocator.h>

#include <algorithm>
#include <memory>

#include "worker/torch/module/backend.h"

namespace farshore::pytorch {
namespace {

using torch::cuda::CUDAPluggableAllocator::CUDAPluggableAllocator;

// The interface gains methods with each release, and the pluggable allocator
// has them all. These are the ones that operators call.
class CudaAllocator final : public CUDAPluggableAllocator {
 public:
  explicit CudaAllocator(const Backend& backend)
      : CUDAPluggableAllocator(nullptr, nullptr), backend_(backend) {}

  c10::DataPtr allocate(size_t size) override {
    return Heap::Get().AllocateOwned(size);
  }
  c10::DeleterFnPtr raw_deleter() const override { return &Heap::Free; }
  void* raw_alloc(size_t size) override { return Heap::Get().Allocate(size); }
  void* raw_alloc_with_stream(size_t size, cudaStream_t) override {
    return raw_alloc(size);
  }
  void raw_delete(void* data) override { Heap::Free(data); }
  // cuDNN's benchmarks size their workspace by this.
  void cacheInfo(c10::DeviceIndex, size_t* largest_block) override {
    *largest_block =
        std::min(backend_.FreeBytes(), Heap::Get().pool().Available());
  }

 private:
  const Backend& backend_;
};

class WarningCounter final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    synchronizing += warning.msg().find("synchronizing") != std::string::npos;
  }

  int synchronizing = 0;
};

class CudaBackend final : public Backend {
 public:
  uint64_t FreeBytes() const override {
    size_t free = 0;
    size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return free;
  }

  bool RunAndCheckCapturable(const std::function<void()>& work) override {
    WarningCounter counter;
    const c10::WarningUtils::WarningHandlerGuard guard(&counter);
    auto& state = c10::cuda::warning_state();
    state.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_WARN);
    const auto restore = c10::make_scope_exit([&] {
      state.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_DISABLED);
    });
    work();
    return counter.synchronizing == 0;
  }

  std::function<void()> Capture(const std::function<void()>& work) override {
    auto captured = std::make_shared<Captured>();
    if (!TryCapture(*captured, work)) {
      // A capture that broke off leaves the generator unusable until one ends.
      Captured empty;
      TryCapture(empty, [] {});
      return nullptr;
    }
    return [captured] { captured->graph.replay(); };
  }

  bool capturing() const override { return capturing_; }

 private:
  struct Captured {
    GraphMemory memory;
    at::cuda::CUDAGraph graph;
  };

  bool TryCapture(Captured& captured, const std::function<void()>& work) {
    // capture_begin writes to new memory, which queued work may still use.
    c10::cuda::getCurrentCUDAStream().synchronize();
    // Another thread of the executor queries the session's stream, which would
    // break a capture there.
    const c10::cuda::CUDAStreamGuard guard(capture_stream_);
    bool succeeded = true;
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (...) {
        succeeded = false;
      }
    };
    attempt([&] {
      captured.graph.capture_begin({0, 0}, cudaStreamCaptureModeRelaxed);
    });
    if (!succeeded) return false;
    Heap::Get().set_capturing(&captured.memory);
    capturing_ = true;
    attempt(work);
    capturing_ = false;
    Heap::Get().set_capturing(nullptr);
    attempt([&] { captured.graph.capture_end(); });
    cudaGetLastError();
    // What capture_begin queued there has to precede the session's later work.
    capture_stream_.synchronize();
    return succeeded;
  }

  const c10::cuda::CUDAStream capture_stream_ = c10::cuda::getStreamFromPool();
  bool capturing_ = false;
};

}  // namespace

std::unique_ptr<Backend> OpenCudaBackend(Pool& pool, int device, void* stream) {
  const auto index = static_cast<c10::DeviceIndex>(device);
  Heap::Open(pool, {c10::kCUDA, index});
  c10::cuda::set_device(index);
  auto backend = std::make_unique<CudaBackend>();
  const auto allocator = std::make_shared<CudaAllocator>(*backend);
  torch::cuda::CUDAPluggableAllocator::changeCurrentAllocator(allocator);
  c10::SetAllocator(c10::kCUDA, allocator.get(), /*priority=*/UINT8_MAX);
  at::globalContext().lazyInitDevice(c10::kCUDA);
  c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromExternal(
      static_cast<cudaStream_t>(stream), index));
  return backend;
}

}  // namespace farshore::pytorch
