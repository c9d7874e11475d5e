#ifndef FARSHORE_COMMON_HASH_CHECKSUM_H_
#define FARSHORE_COMMON_HASH_CHECKSUM_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/strings/cord.h"

struct XXH3_state_s;

namespace farshore {

// A fast incremental hash (64-bit XXH3). It detects accidental corruption, not
// tampering. Recovery logs store its values, so the algorithm must stay.
class Checksum {
 public:
  Checksum();

  static uint64_t Of(std::string_view data);
  static uint64_t Of(const absl::Cord& data);

  void Update(std::string_view data);
  uint64_t value() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace farshore

#endif  // FARSHORE_COMMON_HASH_CHECKSUM_H_
