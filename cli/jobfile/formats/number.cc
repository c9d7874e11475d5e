#include "cli/jobfile/formats/number.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace farshore::cli {

namespace {

template <typename T>
std::string ShortestText(T number) {
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

template <typename T>
T LoadElement(const char* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

// False if a finite number becomes infinite.
template <typename T>
bool AppendFloat(double number, std::string& data) {
  const auto rounded = static_cast<T>(number);
  data.append(reinterpret_cast<const char*>(&rounded), sizeof rounded);
  return std::isinf(number) || !std::isinf(static_cast<double>(rounded));
}

bool AppendInteger(Number number, const Dtype& dtype, std::string& data) {
  if (const double* real = std::get_if<double>(&number)) {
    // Past 2^53, parsing may already have rounded it.
    if (*real != std::floor(*real) || std::abs(*real) >= 0x1p53) return false;
    number = static_cast<int64_t>(*real);
  }
  const auto bits =
      std::visit([](auto n) { return static_cast<uint64_t>(n); }, number);
  const bool negative =
      std::holds_alternative<int64_t>(number) && std::get<int64_t>(number) < 0;
  const bool is_signed = dtype.kind == 'i';
  const uint64_t most =
      dtype.kind == 'b'
          ? 1
          : UINT64_MAX >> (64 - (8 * dtype.size) + (is_signed ? 1 : 0));
  data.append(reinterpret_cast<const char*>(&bits), dtype.size);
  return negative ? is_signed && ~bits <= most : bits <= most;
}

}  // namespace

std::optional<Number> ParseNumber(std::string_view text) {
  // As an integer, -0 would lose its sign.
  if (text == "-0") return -0.0;
  if (int64_t whole = 0; absl::SimpleAtoi(text, &whole)) return whole;
  if (uint64_t whole = 0; absl::SimpleAtoi(text, &whole)) return whole;
  if (uint64_t whole = 0;
      text.starts_with("0x") && absl::SimpleHexAtoi(text, &whole)) {
    return whole;
  }
  if (double real = 0;
      absl::SimpleAtod(text, &real) &&
      (!std::isinf(real) || absl::StrContainsIgnoreCase(text, "inf"))) {
    return real;
  }
  if (absl::EqualsIgnoreCase(text, "true")) return int64_t{1};
  if (absl::EqualsIgnoreCase(text, "false")) return int64_t{0};
  return std::nullopt;
}

absl::Status AppendElement(Number number, const Dtype& dtype,
                           std::string& data) {
  const auto real =
      std::visit([](auto n) { return static_cast<double>(n); }, number);
  bool fits = false;
  if (dtype.kind == 'f' || dtype.kind == 'c') {
    const int size = dtype.kind == 'c' ? dtype.size / 2 : dtype.size;
    fits = size == 2   ? AppendFloat<_Float16>(real, data)
           : size == 4 ? AppendFloat<float>(real, data)
                       : AppendFloat<double>(real, data);
    data.append(dtype.size - size, '\0');
  } else {
    fits = AppendInteger(number, dtype, data);
  }
  if (fits) return absl::OkStatus();
  return FormatError(
      dtype.name, " cannot hold ",
      std::visit([](auto n) { return ShortestText(n); }, number));
}

std::string FormatElement(const char* element, const Dtype& dtype) {
  if (dtype.kind == 'f') {
    if (dtype.size == 8) return ShortestText(LoadElement<double>(element));
    return ShortestText(
        dtype.size == 4 ? LoadElement<float>(element)
                        : static_cast<float>(LoadElement<_Float16>(element)));
  }
  uint64_t bits = 0;
  std::memcpy(&bits, element, dtype.size);
  if (dtype.kind == 'b') return bits == 0 ? "0" : "1";
  if (dtype.kind == 'u') return ShortestText(bits);
  const int spare = 64 - (8 * dtype.size);
  return ShortestText(static_cast<int64_t>(bits << spare) >> spare);
}

}  // namespace farshore::cli
