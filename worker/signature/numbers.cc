#include "worker/signature/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace farshore {

namespace {

using enum NumberType::Kind;

static_assert(std::numeric_limits<long double>::digits >= 64);

constexpr auto kNumberTypes = std::to_array<NumberType>({
    {v1::DTYPE_BOOL, kBool, 1},
    {v1::DTYPE_INT8, kSigned, 1},
    {v1::DTYPE_INT16, kSigned, 2},
    {v1::DTYPE_INT32, kSigned, 4},
    {v1::DTYPE_INT64, kSigned, 8},
    {v1::DTYPE_UINT8, kUnsigned, 1},
    {v1::DTYPE_UINT16, kUnsigned, 2},
    {v1::DTYPE_UINT32, kUnsigned, 4},
    {v1::DTYPE_UINT64, kUnsigned, 8},
    {v1::DTYPE_FLOAT16, kFloat, 2},
    {v1::DTYPE_BFLOAT16, kFloat, 2},
    {v1::DTYPE_FLOAT32, kFloat, 4},
    {v1::DTYPE_FLOAT64, kFloat, 8},
    {v1::DTYPE_COMPLEX64, kComplex, 8},
    {v1::DTYPE_COMPLEX128, kComplex, 16},
});

// The least magnitude that rounds to infinity.
double OverflowOf(v1::Dtype dtype) {
  switch (dtype) {
    case v1::DTYPE_FLOAT16:
      return 0x1.ffep15;
    case v1::DTYPE_BFLOAT16:
      return 0x1.ffp127;
    case v1::DTYPE_FLOAT32:
      return 0x1.ffffffp127;
    default:
      return std::numeric_limits<double>::infinity();
  }
}

// A bfloat16 has a float's exponent range, and 8 significant bits.
uint16_t ToBfloat16(long double value) {
  if (std::isfinite(value) && value != 0) {
    const int last_bit = std::max(std::ilogb(value), -126) - 7;
    value = std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
  }
  return std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16;
}

}  // namespace

std::span<const NumberType> NumberType::All() { return kNumberTypes; }

const NumberType* NumberType::Of(v1::Dtype dtype) {
  const auto* found =
      std::ranges::find(kNumberTypes, dtype, &NumberType::dtype);
  return found == kNumberTypes.end() ? nullptr : found;
}

const NumberType* NumberType::Of(Kind kind, uint32_t size) {
  const auto* found =
      std::ranges::find_if(kNumberTypes, [&](const NumberType& type) {
        return type.kind == kind && type.size == size;
      });
  return found == kNumberTypes.end() ? nullptr : found;
}

v1::KernelParameter::Numbers NumberType::Range() const {
  v1::KernelParameter::Numbers range;
  range.set_whole(integral());
  if (kind == kFloat) {
    range.set_limit(OverflowOf(dtype));
    range.set_least(std::nextafter(-range.limit(), 0.0));
    return range;
  }
  const int bits = kind == kBool ? 1 : 8 * static_cast<int>(size);
  range.set_limit(std::ldexp(1.0, kind == kSigned ? bits - 1 : bits));
  range.set_least(kind == kSigned ? -range.limit() : 0);
  return range;
}

std::string NumberType::Encode(long double value) const {
  // Little-endian, so a narrow integer is the start of a wide one.
  const auto bytes = [this](auto number) {
    return std::string(reinterpret_cast<const char*>(&number), size);
  };
  switch (dtype) {
    case v1::DTYPE_FLOAT16:
      return bytes(static_cast<_Float16>(value));
    case v1::DTYPE_BFLOAT16:
      return bytes(ToBfloat16(value));
    case v1::DTYPE_FLOAT32:
      return bytes(static_cast<float>(value));
    case v1::DTYPE_FLOAT64:
      return bytes(static_cast<double>(value));
    default:
      return value < 0 ? bytes(static_cast<int64_t>(value))
                       : bytes(static_cast<uint64_t>(value));
  }
}

long double NumberType::Decode(std::string_view bytes) const {
  const bool negative = kind == kSigned && (bytes.back() & 0x80) != 0;
  uint64_t bits = negative ? UINT64_MAX : 0;
  bytes.copy(reinterpret_cast<char*>(&bits), size);
  if (negative) return static_cast<int64_t>(bits);
  return bits;
}

bool Fits(long double value, const v1::KernelParameter::Numbers& range) {
  if (!std::isfinite(value)) return !range.whole();
  return value >= range.least() && value < range.limit() &&
         (!range.whole() || value == std::trunc(value));
}

}  // namespace farshore
