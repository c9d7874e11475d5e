#ifndef FARSHORE_WORKER_PROCESS_STAGING_H_
#define FARSHORE_WORKER_PROCESS_STAGING_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/os/file.h"
#include "common/threads/wait.h"
#include "worker/executor/channel.h"

namespace farshore {

// The worker's view of the memory that it shares with one executor, and the
// allocator of its staging slots. The number of slots bounds the data in flight
// to or from the device. Thread-safe.
class Staging : public std::enable_shared_from_this<Staging> {
 public:
  // Owns one slot. Keeps the memory mapped, even after the executor has exited.
  class Slot {
   public:
    Slot(Slot&&) = default;
    ~Slot();

    uint32_t index() const { return index_; }
    char* data() const { return staging_->memory().slots[index_].data(); }

   private:
    friend class Staging;
    Slot(std::shared_ptr<Staging> staging, uint32_t index)
        : staging_(std::move(staging)), index_(index) {}

    std::shared_ptr<Staging> staging_;
    uint32_t index_;
  };

  // `mapping` holds a SharedMemory.
  explicit Staging(Mapping mapping);

  SharedMemory& memory() const {
    return *reinterpret_cast<SharedMemory*>(mapping_.bytes().data());
  }

  // Blocks until a slot is free.
  absl::StatusOr<Slot> Acquire(StopCheck stopped);

 private:
  const Mapping mapping_;
  absl::Mutex mu_;
  // Used as a stack, so that a light load stays in the CPU's cache.
  std::vector<uint32_t> free_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_PROCESS_STAGING_H_
