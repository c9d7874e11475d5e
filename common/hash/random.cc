#include "common/hash/random.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"

namespace farshore {

std::string RandomHex(size_t bytes) {
  std::string raw(bytes, '\0');
  ABSL_CHECK_EQ(RAND_bytes(reinterpret_cast<unsigned char*>(raw.data()),
                           static_cast<int>(bytes)),
                1);
  return absl::BytesToHexString(raw);
}

bool SecretsEqual(std::string_view a, std::string_view b) {
  return a.size() == b.size() &&
         CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace farshore
