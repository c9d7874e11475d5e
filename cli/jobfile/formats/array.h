#ifndef FARSHORE_CLI_JOBFILE_FORMATS_ARRAY_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_ARRAY_H_

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace farshore::cli {

// An element type, as NumPy has it.
struct Dtype {
  std::string_view name;
  // NumPy's letter: b, i, u, f or c.
  char kind = 0;
  uint8_t size = 0;

  static std::span<const Dtype> All();
  static absl::StatusOr<Dtype> Named(std::string_view name);

  friend auto operator<=>(const Dtype&, const Dtype&) = default;
};

inline constexpr Dtype kUint8{"uint8", 'u', 1};
inline constexpr Dtype kUint16{"uint16", 'u', 2};
inline constexpr Dtype kFloat64{"float64", 'f', 8};

struct Layout {
  Dtype dtype = kUint8;
  std::vector<uint64_t> shape;

  // The array's size in bytes, or nullopt if it overflows.
  std::optional<uint64_t> Bytes() const;
  // Such as "uint32 [2, 3]".
  std::string ToString() const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

// Row-major and little-endian, as a device has it.
struct Array {
  Layout layout;
  std::string data;
};

// The error for a file, or an array, that a format does not allow.
template <typename... Parts>
absl::Status FormatError(const Parts&... message) {
  return absl::InvalidArgumentError(absl::StrCat(message...));
}

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_ARRAY_H_
