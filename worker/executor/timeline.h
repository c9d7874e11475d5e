#ifndef FARSHORE_WORKER_EXECUTOR_TIMELINE_H_
#define FARSHORE_WORKER_EXECUTOR_TIMELINE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

#include "worker/device/device.h"

namespace farshore {

// Issues a device's fence values, and keeps freed resources until the work that
// may use them is done. Only for the thread that drives the device.
class Timeline {
 public:
  explicit Timeline(Device& device) : device_(device) {}

  // Submits the queued work, and returns the fence value that follows it.
  uint64_t SignalFence();
  uint64_t last_fence_value() const { return last_fence_value_; }

  // Destroys `resource`, which holds `bytes` of memory, as soon as that is
  // safe.
  void Retire(std::unique_ptr<Resource> resource, uint64_t bytes = 0);
  uint64_t retired_bytes() const { return retired_bytes_; }
  // How many were retired without a size, such as graphs and programs.
  size_t retired_unsized() const { return retired_unsized_; }

  // Destroys the retired resources whose fence values have been reached.
  void Collect();
  // Waits for all queued work, and gives back all the memory that it can.
  absl::Status Reclaim();

 private:
  struct Retired {
    uint64_t fence_value;
    uint64_t bytes;
    std::unique_ptr<Resource> resource;
  };

  Device& device_;
  uint64_t last_fence_value_ = 0;
  std::deque<Retired> retired_;
  uint64_t retired_bytes_ = 0;
  size_t retired_unsized_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_TIMELINE_H_
