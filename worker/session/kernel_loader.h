#ifndef FARSHORE_WORKER_SESSION_KERNEL_LOADER_H_
#define FARSHORE_WORKER_SESSION_KERNEL_LOADER_H_

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "farshore/internal/v1/lowered.pb.h"
#include "worker/compile/program_cache.h"
#include "worker/session/staged_range.h"
#include "worker/tensor/step.h"

namespace farshore {

// The ids of the tensor kernels that a session's executor has loaded.
using LoadedKernels = absl::flat_hash_set<uint64_t>;

// Compiles the tensor kernels that a batch needs, and loads them into the
// executor. Its calls block.
struct KernelLoader {
  ProgramCache& programs;
  const v1::Device& device;
  const Tenant& tenant;
  const tensor::KernelSources& sources;
  LoadedKernels& loaded;
  CommandSink& sink;

  // Compiles the missing kernels in parallel, to warm the program cache.
  void Prefetch() const;
  bool HasAllOf(const internal::v1::LoweredStep& step) const;
  absl::Status Load(const internal::v1::LoweredStep& step) const;

 private:
  absl::StatusOr<internal::v1::CompiledProgram> Compile(uint64_t kernel) const;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_KERNEL_LOADER_H_
