#ifndef FARSHORE_PROTOCOL_OP_FIELDS_H_
#define FARSHORE_PROTOCOL_OP_FIELDS_H_

// Interpretations of an operation's fields that the worker's checker and the
// executor must share.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "farshore/v1/ops.pb.h"
#include "protocol/batch.h"

namespace farshore {

// A larger kernel signature is left out of the operation's result.
inline constexpr uint64_t kMaxSignatureBytes = 65536;

// A message's `size`. Nothing means "to the end".
template <typename Message>
std::optional<uint64_t> SizeIn(const Message& message) {
  return message.has_size() ? std::optional(message.size()) : std::nullopt;
}

inline uint32_t PatternSize(const v1::BufferFill& fill) {
  return std::max<size_t>(fill.pattern().size(), 1);
}

// The sizes that `value` gives a graph's `groups` or `threads` parameter. A
// plain integer is one dimension. Returns nullopt for an integer out of range,
// and for any other argument.
inline std::optional<std::vector<uint32_t>> SizesOf(
    const v1::GraphValue& value) {
  const auto& sizes = value.sizes();
  if (!value.has_arg()) return std::vector(sizes.begin(), sizes.end());
  const int64_t size = value.arg().has_integer() ? value.arg().integer() : -1;
  if (!sizes.empty() || !std::in_range<uint32_t>(size)) return std::nullopt;
  return std::vector{static_cast<uint32_t>(size)};
}

// The bytes of a content that is given inline, as `data` or `text`.
inline std::string_view InlineBytes(const v1::Content& content) {
  return content.has_text() ? content.text() : content.data();
}

// The bytes of a typed scalar or a `raw`, or empty for any other argument.
inline std::string ScalarBytes(const v1::Arg& arg) {
  const auto bytes = [](auto value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  switch (arg.value_case()) {
    case v1::Arg::kI32:
      return bytes(arg.i32());
    case v1::Arg::kU32:
      return bytes(arg.u32());
    case v1::Arg::kI64:
      return bytes(arg.i64());
    case v1::Arg::kU64:
      return bytes(arg.u64());
    case v1::Arg::kF32:
      return bytes(arg.f32());
    case v1::Arg::kF64:
      return bytes(arg.f64());
    default:
      return arg.raw();
  }
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_OP_FIELDS_H_
