#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "worker/tensor/dialect.h"

namespace farshore::tensor {
namespace {

constexpr std::string_view kMathBasics = R"(
int exponent_of(float v) { return int(size_bits(v) >> 23) - 127; }
int exponent_of(double v) { return int(size_bits(v) >> 52) - 1023; }
float scaled(float v, int k) {
  precise float halfway = v * intBitsToFloat(k / 2 + 127 << 23);
  precise float result = halfway * intBitsToFloat(k - k / 2 + 127 << 23);
  return result;
}
double scaled(double v, int k) {
  precise double halfway = v * int64BitsToDouble(int64_t(k / 2 + 1023) << 52);
  precise double result = halfway * int64BitsToDouble(int64_t(k - k / 2 + 1023) << 52);
  return result;
}
// Pi / 2 in three parts, of which whole multiples of the first two are exact.
#if HAS_DOUBLES
#define WIDE double
#define FAR_ANGLE 1e6
const double kQuarter[3] = {1.57079632673412561417lf, 6.07710050630396597660e-11lf,
                            2.02226624879595063154e-21lf};
#else
#define WIDE float
#define FAR_ANGLE 4096.0
const float kQuarter[3] = {1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8};
#endif

// The bits of 2 / pi, after 64 zeros.
const uint kQuartersPerRadian[39] = {
    0x00000000u, 0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u,
    0x3c439041u, 0xfe5163abu, 0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu,
    0xfe1deb1cu, 0xb129a73eu, 0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u,
    0x835339f4u, 0x9c845f8bu, 0xbdf9283bu, 0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu,
    0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u,
    0x8a5292eau, 0x6bfb5fb1u, 0x1f8d5d08u, 0x56033046u};
// Payne and Hanek's reduction: the quarter turns in `digits` * 2^`exponent` radians, modulo 4,
// as 2 whole bits and 126 of fraction. Earlier bits of 2 / pi only add whole turns.
void quarter_turns(uint64_t digits, int exponent, out uint64_t high, out uint64_t low) {
  const int start = exponent + 62;
  uint64_t sum = 0ul;
  uint64_t later = 0ul;
  high = low = 0ul;
  for (int word = start / 32 + 5; word >= start / 32; --word) {
    const uint64_t pair = uint64_t(kQuartersPerRadian[word]) << 32 | kQuartersPerRadian[word + 1];
    const uint64_t factor = pair << start % 32 >> 32;
    const uint64_t product = factor * (digits & 0xfffffffful);
    sum += (product & 0xfffffffful) + later * (digits >> 32);
    low = low >> 32 | high << 32;
    high = high >> 32 | sum << 32;
    sum = (sum >> 32) + (product >> 32);
    later = factor;
  }
}
)";

// Each function reduces its argument's range, and sums a Taylor series. $N sets
// the number of terms, and beyond ±$MOST exp overflows or underflows.
constexpr std::string_view kMathFunctions = R"(
$T with_sign($T size, $T side) { return is_negative(side) ? -size : size; }

$T m_sqrt($T x) {
  if (x < 0.0$L || is_nan(x)) return $T(UNDEFINED);
  return x == 0.0$L || is_inf(x) ? x : sqrt(x);
}
$T m_hypot($T x, $T y) {
  if (is_inf(x) || is_inf(y)) return $T(INFINITE);
  if (is_nan(x) || is_nan(y)) return $T(UNDEFINED);
  const int k = exponent_of(max(abs(x), abs(y)));
  x = scaled(x, -k);
  y = scaled(y, -k);
  return scaled(m_sqrt(x * x + y * y), k);
}
// Long division, which is exact.
$T m_fmod($T x, $T y) {
  if (is_nan(x) || is_nan(y) || is_inf(x) || y == 0.0$L) return $T(UNDEFINED);
  precise $T rest = abs(x);
  while (rest >= abs(y)) {
    const int k = exponent_of(rest) - exponent_of(y);
    const $T part = scaled(abs(y), k);
    rest -= part > rest ? scaled(abs(y), k - 1) : part;
  }
  return with_sign(rest, x);
}

$T small_expm1($T x) {
  $T sum = 1.0$L;
  UNROLL for (int k = $N + 3; k > 1; --k) sum = 1.0$L + sum * x * (1.0$L / $T(k));
  return x * sum;
}
$T m_exp($T x) {
  if (is_nan(x)) return x;
  x = clamp(x, -$MOST, $MOST);
  const $T k = roundEven(x * 1.4426950408889634$L);
  precise $T rest = x - k * 0.693145751953125$L - k * 1.4286068203094172e-6$L;
  return scaled(1.0$L + small_expm1(rest), int(k));
}
$T m_expm1($T x) { return abs(x) < 0.35$L ? small_expm1(x) : m_exp(x) - 1.0$L; }

// x + x^3 / 3 + x^5 / 5 and so on, with `square` for x^2.
$T odd_series($T x, $T square) {
  $T sum = 0.0$L;
  UNROLL for (int k = $N; k >= 0; --k) sum = sum * square + 1.0$L / $T(2 * k + 1);
  return x * sum;
}
$T m_log($T x) {
  if (x < 0.0$L || is_nan(x)) return $T(UNDEFINED);
  if (x == 0.0$L) return -$T(INFINITE);
  if (is_inf(x)) return x;
  int k = x < 1e-30$L ? exponent_of(scaled(x, 64)) - 64 : exponent_of(x);
  if (scaled(x, -k) > 1.4142135$L) ++k;
  const $T near_one = scaled(x, -k);
  const $T ratio = (near_one - 1.0$L) / (near_one + 1.0$L);
  return 2.0$L * odd_series(ratio, ratio * ratio) + $T(k) * 0.6931471805599453$L;
}
$T m_log1p($T x) {
  precise $T sum = 1.0$L + x;
  precise $T kept = sum - 1.0$L;
  if (kept == 0.0$L) return x;
  return x > 1e18$L ? m_log(x) : m_log(sum) * (x / kept);
}

// The sine, `quarters` quarter turns further on.
$T turned_sin($T x, int quarters) {
  if (is_nan(x) || is_inf(x)) return $T(UNDEFINED);
  const WIDE k = roundEven(WIDE(x) * WIDE(0.6366197723675814lf));
  precise WIDE wide_rest = WIDE(x) - k * kQuarter[0] - k * kQuarter[1] - k * kQuarter[2];
  int quadrant = int(k);
  if (abs(x) > FAR_ANGLE) {
    const int exponent = exponent_of(x) - $FRACTION;
    const uint64_t one = 1ul << $FRACTION;
    uint64_t high, low;
    quarter_turns(one | uint64_t(size_bits(x)) & one - 1ul, exponent, high, low);
    // From the nearest quarter turn, in units of 2^-64 of one.
    const WIDE past = WIDE(int64_t(high << 2 | low >> 62)) + scaled(WIDE(low << 2), -64);
    const int side = x < 0.0$L ? -1 : 1;
    wide_rest = scaled(past, -64) * WIDE(1.5707963267948966lf) * WIDE(side);
    quadrant = int(high + (1ul << 61) >> 62) * side;
  }
  const $T rest = $T(wide_rest);
  quadrant += quarters;
  $T sine = 1.0$L;
  $T cosine = 1.0$L;
  UNROLL for (int n = 2 * $N; n > 0; n -= 2) {
    sine = 1.0$L - sine * rest * rest * (1.0$L / $T(n * (n + 1)));
    cosine = 1.0$L - cosine * rest * rest * (1.0$L / $T(n * (n - 1)));
  }
  const $T size = (quadrant & 1) == 0 ? rest * sine : cosine;
  return (quadrant & 2) == 0 ? size : -size;
}
$T m_sin($T x) { return turned_sin(x, 0); }
$T m_cos($T x) { return turned_sin(x, 1); }
$T m_tan($T x) { return m_sin(x) / m_cos(x); }

$T m_atan2($T y, $T x) {
  if (is_nan(x) || is_nan(y)) return $T(UNDEFINED);
  const $T most = max(abs(x), abs(y));
  const $T least = min(abs(x), abs(y));
  const int k = exponent_of(most);
  $T slope = least == 0.0$L ? 0.0$L : least == most ? 1.0$L : is_inf(most) ? 0.0$L
                                    : scaled(least, -k) / scaled(most, -k);
  UNROLL for (int n = 0; n < 2; ++n) slope /= 1.0$L + sqrt(1.0$L + slope * slope);
  $T angle = 4.0$L * odd_series(slope, -slope * slope);
  if (abs(y) > abs(x)) angle = 1.5707963267948966$L - angle;
  return with_sign(is_negative(x) ? 3.141592653589793$L - angle : angle, y);
}
$T m_atan($T x) { return m_atan2(x, 1.0$L); }
$T other_leg($T x) {
  precise $T square = (1.0$L - x) * (1.0$L + x);
  return m_sqrt(square);
}
$T m_asin($T x) { return m_atan2(x, other_leg(x)); }
$T m_acos($T x) { return m_atan2(other_leg(x), x); }

$T half_exp($T x) {
  const $T root = m_exp(0.5$L * x);
  precise $T result = 0.5$L * root * root;
  return result;
}
$T m_sinh($T x) {
  const $T e = m_expm1(abs(x));
  return with_sign(abs(x) > 20.0$L ? half_exp(abs(x)) : 0.5$L * (e + e / (e + 1.0$L)), x);
}
$T m_cosh($T x) { return half_exp(x) + half_exp(-x); }
$T m_tanh($T x) {
  if (is_nan(x)) return x;
  const $T e = m_expm1(2.0$L * min(abs(x), 20.0$L));
  return with_sign(min(e / (e + 2.0$L), 1.0$L), x);
}
$T m_asinh($T x) {
  const $T a = abs(x);
  return with_sign(a > 1e8$L ? m_log(a) + 0.6931471805599453$L
                             : m_log1p(a + a * a / (1.0$L + m_sqrt(1.0$L + a * a))), x);
}
$T m_acosh($T x) {
  if (x < 1.0$L) return $T(UNDEFINED);
  precise $T over = x - 1.0$L;
  return x > 1e8$L ? m_log(x) + 0.6931471805599453$L
                   : m_log1p(over + m_sqrt(over * (over + 2.0$L)));
}
$T m_atanh($T x) {
  const $T a = abs(x);
  if (a > 1.0$L) return $T(UNDEFINED);
  return with_sign(a == 1.0$L ? $T(INFINITE) : 0.5$L * m_log1p(2.0$L * a / (1.0$L - a)), x);
}
$T m_erf($T x) {
  if (is_nan(x)) return x;
  if (abs(x) > $FLAT) return with_sign(1.0$L, x);
  $T sum = 1.0$L;
  for (int n = 20 * $N + 1; n > 1; n -= 2) sum = 1.0$L + sum * (2.0$L * x * x / $T(n));
  return clamp(1.1283791670955126$L * x * m_exp(-x * x) * sum, -1.0$L, 1.0$L);
}

$T m_pow($T x, $T y) {
  if (y == 0.0$L || x == 1.0$L) return 1.0$L;
  if (is_nan(x) || is_nan(y)) return $T(UNDEFINED);
  const bool whole = floor(y) == y;
  if (x < 0.0$L && !whole && !is_inf(x)) return $T(UNDEFINED);
  WIDE size = WIDE(1);
  WIDE base = WIDE(abs(x));
  if (whole && y > 0.0$L && y <= 64.0$L) {
    // Small whole powers come out exact.
    for (int rest = int(y); rest > 0; rest >>= 1, base *= base) {
      if ((rest & 1) != 0) size *= base;
    }
  } else if (base != WIDE(1)) {
    size = m_exp(WIDE(y) * m_log(base));
  }
  return whole && floor(0.5$L * y) != 0.5$L * y ? with_sign($T(size), x) : $T(size);
}
)";

}  // namespace

std::string GlslMath(bool doubles) {
  return absl::StrCat("#define HAS_DOUBLES ", doubles ? 1 : 0, "\n",
                      kMathBasics, "#if HAS_DOUBLES\n",
                      absl::StrReplaceAll(kMathFunctions, {{"$T", "double"},
                                                           {"$L", "lf"},
                                                           {"$N", "11"},
                                                           {"$FRACTION", "52"},
                                                           {"$MOST", "750.0lf"},
                                                           {"$FLAT", "6.0lf"}}),
                      "#endif\n",
                      absl::StrReplaceAll(kMathFunctions, {{"$T", "float"},
                                                           {"$L", ""},
                                                           {"$N", "5"},
                                                           {"$FRACTION", "23"},
                                                           {"$MOST", "105.0"},
                                                           {"$FLAT", "4.0"}}));
}

}  // namespace farshore::tensor
