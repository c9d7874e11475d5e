#include "common/hash/checksum.h"

#include <xxhash.h>

namespace farshore {

Checksum::Checksum()
    : state_(XXH3_createState(),
             [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  XXH3_64bits_reset(state_.get());
}

uint64_t Checksum::Of(std::string_view data) {
  return XXH3_64bits(data.data(), data.size());
}

uint64_t Checksum::Of(const absl::Cord& data) {
  Checksum sum;
  for (const std::string_view part : data.Chunks()) sum.Update(part);
  return sum.value();
}

void Checksum::Update(std::string_view data) {
  XXH3_64bits_update(state_.get(), data.data(), data.size());
}

uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

}  // namespace farshore
