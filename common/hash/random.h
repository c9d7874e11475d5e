#ifndef FARSHORE_COMMON_HASH_RANDOM_H_
#define FARSHORE_COMMON_HASH_RANDOM_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace farshore {

// `bytes` unguessable bytes, in hex.
std::string RandomHex(size_t bytes);

inline std::string NewSecret() { return RandomHex(16); }

// Compares in constant time, to avoid leaking where the secrets differ.
bool SecretsEqual(std::string_view a, std::string_view b);

}  // namespace farshore

#endif  // FARSHORE_COMMON_HASH_RANDOM_H_
