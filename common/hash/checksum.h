#ifndef FARSHORE_COMMON_HASH_CHECKSUM_H_
#define FARSHORE_COMMON_HASH_CHECKSUM_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/strings/cord.h"

struct XXH3_state_s;

namespace farshore {

// A fast hash of bytes that come in pieces. It finds accidents, not attacks,
// and is never stored.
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
