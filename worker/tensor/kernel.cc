#include "worker/tensor/kernel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "worker/tensor/dialect.h"

namespace farshore::tensor {
namespace {

// Below this, a 32-bit `idx` has room for sums and for threads past the end.
constexpr int64_t kNarrowLimit = 1 << 30;
// The most workgroups that every device allows in each dimension.
constexpr int64_t kGroupsAcross = 65535;

int64_t Saturated(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return INT64_MAX;
  return static_cast<int64_t>(std::max(value, -0x1p63));
}

// Rounds to a float format with `fraction_bits`, whose values are subnormal
// below 2^`least_exponent`.
double RoundedToBits(double value, int fraction_bits, int least_exponent) {
  if (!std::isnormal(value)) return value;
  const int unit = std::max(std::ilogb(value), least_exponent) - fraction_bits;
  return std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
}

float RoundedTo(Dtype dtype, double value) {
  if (dtype == v1::DTYPE_BFLOAT16) value = RoundedToBits(value, 7, -126);
  if (dtype == v1::DTYPE_FLOAT16) {
    value = RoundedToBits(value, 10, -14);
    if (std::abs(value) >= 0x1p16) value = std::copysign(HUGE_VAL, value);
  }
  return static_cast<float>(value);
}

}  // namespace

absl::Status CheckFits(Dtype dtype, Number value) {
  if (CategoryOf(dtype) != Category::kInteger) return absl::OkStatus();
  const IntegerRange range = RangeOf(dtype);
  return std::visit(
      [&](auto number) {
        // A long double holds any int64 exactly.
        const long double whole = std::trunc(static_cast<long double>(number));
        if (whole >= range.least && whole <= range.most) {
          return absl::OkStatus();
        }
        return InvalidOp("the number ", number, " does not fit ", NameOf(dtype),
                         ", which holds from ", range.least, " to ",
                         range.most);
      },
      value);
}

Kernel& Kernel::Bind(std::string_view name, const Tensor& tensor) {
  return BindAs(name, TraitsOf(tensor.dtype).name, tensor);
}

Kernel& Kernel::BindBits(std::string_view name, const Tensor& tensor) {
  const int size = TraitsOf(tensor.dtype).size;
  Define("ZERO", size == 8 ? "uint64_t(0)" : "0u");
  return BindAs(name, absl::StrCat(8 * size), tensor);
}

Kernel& Kernel::BindAs(std::string_view name, std::string_view storage,
                       const Tensor& tensor) {
  Reaches(tensor.elements());
  absl::SubstituteAndAppend(
      &declarations_,
      "#define $0(i) load_$1(p$2, idx(i))\n"
      "#define set_$0(i, value) store_$1(p$2, idx(i), value)\n",
      name, storage, launch_.places_size());
  launch_.add_places()->set_key(tensor.key);
  return *this;
}

Kernel& Kernel::Address(std::string_view name, uint64_t key, uint64_t offset) {
  Define(name, absl::StrCat("p", launch_.places_size()));
  internal::v1::Place& place = *launch_.add_places();
  place.set_key(key);
  place.set_offset(offset);
  return *this;
}

Kernel& Kernel::Index(std::string_view name, int64_t value) {
  return Reaches(value).Word(name, "idx", "int64_t", value);
}

Kernel& Kernel::Reaches(int64_t value) {
  wide_ |= std::abs(value) >= kNarrowLimit;
  return *this;
}

Kernel& Kernel::Value(std::string_view name, Dtype dtype, Number value) {
  const DtypeTraits& traits = TraitsOf(dtype);
  const auto* whole = std::get_if<int64_t>(&value);
  const double real =
      whole ? static_cast<double>(*whole) : std::get<double>(value);
  if (traits.category < Category::kFloat) {
    return Word(name, traits.type, "int64_t",
                dtype == v1::DTYPE_BOOL ? real != 0
                : whole                 ? *whole
                                        : Saturated(real));
  }
  if (dtype == v1::DTYPE_FLOAT64) {
    return Word(name, traits.type, "uint64BitsToDouble",
                std::bit_cast<uint64_t>(real));
  }
  return Word(name, traits.type,
              dtype == v1::DTYPE_COMPLEX64 ? "to_complex" : "low_float",
              std::bit_cast<uint32_t>(RoundedTo(dtype, real)));
}

Kernel& Kernel::Word(std::string_view name, std::string_view type,
                     std::string_view read, uint64_t bits) {
  absl::SubstituteAndAppend(&locals_, "const $0 $1 = $0($2(w$3));\n", type,
                            name, read, launch_.words_size());
  launch_.add_words(bits);
  return *this;
}

Kernel& Kernel::Define(std::string_view name, const absl::AlphaNum& text) {
  absl::StrAppend(&declarations_, "#define ", name, " ", text, "\n");
  return *this;
}

Kernel& Kernel::Declare(std::string_view text) {
  absl::StrAppend(&declarations_, text, "\n");
  return *this;
}

std::string Kernel::Locate(Dimensions shape, std::span<const Walk> walks) {
  // Merge the dimensions that are contiguous in every walk, since each
  // dimension costs a division. They are listed from the innermost.
  Shape sizes;
  std::vector<Shape> strides(walks.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    bool merges = !sizes.empty();
    for (size_t w = 0; merges && w < walks.size(); ++w) {
      merges = walks[w].strides[axis] == strides[w].back() * sizes.back();
    }
    if (merges) {
      sizes.back() *= shape[axis];
      continue;
    }
    sizes.push_back(shape[axis]);
    for (size_t w = 0; w < walks.size(); ++w) {
      strides[w].push_back(walks[w].strides[axis]);
    }
  }

  Shape dense(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), dense.begin(), int64_t{1},
                      std::multiplies());
  std::string code = "const idx rest0 = i;\n";
  for (size_t axis = 0; axis + 1 < sizes.size(); ++axis) {
    Index(absl::StrCat("size", axis), sizes[axis]);
    absl::SubstituteAndAppend(&code,
                              "const idx rest$1 = rest$0 / size$0;\n"
                              "const idx at$0 = rest$0 - rest$1 * size$0;\n",
                              axis, axis + 1);
  }
  for (size_t w = 0; w < walks.size(); ++w) {
    absl::StrAppend(&code, "const idx ", walks[w].name, "_at = ");
    if (strides[w] == dense) {
      absl::StrAppend(&code, "i;\n");
      continue;
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const std::string stride = absl::StrCat(walks[w].name, "_stride", axis);
      Index(stride, strides[w][axis]);
      absl::StrAppend(&code, axis + 1 < sizes.size() ? "at" : "rest", axis,
                      " * ", stride, axis + 1 < sizes.size() ? " + " : ";\n");
    }
  }
  return code;
}

void Kernel::Launch(int64_t groups, std::string_view body, int threads) {
  if (groups == 0) return;
  Index("groups", groups);
  launch_.set_groups_down(CeilDiv(groups, kGroupsAcross));
  launch_.set_groups_across(CeilDiv(groups, launch_.groups_down()));
  launch_.set_threads(threads);
  launch_.set_kernel(step_.AddKernel(WholeSource(
      step_.device(), {.addresses = launch_.places_size(),
                       .words = launch_.words_size(),
                       .threads = threads,
                       .wide = wide_,
                       .declarations = declarations_,
                       .body = absl::StrCat(
                           locals_, "if (GROUP >= groups) return;\n", body)})));
  step_.AddLaunch() = std::move(launch_);
}

void Kernel::ForEach(int64_t count, std::string_view body) {
  Index("count", count)
      .Launch(CeilDiv(count, kThreads),
              absl::StrCat("const idx i = GROUP * THREADS + THREAD;\n"
                           "if (i >= count) return;\n",
                           body));
}

}  // namespace farshore::tensor
