#ifndef FARSHORE_WORKER_TORCH_TORCH_MEMORY_H_
#define FARSHORE_WORKER_TORCH_TORCH_MEMORY_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "worker/executor/objects.h"
#include "worker/torch/module/module.h"

namespace farshore {

// Gives libtorch memory from the session's own, so that outputs and workspaces
// count towards its budget, and an output becomes a buffer without a copy.
//
// libtorch's threads may call the Pool's methods while the executor's thread is
// in the module. The others are for the executor's thread.
class TorchMemory final : public pytorch::Pool {
 public:
  TorchMemory(Device& device, Objects& objects)
      : device_(device), objects_(objects) {}

  void* Allocate(size_t size, std::string& problem) override;
  void Free(void* data) override;
  uint64_t Available() override;

  bool on_cpu() const { return device_.cuda_stream() == nullptr; }
  MemoryKind kind() const {
    return on_cpu() ? MemoryKind::kHost : MemoryKind::kDevice;
  }

  // The memory holds nothing of another session's, if tenants share the worker.
  absl::StatusOr<Objects::View> New(uint64_t size, bool zeroed = false);
  // Shares memory that libtorch holds. Null gives an empty allocation.
  absl::StatusOr<Objects::View> Share(void* data);

 private:
  Device& device_;
  Objects& objects_;
  absl::Mutex mu_;
  absl::flat_hash_map<void*, Objects::View> lent_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_TORCH_TORCH_MEMORY_H_
