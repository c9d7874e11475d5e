#include "scheduler/jobs/comparison.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <type_traits>

#include "absl/strings/str_format.h"

namespace farshore {

namespace {

// Wide enough for every 64-bit integer.
using Element = std::complex<long double>;

struct Bfloat16 {
  uint16_t bits;
};

template <typename T>
Element ElementAt(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  if constexpr (std::is_same_v<T, Bfloat16>) {
    return std::bit_cast<float>(uint32_t{value.bits} << 16);
  } else if constexpr (std::is_class_v<T>) {
    return {value.real(), value.imag()};
  } else {
    return static_cast<long double>(value);
  }
}

struct ElementType {
  size_t size = 0;
  Element (*read)(const char*) = nullptr;
};

template <typename T>
constexpr ElementType kElementType{sizeof(T), ElementAt<T>};

ElementType ElementTypeOf(v1::Dtype dtype) {
  switch (dtype) {
    case v1::DTYPE_BOOL:
    case v1::DTYPE_UINT8:
      return kElementType<uint8_t>;
    case v1::DTYPE_UINT16:
      return kElementType<uint16_t>;
    case v1::DTYPE_UINT32:
      return kElementType<uint32_t>;
    case v1::DTYPE_UINT64:
      return kElementType<uint64_t>;
    case v1::DTYPE_INT8:
      return kElementType<int8_t>;
    case v1::DTYPE_INT16:
      return kElementType<int16_t>;
    case v1::DTYPE_INT32:
      return kElementType<int32_t>;
    case v1::DTYPE_INT64:
      return kElementType<int64_t>;
    case v1::DTYPE_FLOAT16:
      return kElementType<_Float16>;
    case v1::DTYPE_BFLOAT16:
      return kElementType<Bfloat16>;
    case v1::DTYPE_FLOAT32:
      return kElementType<float>;
    case v1::DTYPE_FLOAT64:
      return kElementType<double>;
    case v1::DTYPE_COMPLEX64:
      return kElementType<std::complex<float>>;
    case v1::DTYPE_COMPLEX128:
      return kElementType<std::complex<double>>;
    default:
      return {};
  }
}

long double Magnitude(Element z) {
  return z.imag() == 0 ? std::abs(z.real()) : std::abs(z);
}

long double Distance(Element a, Element b) {
  const auto is_nan = [](Element z) {
    return std::isnan(z.real()) || std::isnan(z.imag());
  };
  if (a == b || (is_nan(a) && is_nan(b))) return 0;
  const long double distance = Magnitude(a - b);
  return std::isnan(distance) ? std::numeric_limits<long double>::infinity()
                              : distance;
}

std::string Show(Element z, size_t size) {
  const int digits = size <= 4 ? 10 : 20;
  return z.imag() == 0 ? absl::StrFormat("%.*g", digits, z.real())
                       : absl::StrFormat("%.9g%+.9gi", z.real(), z.imag());
}

}  // namespace

size_t SizeOf(v1::Dtype dtype) { return ElementTypeOf(dtype).size; }

void Comparer::Add(std::string_view actual, std::string_view reference) {
  const auto [size, read] = ElementTypeOf(step_.dtype());
  if (actual == reference) {
    elements_ += actual.size() / size;
    return;
  }
  for (size_t at = 0; at < actual.size(); at += size, ++elements_) {
    const Element got = read(&actual[at]);
    const Element wanted = read(&reference[at]);
    const long double error = Distance(got, wanted);
    outcome_.set_worst_error(
        std::max(outcome_.worst_error(), static_cast<double>(error)));
    if (error == 0 ||
        (std::isfinite(error) &&
         error <= step_.absolute() + (step_.relative() * Magnitude(wanted)))) {
      continue;
    }
    outcome_.set_wrong(outcome_.wrong() + 1);
    if (first_wrong_.empty()) {
      first_wrong_ = absl::StrFormat("element %d is %s, not %s", elements_,
                                     Show(got, size), Show(wanted, size));
    }
  }
}

std::string Comparer::ErrorMessage() const {
  return absl::StrFormat("%d of %d elements are wrong, by up to %g: %s",
                         outcome_.wrong(), elements_, outcome_.worst_error(),
                         first_wrong_);
}

}  // namespace farshore
