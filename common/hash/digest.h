#ifndef FARSHORE_COMMON_HASH_DIGEST_H_
#define FARSHORE_COMMON_HASH_DIGEST_H_

#include <array>
#include <compare>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"

struct evp_md_ctx_st;

namespace farshore {

// A SHA-256. The default value is the digest of the empty string.
class Digest {
 public:
  Digest();

  static Digest Of(std::string_view data);
  static Digest Of(const absl::Cord& data);

  // Takes exactly what `sha256sum` prints: 64 lower-case hex digits.
  static absl::StatusOr<Digest> Parse(std::string_view hex);

  std::string Hex() const;

  friend auto operator<=>(const Digest&, const Digest&) = default;

  template <typename H>
  friend H AbslHashValue(H state, const Digest& digest) {
    return H::combine(std::move(state), digest.bytes_);
  }

 private:
  friend class Hasher;

  std::array<unsigned char, 32> bytes_;
};

// Computes a digest from pieces.
class Hasher {
 public:
  Hasher();

  void Update(std::string_view data);
  // Call at most once.
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace farshore

#endif  // FARSHORE_COMMON_HASH_DIGEST_H_
