#ifndef FARSHORE_COMMON_UNITS_H_
#define FARSHORE_COMMON_UNITS_H_

#include <cstdint>

namespace farshore {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

}  // namespace farshore

#endif  // FARSHORE_COMMON_UNITS_H_
