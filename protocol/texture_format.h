#ifndef FARSHORE_PROTOCOL_TEXTURE_FORMAT_H_
#define FARSHORE_PROTOCOL_TEXTURE_FORMAT_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/strings/strip.h"

namespace farshore {

// See v1::Texture.
struct TextureFormat {
  enum class Kind : uint8_t { kUnorm, kUint, kSint, kFloat };

  int channels = 1;
  // Bits per channel.
  int bits = 32;
  Kind kind = Kind::kFloat;

  static std::optional<TextureFormat> Parse(std::string_view name) {
    const auto take = [&](std::initializer_list<std::string_view> choices) {
      int index = 0;
      for (const std::string_view choice : choices) {
        if (absl::ConsumePrefix(&name, choice)) return index;
        ++index;
      }
      return -1;
    };
    const int channels = take({"rgba", "rg", "r"});
    const int bits = take({"8", "16", "32"});
    const int kind = take({"unorm", "uint", "sint", "float"});
    if (channels < 0 || bits < 0 || kind < 0 || !name.empty()) return {};
    const TextureFormat format{4 >> channels, 8 << bits,
                               static_cast<Kind>(kind)};
    if (format.kind == Kind::kUnorm && format.bits == 32) return {};
    if (format.kind == Kind::kFloat && format.bits == 8) return {};
    return format;
  }

  uint64_t texel_bytes() const { return channels * bits / 8; }
  // The type that a shader loads from this format: "float", "uint" or "sint".
  std::string_view loads() const {
    return kind == Kind::kUint   ? "uint"
           : kind == Kind::kSint ? "sint"
                                 : "float";
  }

  friend bool operator==(const TextureFormat&, const TextureFormat&) = default;
};

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_TEXTURE_FORMAT_H_
