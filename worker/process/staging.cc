#include "worker/process/staging.h"

#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"

namespace farshore {

Staging::Slot::~Slot() {
  if (!staging_) return;
  const absl::MutexLock lock(staging_->mu_);
  staging_->free_.push_back(index_);
}

Staging::Staging(Mapping mapping)
    : mapping_(std::move(mapping)), free_(SharedMemory::kSlots) {
  std::iota(free_.begin(), free_.end(), 0);
}

absl::StatusOr<Staging::Slot> Staging::Acquire(StopCheck stopped) {
  const absl::MutexLock lock(mu_);
  ABSL_RETURN_IF_ERROR(AwaitUnlessStopped(
      mu_, [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) { return !free_.empty(); },
      stopped));
  const uint32_t index = free_.back();
  free_.pop_back();
  return Slot(shared_from_this(), index);
}

}  // namespace farshore
