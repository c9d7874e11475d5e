#ifndef FARSHORE_WORKER_DEVICE_ADDRESS_SPACE_H_
#define FARSHORE_WORKER_DEVICE_ADDRESS_SPACE_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"

namespace farshore {

// A best-fit allocator of address ranges. Its choices depend only on which
// ranges are taken, not on the order of earlier calls. So a session restored
// with its buffers' addresses gets the same later addresses as the original
// would. Not thread-safe.
class AddressSpace {
 public:
  // Sizes are rounded up to `alignment`, which must divide `start` and `size`.
  AddressSpace(uint64_t start, uint64_t size, uint64_t alignment);

  // Takes the range at `address`, or the best fit if `address` is 0. Nothing if
  // no such range is free. `size` must not be 0.
  std::optional<uint64_t> Take(uint64_t size, uint64_t address = 0);
  void Release(uint64_t address, uint64_t size);

 private:
  using Gaps = absl::btree_map<uint64_t, uint64_t>;

  uint64_t Aligned(uint64_t size) const;
  void AddGap(uint64_t start, uint64_t end);
  void RemoveGap(Gaps::iterator gap);

  uint64_t alignment_;
  // The free ranges, never adjacent: as (start, end), and as (size, start).
  Gaps gaps_;
  absl::btree_set<std::pair<uint64_t, uint64_t>> by_size_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_ADDRESS_SPACE_H_
