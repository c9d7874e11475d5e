#include "cli/jobfile/formats/array.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace farshore::cli {

std::span<const Dtype> Dtype::All() {
  static constexpr auto kAll = std::to_array<Dtype>({{"bool", 'b', 1},
                                                     {"int8", 'i', 1},
                                                     {"int16", 'i', 2},
                                                     {"int32", 'i', 4},
                                                     {"int64", 'i', 8},
                                                     kUint8,
                                                     kUint16,
                                                     {"uint32", 'u', 4},
                                                     {"uint64", 'u', 8},
                                                     {"float16", 'f', 2},
                                                     {"float32", 'f', 4},
                                                     kFloat64,
                                                     {"complex64", 'c', 8},
                                                     {"complex128", 'c', 16}});
  return kAll;
}

absl::StatusOr<Dtype> Dtype::Named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Dtype& dtype : All()) {
    if (dtype.name == name) return dtype;
    names.push_back(dtype.name);
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown dtype ", Quoted(name),
                                                 "; the dtypes are ",
                                                 absl::StrJoin(names, ", ")));
}

std::optional<uint64_t> Layout::Bytes() const {
  uint64_t bytes = dtype.size;
  for (const uint64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return std::nullopt;
  }
  return bytes;
}

std::string Layout::ToString() const {
  return absl::StrCat(dtype.name, " [", absl::StrJoin(shape, ", "), "]");
}

}  // namespace farshore::cli
