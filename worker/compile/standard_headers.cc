#include "worker/compile/standard_headers.h"

#include <array>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"

namespace farshore {
namespace {

// NAME.h, and cNAME, which has the `names` in std as well. NVRTC itself
// declares the functions that a device has, such as printf and sqrt.
struct CHeader {
  std::string_view name;
  std::string_view names;
  std::string_view text;
  // One macro on each line. libcu++ defines some of them, in some versions.
  std::string_view macros;
};

// Only these `names` go into std. With all of cuda::std there, a program that
// says `using namespace std` would find two of each function of math.h.
struct CppHeader {
  std::string_view name;
  std::string_view names;
  std::string_view text;
};

// clang-format off
constexpr auto kCHeaders = std::to_array<CHeader>({
    {"assert", "", "", ""},
    {"errno", "", "", "EDOM 33\nERANGE 34"},
    {"float", "", "", R"(
FLT_RADIX 2
FLT_DIG 6
FLT_MANT_DIG 24
FLT_MIN_EXP (-125)
FLT_MAX_EXP 128
FLT_MIN_10_EXP (-37)
FLT_MAX_10_EXP 38
FLT_EPSILON 0x1p-23f
FLT_TRUE_MIN 0x1p-149f
FLT_MIN 0x1p-126f
FLT_MAX 0x1.fffffep127f
DBL_DIG 15
DBL_MANT_DIG 53
DBL_MIN_EXP (-1021)
DBL_MAX_EXP 1024
DBL_MIN_10_EXP (-307)
DBL_MAX_10_EXP 308
DBL_EPSILON 0x1p-52
DBL_TRUE_MIN 0x1p-1074
DBL_MIN 0x1p-1022
DBL_MAX 0x1.fffffffffffffp1023)"},
    {"inttypes", "", "#include <cstdint>", R"(
PRId32 "d"
PRIi32 "i"
PRIu32 "u"
PRIx32 "x"
PRId64 "lld"
PRIi64 "lli"
PRIu64 "llu"
PRIx64 "llx")"},
    {"limits", "", "#include <cuda/std/climits>", ""},
    {"math",
     "abs acos acosf acosh acoshf asin asinf asinh asinhf atan atan2 atan2f "
     "atanf atanh atanhf cbrt cbrtf ceil ceilf copysign copysignf cos cosf "
     "cosh coshf erf erfc erfcf erff exp exp2 exp2f expf expm1 expm1f fabs "
     "fabsf fdim fdimf floor floorf fma fmaf fmax fmaxf fmin fminf fmod fmodf "
     "frexp frexpf hypot hypotf ilogb isfinite isinf isnan ldexp ldexpf lgamma "
     "lgammaf llrint llround log log10 log10f log1p log1pf log2 log2f logb logf "
     "lrint lround modf modff nan nanf nearbyint nearbyintf nextafter "
     "nextafterf pow powf remainder remainderf remquo rint rintf round roundf "
     "scalbn signbit sin sinf sinh sinhf sqrt sqrtf tan tanf tanh tanhf tgamma "
     "tgammaf trunc truncf",
     "", R"(
INFINITY __INFINITY__
HUGE_VALF __INFINITY__
HUGE_VAL ((double)__INFINITY__)
NAN __NAN__
M_E 2.718281828459045235
M_LOG2E 1.442695040888963407
M_LOG10E 0.434294481903251828
M_LN2 0.693147180559945309
M_LN10 2.302585092994045684
M_PI 3.141592653589793238
M_PI_2 1.570796326794896619
M_PI_4 0.785398163397448310
M_1_PI 0.318309886183790672
M_2_PI 0.636619772367581343
M_2_SQRTPI 1.128379167095512574
M_SQRT2 1.414213562373095049
M_SQRT1_2 0.707106781186547524)"},
    {"stdarg", "", "", ""},
    {"stdbool", "", "", ""},
    {"stddef", "size_t ptrdiff_t",
     "#include <cuda/std/cstddef>\n"
     // libcu++'s is not a constant expression.
     "#undef offsetof\n"
     "#define offsetof(type, member) size_t(__INTADDR__(&((type*)0)->member))\n"
     "namespace std { using nullptr_t = decltype(nullptr); }", ""},
    {"stdint",
     "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t "
     "intptr_t uintptr_t intmax_t uintmax_t int_fast32_t int_fast64_t "
     "uint_fast32_t uint_fast64_t size_t",
     "#include <cuda/std/cstdint>", "SIZE_MAX 18446744073709551615UL"},
    {"stdio", "printf size_t", "#include <sys/types.h>", ""},
    {"stdlib", "abs labs llabs malloc free size_t", "#include <sys/types.h>",
     "EXIT_SUCCESS 0\nEXIT_FAILURE 1\nRAND_MAX 2147483647"},
    {"string", "memcpy memset size_t", "", ""},
    {"time", "clock clock_t", "", ""},
});

constexpr auto kCppHeaders = std::to_array<CppHeader>({
    {"algorithm", "", R"(
#include <initializer_list>
namespace std {
template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr T min(initializer_list<T> all) {
  T least = *all.begin();
  for (const T& each : all) least = min(least, each);
  return least;
}
template <class T> constexpr T max(initializer_list<T> all) {
  T most = *all.begin();
  for (const T& each : all) most = max(most, each);
  return most;
}
template <class T> constexpr const T& clamp(const T& x, const T& least, const T& most) {
  return x < least ? least : most < x ? most : x;
}
}
#include <utility>)"},
    {"array", "array get"},
    {"bit", "bit_cast bit_ceil bit_floor bit_width countl_zero countr_zero has_single_bit popcount rotl rotr"},
    {"complex", "complex arg conj imag norm polar real", R"(
#include <cuda/std/complex>
#define FARSHORE_OF_COMPLEX(name) \
  template <class Z, class = typename Z::value_type> \
  auto name(const Z& z) { return ::cuda::std::name(z); }
namespace std {
FARSHORE_OF_COMPLEX(abs) FARSHORE_OF_COMPLEX(cos) FARSHORE_OF_COMPLEX(exp)
FARSHORE_OF_COMPLEX(log) FARSHORE_OF_COMPLEX(sin) FARSHORE_OF_COMPLEX(sqrt)
})"},
    {"functional", "divides equal_to greater less minus multiplies plus"},
    {"initializer_list", "", "\n"},
    {"limits", "numeric_limits"},
    {"tuple", "apply get make_tuple tie tuple tuple_element_t"},
    {"type_traits",
     "bool_constant common_type common_type_t conditional conditional_t "
     "conjunction decay decay_t disjunction enable_if enable_if_t false_type "
     "integral_constant is_arithmetic is_arithmetic_v is_base_of is_base_of_v "
     "is_const is_const_v is_convertible is_convertible_v is_enum is_enum_v "
     "is_floating_point is_floating_point_v is_integral is_integral_v "
     "is_pointer is_pointer_v is_same is_same_v is_signed is_signed_v "
     "is_trivially_copyable is_trivially_copyable_v is_unsigned is_unsigned_v "
     "is_void is_void_v make_signed make_signed_t make_unsigned "
     "make_unsigned_t remove_const remove_const_t remove_cv remove_cv_t remove_cvref_t "
     "remove_pointer remove_pointer_t remove_reference remove_reference_t "
     "true_type underlying_type underlying_type_t void_t"},
    {"utility",
     "declval exchange index_sequence integer_sequence make_index_sequence "
     "make_integer_sequence make_pair pair swap"},
});
// clang-format on

std::string IntoStd(std::string_view from, std::string_view names) {
  std::string text = "\nnamespace std {";
  for (const std::string_view name :
       absl::StrSplit(names, ' ', absl::SkipEmpty())) {
    absl::StrAppend(&text, " using ", from, name, ";");
  }
  return text + " }";
}

std::string Defined(std::string_view macros) {
  std::string text;
  for (const std::string_view macro :
       absl::StrSplit(macros, '\n', absl::SkipEmpty())) {
    absl::SubstituteAndAppend(&text, "\n#ifndef $0\n#define $1\n#endif",
                              macro.substr(0, macro.find(' ')), macro);
  }
  return text;
}

}  // namespace

std::vector<internal::v1::Header> StandardHeaders() {
  std::vector<internal::v1::Header> headers;
  const auto add = [&](std::string_view name, const auto&... parts) {
    internal::v1::Header& header = headers.emplace_back();
    header.set_name(name);
    header.set_text(absl::StrCat("#pragma once\n", parts..., "\n"));
  };
  for (const auto& [name, names, text, macros] : kCHeaders) {
    add(absl::StrCat(name, ".h"), text, Defined(macros));
    add(absl::StrCat("c", name), "#include <", name, ".h>",
        IntoStd("::", names));
  }
  for (const auto& [name, names, text] : kCppHeaders) {
    add(name,
        text.empty() ? absl::StrCat("#include <cuda/std/", name, ">") : text,
        IntoStd("::cuda::std::", names));
  }
  // As under nvcc.
  add("cuda_runtime.h",
      "#include <limits.h>\n#include <math.h>\n#include "
      "<stdlib.h>\n#include_next <cuda_runtime.h>");
  add("sys/types.h",
      "typedef unsigned short ushort; typedef unsigned uint; "
      "typedef unsigned long ulong; typedef long ssize_t;");
  return headers;
}

}  // namespace farshore
