#include "worker/session/kernel_loader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "common/threads/parallel.h"
#include "protocol/errors.h"
#include "worker/tensor/dialect.h"

namespace farshore {
namespace {

constexpr size_t kMostLoadedKernels = 4096;
constexpr size_t kPrefetchingThreads = 8;

bool IsForLibrary(const internal::v1::LoweredLaunch& launch) {
  return launch.has_product() || launch.has_convolution();
}

}  // namespace

absl::StatusOr<internal::v1::CompiledProgram> KernelLoader::Compile(
    uint64_t kernel) const {
  return programs.Get(tenant, device,
                      tensor::CompileRequestFor(device, sources.at(kernel)),
                      [&] { return sink.stopped(); });
}

void KernelLoader::Prefetch() const {
  std::vector<uint64_t> missing;
  for (const auto& [kernel, source] : sources) {
    if (!loaded.contains(kernel)) missing.push_back(kernel);
  }
  if (missing.size() < 2) return;
  // Load meets any error again, and reports it at the right operation.
  ParallelFor(missing.size(), kPrefetchingThreads, [&](size_t i) {
    return Compile(missing[i]).status();
  }).IgnoreError();
}

bool KernelLoader::HasAllOf(const internal::v1::LoweredStep& step) const {
  return std::ranges::all_of(step.launches(), [&](const auto& launch) {
    return IsForLibrary(launch) || loaded.contains(launch.kernel());
  });
}

absl::Status KernelLoader::Load(const internal::v1::LoweredStep& step) const {
  if (loaded.size() >= kMostLoadedKernels) loaded.clear();
  for (const internal::v1::LoweredLaunch& launch : step.launches()) {
    if (IsForLibrary(launch) || loaded.contains(launch.kernel())) continue;
    absl::StatusOr<internal::v1::CompiledProgram> compiled =
        Compile(launch.kernel());
    const std::string label =
        launch.label().empty() ? "a kernel for tensors" : launch.label();
    ABSL_RETURN_IF_ERROR(InContext(label, compiled.status()));
    compiled->clear_ptx();
    if (compiled->has_shader()) {
      compiled->mutable_shader()->set_takes_addresses(true);
    }
    internal::v1::Command command;
    command.set_first_op(step.op());
    internal::v1::LoadProgram& load = *command.mutable_load_program();
    load.set_kernel(launch.kernel());
    load.set_label(label);
    load.set_forget_kernels(loaded.empty());
    *load.mutable_compiled() = *std::move(compiled);
    ABSL_RETURN_IF_ERROR(sink.Run(std::move(command)));
    loaded.insert(launch.kernel());
  }
  return absl::OkStatus();
}

}  // namespace farshore
