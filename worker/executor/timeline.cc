#include "worker/executor/timeline.h"

#include <utility>

#include "absl/status/status_macros.h"

namespace farshore {

uint64_t Timeline::SignalFence() {
  device_.SignalFence(++last_fence_value_);
  return last_fence_value_;
}

void Timeline::Retire(std::unique_ptr<Resource> resource, uint64_t bytes) {
  if (!resource || resource->stream_ordered()) return;
  retired_.push_back({last_fence_value_ + 1, bytes, std::move(resource)});
  retired_bytes_ += bytes;
  retired_unsized_ += bytes == 0;
}

void Timeline::Collect() {
  for (; !retired_.empty() && device_.Reached(retired_.front().fence_value);
       retired_.pop_front()) {
    retired_bytes_ -= retired_.front().bytes;
    retired_unsized_ -= retired_.front().bytes == 0;
  }
}

absl::Status Timeline::Reclaim() {
  ABSL_RETURN_IF_ERROR(device_.Wait(SignalFence()));
  Collect();
  device_.Trim();
  return absl::OkStatus();
}

}  // namespace farshore
