#include "worker/executor/timeline.h"

#include <utility>

#include "absl/status/status_macros.h"

namespace farshore {

uint64_t Timeline::Mark() {
  device_.Mark(++last_mark_);
  return last_mark_;
}

void Timeline::Retire(std::unique_ptr<Resource> resource, uint64_t bytes) {
  if (!resource || resource->stream_ordered()) return;
  retired_.push_back({last_mark_ + 1, bytes, std::move(resource)});
  retired_bytes_ += bytes;
}

void Timeline::Collect() {
  for (; !retired_.empty() && device_.Reached(retired_.front().mark);
       retired_.pop_front()) {
    retired_bytes_ -= retired_.front().bytes;
  }
}

absl::Status Timeline::Reclaim() {
  ABSL_RETURN_IF_ERROR(device_.Wait(Mark()));
  Collect();
  device_.Trim();
  return absl::OkStatus();
}

}  // namespace farshore
