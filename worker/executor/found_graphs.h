#ifndef FARSHORE_WORKER_EXECUTOR_FOUND_GRAPHS_H_
#define FARSHORE_WORKER_EXECUTOR_FOUND_GRAPHS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "farshore/v1/ops.pb.h"
#include "worker/device/device.h"
#include "worker/executor/objects.h"
#include "worker/executor/timeline.h"

namespace farshore {

// Finds the runs of launches that a session repeats, and replays them as
// graphs. It is only a fast path: whatever goes wrong, nothing has been queued,
// and the caller then launches one by one, which gives the exact error.
class FoundGraphs {
 public:
  using Ops = std::span<const v1::Op* const>;

  // Consecutive launches that are replayed, or not, as one.
  struct Window {
    // At least 1. An operation that no graph can hold is a window of its own.
    size_t size = 1;
    bool replayed = false;
  };

  // The arguments must outlive this object.
  FoundGraphs(Device& device, Timeline& timeline, const Objects& objects)
      : device_(device), timeline_(timeline), objects_(objects) {}

  // Cuts a window off the front of `ops`, and queues it if it has been seen
  // often enough. `on_launch` is called for each launch, before any is queued.
  Window TryReplay(Ops ops, absl::FunctionRef<void(const Program&)> on_launch);

  // Call it before `program` is freed.
  void Forget(const Program& program);

  uint64_t replayed_launches() const { return replayed_launches_; }

 private:
  struct Found {
    std::unique_ptr<Graph> graph;
    // The launches as the graph has them now.
    std::vector<Work> steps;
    uint64_t last_used = 0;
  };

  // How often a window without a graph has been seen.
  struct Sightings {
    uint64_t key = 0;
    int count = 0;
  };

  uint64_t KeyOf(Ops window) const;
  // Counts a window that has no graph. True if it should get one now.
  bool IsDue(uint64_t key);
  // False if all graphs are in use and there is no room for another.
  bool MakeRoom();
  // Fills `wanted_`. False if a launch is invalid.
  bool Resolve(Ops window);
  // Gives `found` the launches in `wanted_`. False if its graph cannot change.
  bool Patch(Found& found);
  // Drops any graph of `key`, and delays the next one.
  void BackOff(uint64_t key);

  Device& device_;
  Timeline& timeline_;
  const Objects& objects_;
  absl::flat_hash_map<uint64_t, Found> found_;
  // Direct-mapped, so that work that never repeats allocates nothing.
  std::array<Sightings, 4096> sightings_;
  // Reused by each window.
  std::vector<Work> wanted_;
  // The windows seen so far, which is the clock for `last_used`.
  uint64_t windows_ = 0;
  uint64_t replayed_launches_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_FOUND_GRAPHS_H_
