#include "worker/tensor/dialect.h"

#include <array>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "protocol/backends.h"
#include "worker/tensor/dtype.h"

namespace farshore::tensor {
namespace {

// How many 64-bit words of push constants every Vulkan device accepts.
constexpr int kPushedWords = 16;

constexpr std::string_view kCudaPrelude = R"(
typedef unsigned int uint;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define FN __device__ inline
#define SHARED __shared__ __align__(32)
#define UNROLL _Pragma("unroll")
#define EXACT
#define THREAD int(threadIdx.x)
#define GROUP (idx(blockIdx.y) * idx(gridDim.x) + idx(blockIdx.x))
#define barrier __syncthreads
#define memoryBarrierBuffer __threadfence
#define floatBitsToUint __float_as_uint
#define uintBitsToFloat __uint_as_float
#define doubleBitsToUint64(x) uint64_t(__double_as_longlong(x))
#define uint64BitsToDouble(x) __longlong_as_double(int64_t(x))
#define roundEven rint
#define shared_add(place, value) atomicAdd(&(place), value)

struct vec2 {
  float x, y;
  vec2() = default;
  __device__ vec2(float re, float im) : x(re), y(im) {}
};
FN vec2 operator+(vec2 a, vec2 b) { return vec2(a.x + b.x, a.y + b.y); }
FN vec2 operator-(vec2 a, vec2 b) { return vec2(a.x - b.x, a.y - b.y); }
FN vec2 operator-(vec2 a) { return vec2(-a.x, -a.y); }
FN vec2 operator/(vec2 a, float b) { return vec2(a.x / b, a.y / b); }
struct __align__(16) uvec4 {
  uint words[4];
  uvec4() = default;
  __device__ explicit uvec4(uint v) : words{v, v, v, v} {}
  __device__ uint& operator[](int i) { return words[i]; }
  __device__ uint operator[](int i) const { return words[i]; }
};

#define ACCESS(bits, stored, type) \
  FN type load_##bits(uint64_t p, idx i) { return ((stored*)p)[i]; } \
  FN void store_##bits(uint64_t p, idx i, type v) { ((stored*)p)[i] = v; }
ACCESS(8, unsigned char, uint)
ACCESS(16, unsigned short, uint)
ACCESS(32, uint, uint)
ACCESS(64, uint64_t, uint64_t)
ACCESS(128, uvec4, uvec4)
FN uint load_coherent(uint64_t p, idx i) { return ((volatile uint*)p)[i]; }
FN void store_coherent(uint64_t p, idx i, uint v) { ((volatile uint*)p)[i] = v; }
FN uint add_coherent(uint64_t p, idx i, uint v) { return atomicAdd((uint*)p + i, v); }

#define to_float(v) float(v)
FN float from_half(uint bits) {
  float v;
  asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"((unsigned short)bits));
  return v;
}
FN uint to_half(float v) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(v));
  return bits;
}
)";

constexpr auto kCudaMath = std::to_array<std::string_view>(
    {"acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos",
     "cosh", "erf",   "exp",  "expm1", "fmod", "hypot", "log",   "log1p",
     "pow",  "sin",   "sinh", "sqrt",  "tan",  "tanh"});

constexpr std::string_view kGlslPrelude = R"(
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_float64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#define FN
#define SHARED shared
#define UNROLL [[unroll]]
#define EXACT precise
#define THREAD int(gl_LocalInvocationID.x)
#define GROUP (idx(gl_WorkGroupID.y) * idx(gl_NumWorkGroups.x) + idx(gl_WorkGroupID.x))
#define shared_add atomicAdd

#define ACCESS(Ref, load, store, size, stored, type) \
  layout(buffer_reference, buffer_reference_align = size) buffer Ref { stored v; }; \
  type load(uint64_t p, idx i) { return type(Ref(p + uint64_t(i) * size).v); } \
  void store(uint64_t p, idx i, type v) { Ref(p + uint64_t(i) * size).v = stored(v); }
ACCESS(Ref8, load_8, store_8, 1, uint8_t, uint)
ACCESS(Ref16, load_16, store_16, 2, uint16_t, uint)
ACCESS(Ref32, load_32, store_32, 4, uint, uint)
ACCESS(Ref64, load_64, store_64, 8, uint64_t, uint64_t)
ACCESS(Ref128, load_128, store_128, 16, uvec4, uvec4)
layout(buffer_reference, buffer_reference_align = 4) coherent buffer Coherent { uint v; };
uint load_coherent(uint64_t p, idx i) { return Coherent(p + uint64_t(i) * 4).v; }
void store_coherent(uint64_t p, idx i, uint v) { Coherent(p + uint64_t(i) * 4).v = v; }
uint add_coherent(uint64_t p, idx i, uint v) {
  return atomicAdd(Coherent(p + uint64_t(i) * 4).v, v);
}

// A driver would merge this conversion with a later one, and so skip its rounding.
// It cannot know that the depth is always 1.
#define to_float(v) uintBitsToFloat(floatBitsToUint(float(v)) ^ (gl_NumWorkGroups.z - 1u))
float from_half(uint bits) { return unpackHalf2x16(bits).x; }
// packHalf2x16 may round either way.
uint to_half(float v) {
  const uint side = floatBitsToUint(v) >> 16 & 0x8000u;
  const uint size = floatBitsToUint(v) & 0x7fffffffu;
  if (size > 0x7f800000u) return 0x7e00u;
  if (size < 0x38800000u) return side | uint(roundEven(abs(v) * 16777216.0));
  return side | min((size - 0x38000000u + 0xfffu + (size >> 13 & 1u)) >> 13, 0x7c00u);
}
)";

// Floats are tested by their bits, since a shader's compiler may assume that
// they are finite.
constexpr std::string_view kBothPrelude = R"(
#define INFINITE uintBitsToFloat(0x7f800000u)
#define UNDEFINED uintBitsToFloat(0x7fc00000u)
FN uint size_bits(float v) { return floatBitsToUint(v) & 0x7fffffffu; }
FN uint64_t size_bits(double v) { return doubleBitsToUint64(v) << 1 >> 1; }
FN bool is_nan(float v) { return size_bits(v) > 0x7f800000u; }
FN bool is_nan(double v) { return size_bits(v) > uint64_t(0x7ff) << 52; }
FN bool is_inf(float v) { return size_bits(v) == 0x7f800000u; }
FN bool is_inf(double v) { return size_bits(v) == uint64_t(0x7ff) << 52; }
FN bool is_negative(float v) { return floatBitsToUint(v) != size_bits(v); }
FN bool is_negative(double v) { return doubleBitsToUint64(v) != size_bits(v); }
FN float copy_sign(float size, float side) {
  return uintBitsToFloat(size_bits(size) | (floatBitsToUint(side) ^ size_bits(side)));
}
FN double copy_sign(double size, double side) {
  return uint64BitsToDouble(size_bits(size) | (doubleBitsToUint64(side) ^ size_bits(side)));
}
// An inexact result gets an odd last bit, so that rounding it again to fewer bits gives what
// rounding `v` itself would.
FN float round_to_odd(double v) {
  const uint64_t dropped = uint64_t(0x1fffffff);
  const uint64_t bits = doubleBitsToUint64(v);
  return to_float(uint64BitsToDouble((bits | ((bits & dropped) + dropped)) & ~dropped));
}
FN float low_float(uint64_t bits) { return uintBitsToFloat(uint(bits)); }
FN vec2 to_complex(uint64_t bits) { return vec2(low_float(bits), low_float(bits >> 32)); }

FN void report(uint64_t check, int64_t value) {
  if (load_coherent(check, 0) == 0u && add_coherent(check, 0, 1u) == 0u) {
    store_64(check, 1, uint64_t(value));
  }
}

FN int truth(float v) { return int(size_bits(v) != 0u); }
FN int truth(double v) { return int(size_bits(v) != uint64_t(0)); }
FN int truth(vec2 v) { return truth(v.x) | truth(v.y); }
FN uint add(uint a, uint b) { return a + b; }
FN uint lesser(uint a, uint b) { return min(a, b); }
FN uint greater(uint a, uint b) { return max(a, b); }
FN vec2 add(vec2 a, vec2 b) { return a + b; }
FN vec2 multiply(vec2 a, vec2 b) {
  EXACT vec2 product = vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
  return product;
}
)";

constexpr std::string_view kForEachInteger = R"(
FN bool is_nan($T v) { return false; }
FN int truth($T v) { return int(v != $T(0)); }
// Signed overflow is undefined in CUDA.
FN $T add($T a, $T b) { return $T($U(a) + $U(b)); }
FN $T subtract($T a, $T b) { return $T($U(a) - $U(b)); }
FN $T multiply($T a, $T b) { return $T($U(a) * $U(b)); }
FN $T lesser($T a, $T b) { return min(a, b); }
FN $T greater($T a, $T b) { return max(a, b); }
FN $T quotient($T a, $T b) {
  if (b == $T(0)) return $T(0);
  return b == $T(-1) ? subtract($T(0), a) : a / b;
}
FN $T floor_quotient($T a, $T b) {
  const $T q = quotient(a, b);
  return b != $T(0) && multiply(q, b) != a && (a < $T(0)) != (b < $T(0)) ? q - $T(1) : q;
}
FN $T floor_remainder($T a, $T b) {
  return b == $T(0) ? $T(0) : subtract(a, multiply(floor_quotient(a, b), b));
}
// A count that is negative, or the width or more, shifts all bits out.
FN $T shift_left($T a, $T b) { return $U(b) < $U($BITS) ? $T($U(a) << int(b)) : $T(0); }
FN $T shift_right($T a, $T b) { return a >> ($U(b) < $U($BITS) ? int(b) : $BITS - 1); }
FN $T power($T a, $T b) {
  if (b < $T(0) && a != $T(1) && a != $T(-1)) return $T(0);
  $T result = $T(1);
  for ($U rest = $U(b); rest != $U(0); rest >>= 1) {
    if ((rest & $U(1)) != $U(0)) result = multiply(result, a);
    a = multiply(a, a);
  }
  return result;
}
)";

constexpr std::string_view kForEachFloat = R"(
FN $T add($T a, $T b) { return a + b; }
FN $T multiply($T a, $T b) { return a * b; }
FN $T lesser($T a, $T b) { return is_nan(a) ? a : is_nan(b) ? b : a < b ? a : b; }
FN $T greater($T a, $T b) { return is_nan(a) ? a : is_nan(b) ? b : a > b ? a : b; }
FN int saturate_int($T v) {
  return is_nan(v) ? 0 : v >= $T(2147483648.0f) ? 0x7fffffff : int(max(v, $T(-2147483648.0f)));
}
FN int64_t saturate_int64_t($T v) {
  const $T end = $T(9223372036854775808.0f);
  return is_nan(v) ? int64_t(0) : v >= end ? int64_t(~uint64_t(0) >> 1) : int64_t(max(v, -end));
}
// On some processors, lavapipe's roundEven takes a double's halves toward 0.
FN $T round_to_even($T v) {
  const $T near = roundEven(v);
  return abs(v - near) == $T(0.5f) ? $T(2) * roundEven(v * $T(0.5f)) : near;
}
FN $T floor_remainder($T a, $T b) {
  const $T rest = m_fmod(a, b);
  return copy_sign(rest != $T(0) && is_negative(rest) != is_negative(b) ? rest + b : rest, b);
}
FN $T floor_quotient($T a, $T b) {
  if (b == $T(0)) return a / b;
  const $T rest = m_fmod(a, b);
  EXACT $T whole = roundEven((a - rest) / b);
  const bool negative = is_negative(a) != is_negative(b);
  return copy_sign(rest != $T(0) && negative ? whole - $T(1) : whole, $T(negative ? -1 : 1));
}
)";

constexpr std::string_view kDtypePrelude = R"(
FN uint to_bfloat(float v) {
  const uint bits = floatBitsToUint(v);
  return is_nan(v) ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}
#define DTYPE(name, type, bits, decoded, encoded, rounded) \
  FN type round_##name(type v) { return rounded; } \
  FN type decode_##name(bits v) { return decoded; } \
  FN bits encode_##name(type v) { return encoded; }
DTYPE(bool, int, uint, int(v != 0u), uint(v != 0), int(v != 0))
DTYPE(uint8, int, uint, int(v), uint(v), v & 255)
DTYPE(int8, int, uint, int(v << 24) >> 24, uint(v), int(uint(v) << 24) >> 24)
DTYPE(int16, int, uint, int(v << 16) >> 16, uint(v), int(uint(v) << 16) >> 16)
DTYPE(int32, int, uint, int(v), uint(v), v)
DTYPE(uint32, int64_t, uint, int64_t(v), uint(v), int64_t(uint(v)))
DTYPE(int64, int64_t, uint64_t, int64_t(v), uint64_t(v), v)
DTYPE(float16, float, uint, from_half(v), to_half(v), from_half(to_half(v)))
DTYPE(bfloat16, float, uint, uintBitsToFloat(v << 16), to_bfloat(v),
      uintBitsToFloat(to_bfloat(v) << 16))
DTYPE(float32, float, uint, uintBitsToFloat(v), floatBitsToUint(v), v)
DTYPE(float64, double, uint64_t, uint64BitsToDouble(v), doubleBitsToUint64(v), v)
DTYPE(complex64, vec2, uint64_t, to_complex(v),
      uint64_t(floatBitsToUint(v.x)) | uint64_t(floatBitsToUint(v.y)) << 32, v)
)";

// What differs between the languages in which kernels are emitted.
struct Dialect {
  std::string_view first_line;
  std::string_view prelude;
  std::string_view entry;
  std::string_view double_suffix;
  // Defines `m_exp` and so on.
  std::string (*math)(bool doubles);
  // Emits the declarations and the entry point's signature.
  std::string (*head)(std::span<const std::string> parameters,
                      std::string_view declarations);
  // The compiler option that replaces EXACT in a language that lacks it.
  std::string_view exact_option;
};

std::string CudaMath(bool /*doubles*/) {
  std::string text;
  for (const std::string_view name : kCudaMath) {
    absl::StrAppend(&text, "#define m_", name, " ", name, "\n");
  }
  return text;
}

std::string CudaHead(std::span<const std::string> parameters,
                     std::string_view declarations) {
  return absl::StrCat(declarations,
                      "__global__ void __launch_bounds__(THREADS) run(",
                      absl::StrJoin(parameters, ", "), ")");
}

std::string GlslHead(std::span<const std::string> parameters,
                     std::string_view declarations) {
  return absl::StrCat(
      "layout(local_size_x = THREADS) in;\nlayout(",
      parameters.size() <= kPushedWords ? "push_constant" : "binding = 0",
      ") uniform Arguments { ", absl::StrJoin(parameters, "; "), "; };\n",
      declarations, "void main()");
}

// In the order of kBackends.
constexpr auto kDialects = std::to_array<Dialect>(
    {{"", kCudaPrelude, "run", "", CudaMath, CudaHead, "--fmad=false"},
     {"#version 460\n", kGlslPrelude, "main", "lf", GlslMath, GlslHead}});
static_assert(kDialects.size() == kBackends.size());

const Dialect& DialectOf(const v1::Device& device) {
  return kDialects[IndexOf(device.api())];
}

std::string PreludeFor(const v1::Device& device) {
  const Dialect& dialect = DialectOf(device);
  const bool doubles = HasFeature(device, "float64");
  std::string text =
      absl::StrCat(dialect.prelude, kBothPrelude, dialect.math(doubles));
  absl::StrAppend(
      &text,
      absl::StrReplaceAll(kForEachInteger,
                          {{"$T", "int"}, {"$U", "uint"}, {"$BITS", "32"}}),
      absl::StrReplaceAll(
          kForEachInteger,
          {{"$T", "int64_t"}, {"$U", "uint64_t"}, {"$BITS", "64"}}),
      absl::StrReplaceAll(kForEachFloat, {{"$T", "float"}}),
      doubles ? absl::StrReplaceAll(kForEachFloat, {{"$T", "double"}}) : "",
      kDtypePrelude);
  for (const DtypeTraits& dtype : AllDtypes()) {
    if (dtype.size == 0) continue;
    absl::SubstituteAndAppend(
        &text,
        "#define load_$0(p, i) decode_$0(load_$1(p, i))\n"
        "#define store_$0(p, i, v) store_$1(p, i, encode_$0(v))\n",
        dtype.name, 8 * dtype.size);
  }
  return text;
}

}  // namespace

std::string_view DoubleSuffix(const v1::Device& device) {
  return DialectOf(device).double_suffix;
}

std::string WholeSource(const v1::Device& device, const KernelParts& parts) {
  const Dialect& dialect = DialectOf(device);
  std::vector<std::string> parameters;
  parameters.reserve(parts.addresses + parts.words);
  for (int i = 0; i < parts.addresses + parts.words; ++i) {
    parameters.push_back(i < parts.addresses
                             ? absl::StrCat("uint64_t p", i)
                             : absl::StrCat("uint64_t w", i - parts.addresses));
  }
  return absl::StrCat(dialect.first_line, "#define idx ",
                      parts.wide ? "int64_t" : "int", "\n#define THREADS ",
                      parts.threads, "\n#include \"farshore\"\n",
                      dialect.head(parameters, parts.declarations), " {\n",
                      parts.body, "\n}\n");
}

internal::v1::CompileRequest CompileRequestFor(const v1::Device& device,
                                               std::string_view source) {
  const Dialect& dialect = DialectOf(device);
  internal::v1::CompileRequest request;
  request.set_language(BackendOf(device.api()).source_language());
  request.set_entry(dialect.entry);
  request.set_source(source);
  if (!dialect.exact_option.empty() && absl::StrContains(source, "EXACT")) {
    request.add_options(dialect.exact_option);
  }
  internal::v1::Header& prelude = *request.add_headers();
  prelude.set_name("farshore");
  prelude.set_text(PreludeFor(device));
  return request;
}

}  // namespace farshore::tensor
