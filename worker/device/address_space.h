#ifndef FARSHORE_WORKER_DEVICE_ADDRESS_SPACE_H_
#define FARSHORE_WORKER_DEVICE_ADDRESS_SPACE_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"

namespace farshore {

// Hands out ranges of addresses by best fit. Its choices depend only on which
// ranges are taken, and not on how they came to be. So a session that is
// restored with its buffers' addresses goes on to get the addresses that the
// original did. Not thread-safe.
class AddressSpace {
 public:
  // Every range is rounded up to `alignment`, which divides the other two.
  AddressSpace(uint64_t start, uint64_t size, uint64_t alignment);

  // Takes the range at `address`, or any if that is 0. Nothing if it is not
  // free. `size` is not 0.
  std::optional<uint64_t> Take(uint64_t size, uint64_t address = 0);
  void Release(uint64_t address, uint64_t size);

 private:
  using Gaps = absl::btree_map<uint64_t, uint64_t>;

  uint64_t Aligned(uint64_t size) const;
  void AddGap(uint64_t start, uint64_t end);
  void RemoveGap(Gaps::iterator gap);

  uint64_t alignment_;
  // The free ranges, no two adjacent: as start and end, and as size and start.
  Gaps gaps_;
  absl::btree_set<std::pair<uint64_t, uint64_t>> by_size_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_ADDRESS_SPACE_H_
