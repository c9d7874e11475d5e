#include "worker/torch/torch_memory.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"

namespace farshore {

void* TorchMemory::Allocate(size_t size, std::string& problem) {
  const absl::MutexLock lock(mu_);
  absl::StatusOr<Objects::View> view = New(size);
  if (!view.ok()) {
    problem = view.status().message();
    return nullptr;
  }
  void* data = view->owner->pointer();
  lent_.emplace(data, *std::move(view));
  return data;
}

void TorchMemory::Free(void* data) {
  const absl::MutexLock lock(mu_);
  lent_.erase(data);
}

uint64_t TorchMemory::Available() {
  const absl::MutexLock lock(mu_);
  const internal::v1::Configure& limits = objects_.limits();
  const uint64_t limit =
      std::min(limits.memory_limit(),
               on_cpu() ? limits.host_memory_limit() : UINT64_MAX);
  return limit - std::min(limit, objects_.memory_used());
}

absl::StatusOr<Objects::View> TorchMemory::New(uint64_t size, bool zeroed) {
  ABSL_ASSIGN_OR_RETURN(Objects::View view,
                        objects_.NewMemory({size, kind(), Purpose::kTensor}));
  // Memory at fixed addresses was zeroed when it was mapped. Zeroing it for
  // each output would double the launches.
  zeroed |= objects_.limits().clear_all() && view.owner->fixed_address() == 0;
  if (zeroed && on_cpu()) {
    std::fill_n(view.owner->pointer(), size, 0);
  } else if (zeroed) {
    ABSL_RETURN_IF_ERROR(device_.Run(Fill{.to = view.range}));
  }
  return view;
}

absl::StatusOr<Objects::View> TorchMemory::Share(void* data) {
  const absl::MutexLock lock(mu_);
  if (!data) return New(0);
  const auto lent = lent_.find(data);
  if (lent != lent_.end()) return lent->second;
  return absl::InternalError("a result is outside the session's memory");
}

}  // namespace farshore
