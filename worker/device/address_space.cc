#include "worker/device/address_space.h"

#include <iterator>

namespace farshore {

AddressSpace::AddressSpace(uint64_t start, uint64_t size, uint64_t alignment)
    : alignment_(alignment) {
  AddGap(start, start + size);
}

uint64_t AddressSpace::Aligned(uint64_t size) const {
  return (size + alignment_ - 1) / alignment_ * alignment_;
}

void AddressSpace::AddGap(uint64_t start, uint64_t end) {
  if (start == end) return;
  gaps_.emplace(start, end);
  by_size_.emplace(end - start, start);
}

void AddressSpace::RemoveGap(Gaps::iterator gap) {
  by_size_.erase({gap->second - gap->first, gap->first});
  gaps_.erase(gap);
}

std::optional<uint64_t> AddressSpace::Take(uint64_t size, uint64_t address) {
  if (address == 0) {
    const auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end()) return std::nullopt;
    address = best->second;
  }
  const auto after = gaps_.upper_bound(address);
  if (after == gaps_.begin() || address % alignment_ != 0) return std::nullopt;
  const auto gap = std::prev(after);
  const auto [start, end] = *gap;
  if (address >= end || size > end - address) return std::nullopt;
  RemoveGap(gap);
  AddGap(start, address);
  AddGap(address + Aligned(size), end);
  return address;
}

void AddressSpace::Release(uint64_t address, uint64_t size) {
  uint64_t end = address + Aligned(size);
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    end = after->second;
    RemoveGap(after);
  }
  if (const auto after = gaps_.lower_bound(address);
      after != gaps_.begin() && std::prev(after)->second == address) {
    address = std::prev(after)->first;
    RemoveGap(std::prev(after));
  }
  AddGap(address, end);
}

}  // namespace farshore
