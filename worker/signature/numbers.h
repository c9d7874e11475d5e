#ifndef FARSHORE_WORKER_SIGNATURE_NUMBERS_H_
#define FARSHORE_WORKER_SIGNATURE_NUMBERS_H_

// The types of number that kernels take, and how a plain number becomes one.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "farshore/v1/kernel.pb.h"
#include "farshore/v1/tensor.pb.h"

namespace farshore {

struct NumberType {
  enum class Kind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex };

  v1::Dtype dtype;
  Kind kind;
  // In bytes.
  uint32_t size;

  static std::span<const NumberType> All();
  // Both return null if there is no such type.
  static const NumberType* Of(v1::Dtype dtype);
  static const NumberType* Of(Kind kind, uint32_t size);

  bool integral() const { return kind < Kind::kFloat; }
  // Range and Encode are not for complex types. A long double holds every
  // 64-bit integer exactly.
  v1::KernelParameter::Numbers Range() const;
  std::string Encode(long double value) const;
  // For an integral type, from `size` bytes.
  long double Decode(std::string_view bytes) const;
};

bool Fits(long double value, const v1::KernelParameter::Numbers& range);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SIGNATURE_NUMBERS_H_
