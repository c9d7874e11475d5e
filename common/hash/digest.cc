#include "common/hash/digest.h"

#include <openssl/evp.h>

#include <algorithm>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace farshore {

Digest::Digest()
    : bytes_{0xe3, 0xb0, 0xc4, 0x42, 0x98, 0xfc, 0x1c, 0x14, 0x9a, 0xfb, 0xf4,
             0xc8, 0x99, 0x6f, 0xb9, 0x24, 0x27, 0xae, 0x41, 0xe4, 0x64, 0x9b,
             0x93, 0x4c, 0xa4, 0x95, 0x99, 0x1b, 0x78, 0x52, 0xb8, 0x55} {}

Digest Digest::Of(std::string_view data) {
  Hasher hasher;
  hasher.Update(data);
  return hasher.Finish();
}

Digest Digest::Of(const absl::Cord& data) {
  Hasher hasher;
  for (std::string_view piece : data.Chunks()) hasher.Update(piece);
  return hasher.Finish();
}

absl::StatusOr<Digest> Digest::Parse(std::string_view hex) {
  Digest digest;
  std::string raw;
  if (hex.size() != 2 * digest.bytes_.size() ||
      hex.find_first_not_of("0123456789abcdef") != std::string_view::npos ||
      !absl::HexStringToBytes(hex, &raw)) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(hex), " is not a digest, which is 64 lower-case hex digits"));
  }
  std::ranges::copy(raw, digest.bytes_.begin());
  return digest;
}

std::string Digest::Hex() const {
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()});
}

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  ABSL_CHECK(context_ &&
             EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr));
}

void Hasher::Update(std::string_view data) {
  ABSL_CHECK(EVP_DigestUpdate(context_.get(), data.data(), data.size()));
}

Digest Hasher::Finish() {
  Digest digest;
  ABSL_CHECK(EVP_DigestFinal_ex(context_.get(), digest.bytes_.data(), nullptr));
  return digest;
}

}  // namespace farshore
