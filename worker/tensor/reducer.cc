#include "worker/tensor/reducer.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "common/names.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "worker/tensor/expression.h"
#include "worker/tensor/kernel.h"

namespace farshore::tensor {
namespace {

using TexelKind = TextureFormat::Kind;

// The most partial results that each thread of the last workgroup combines.
constexpr int64_t kMostPartials = 8192;

// The threads of a workgroup take its tile's texels in turn, so that their
// loads are adjacent. A texel past the edge is loaded from the edge, and
// unused.
constexpr std::string_view kVisitTile = R"(
const idx left = GROUP % tiles_across * (BLOCK_X * THREADS_X) + THREAD % THREADS_X;
const idx top = GROUP / tiles_across * (BLOCK_Y * THREADS_Y) + THREAD / THREADS_X;
for (int first = 0; first < BLOCK_X * BLOCK_Y; first += 8) {
  UNROLL for (int u = 0; u < 8; ++u) {
    const idx column = left + (first + u) % BLOCK_X * THREADS_X;
    const idx row = top + (first + u) / BLOCK_X * THREADS_Y;
    const idx i = min(row, height - 1) * width + min(column, width - 1);
    const Texel texel = texel_at(source, i);
    const idx x = i % row_length;
    const idx y = i / row_length;
    if (first + u < BLOCK_X * BLOCK_Y && column < width && row < height) { VISIT }
  }
}
)";

// Each workgroup increments the scratch's first word when it is done. The last
// one combines the results, and resets the scratch for another run.
constexpr std::string_view kAwaitOthers = R"(
memoryBarrierBuffer();
barrier();
if (THREAD == 0) arrived = add_coherent(scratch, 0, 1u);
barrier();
if (idx(arrived) != groups - 1) return;
memoryBarrierBuffer();
if (THREAD == 0) store_coherent(scratch, 0, 0u);
)";

constexpr std::string_view kCombineThreads = R"(
elements[THREAD] = total;
for (int reach = 1; reach < THREADS; reach *= 2) {
  barrier();
  if (THREAD % (2 * reach) == 0 && THREAD + reach < THREADS) {
    elements[THREAD] = combine(elements[THREAD], elements[THREAD + reach]);
  }
}
)";

// The rounded scale estimates the bin to within one, and two comparisons
// correct it. Equal products round alike, so a value exactly on an edge goes
// into the bin that starts there.
constexpr std::string_view kCountFloat = R"(
const float real = float(LOAD);
if (!is_nan(real) && real >= least && real <= most) {
  EXACT float above = (real - least) * unit;
  const float place = above * float(BINS);
  const int near = int(above * scale);
  const int bin = near - int(place < span * float(near)) +
                  int(place >= span * float(near + 1));
  shared_add(counts[min(bin, BINS - 1)], 1u);
})";

// In fixed point, with 16 bits of fraction. A float finds the bin to within
// one, which saves a division of 64 bits.
constexpr std::string_view kCountInteger = R"(
const int64_t above = int64_t(LOAD) * 65536 - fixed_least;
if (above >= 0 && above <= fixed_span) {
  const int near = int(float(above) * fixed_scale);
  const int64_t within = above * BINS - fixed_span * near;
  shared_add(counts[min(near - int(within < 0) + int(within >= fixed_span), BINS - 1)], 1u);
})";

// Each vector has one kernel expression for each member of the result.
struct Operator {
  std::vector<std::string> identity;
  std::vector<std::string> load;
  std::vector<std::string> combine;
};

struct ValueType {
  std::string_view name;
  std::string_view least;
  std::string_view most;
  std::string_view to_bits = "uint64_t";
  std::string_view from_bits = name;
  // The size in 32-bit words.
  int words = 1;

  bool is_float() const { return name == "float"; }
};

constexpr ValueType kInt64Values = {"int64_t",
                                    "~int64_t(~uint64_t(0) >> 1)",
                                    "int64_t(~uint64_t(0) >> 1)",
                                    "uint64_t",
                                    "int64_t",
                                    2};

// Declares `load_member` and `store_member`. They access 32-bit words, since a
// destination is only 4-byte aligned.
std::string MemberAccess(const ValueType& type) {
  return absl::Substitute(R"(
FN T load_member(uint64_t p, idx i) {
  uint64_t bits = uint64_t(0);
  UNROLL for (int w = 0; w < $0; ++w) bits |= uint64_t(load_coherent(p, i * $0 + w)) << 32 * w;
  return $1(bits);
}
FN void store_member(uint64_t p, idx i, T v) {
  UNROLL for (int w = 0; w < $0; ++w) store_coherent(p, i * $0 + w, uint(uint64_t($2(v)) >> 32 * w));
})",
                          type.words, type.from_bits, type.to_bits);
}

absl::StatusOr<ValueType> ValueTypeOf(Dtype asked, TexelKind kind) {
  if (asked == v1::DTYPE_UINT32 || (!asked && kind == TexelKind::kUint)) {
    return ValueType{"uint", "0u", "0xffffffffu"};
  }
  if (asked == v1::DTYPE_INT32 || (!asked && kind == TexelKind::kSint)) {
    return ValueType{"int", "~0x7fffffff", "0x7fffffff"};
  }
  if (asked == v1::DTYPE_INT64) return kInt64Values;
  if (asked == v1::DTYPE_FLOAT32 || !asked) {
    return ValueType{"float", "-INFINITE", "INFINITE", "floatBitsToUint",
                     "low_float"};
  }
  return InvalidOp("dtype is float32, uint32, int32 or int64, and not ",
                   NameOf(asked));
}

absl::StatusOr<Operator> OperatorOf(const v1::Reduce& op,
                                    const ValueType& type) {
  const std::string least(type.least);
  const std::string most(type.most);
  if (op.builtin() == "sum") return Operator{{"0"}, {"value"}, {"add(a, b)"}};
  if (op.builtin() == "min") {
    return Operator{{most}, {"value"}, {"lesser(a, b)"}};
  }
  if (op.builtin() == "max") {
    return Operator{{least}, {"value"}, {"greater(a, b)"}};
  }
  if (op.builtin() == "min_max") {
    return Operator{{most, least},
                    {"value", "value"},
                    {"lesser(a[0], b[0])", "greater(a[1], b[1])"}};
  }
  if (!op.has_custom()) {
    return InvalidOp(
        "the operator is sum, min, max, min_max, a histogram or a ",
        "custom one, and not ", Quoted(op.builtin()));
  }
  const v1::Reduce::Custom& custom = op.custom();
  const int members = custom.identity_size();
  Operator made{{custom.identity().begin(), custom.identity().end()},
                {custom.load().begin(), custom.load().end()},
                {custom.combine().begin(), custom.combine().end()}};
  if (made.load.empty()) made.load.assign(members, "value");
  if (members < 1 || members > kMaxReducedMembers ||
      made.load.size() != made.identity.size() ||
      made.combine.size() != made.identity.size()) {
    return InvalidOp("identity, load and combine need one length, from 1 to ",
                     kMaxReducedMembers, ", and have ", members, ", ",
                     made.load.size(), " and ", made.combine.size());
  }
  return made;
}

// The type of a texel's channels. It is wider than the format's own if an
// expression could otherwise wrap before its conversion to `dtype`.
std::string_view ChannelType(const TextureFormat& format, Dtype dtype) {
  if (format.loads() == "float") return "float";
  if (dtype == v1::DTYPE_INT64) return "int64_t";
  const bool promoted = format.bits == 8 && dtype == v1::DTYPE_FLOAT32;
  return format.kind == TexelKind::kSint || promoted ? "int" : "uint";
}

// Declares `Texel` and `texel_at`.
std::string TexelLoader(const TextureFormat& format, Dtype dtype) {
  const int word_bits = std::min(format.channels * format.bits, 64);
  const int words = format.channels * format.bits / word_bits;
  const std::string_view type = ChannelType(format, dtype);
  std::string code = absl::Substitute(
      "struct Texel { $0 r, g, b, a; };\n"
      "FN Texel texel_at(uint64_t p, idx i) {\nTexel texel;\n",
      type);
  for (int channel = 0; const char name : std::string_view("rgba")) {
    const int bit = channel * format.bits;
    const uint32_t mask = UINT32_MAX >> (32 - format.bits);
    const std::string bits = absl::Substitute(
        "(uint(load_$0(p, i * $1 + $2) >> $3) & $4u)", word_bits, words,
        bit / word_bits, bit % word_bits, mask);
    std::string value = bits;
    if (channel++ >= format.channels) {
      value = name == 'a' ? "1" : "0";
    } else if (format.kind == TexelKind::kUnorm) {
      value =
          absl::Substitute("min(float($0) * (1.0f / $1.0f), 1.0f)", bits, mask);
    } else if (format.kind == TexelKind::kSint) {
      value = absl::Substitute("int($0 << $1) >> $1", bits, 32 - format.bits);
    } else if (format.kind == TexelKind::kFloat) {
      value = (format.bits == 16 ? "from_half" : "uintBitsToFloat") + bits;
    }
    absl::SubstituteAndAppend(&code, "texel.$0 = $1($2);\n", name, type, value);
  }
  return code + "return texel;\n}";
}

class Reducer {
 public:
  Reducer(const v1::Reduce& op, const Texels& source, Step& step)
      : op_(op), source_(source), step_(step), kernel_(step) {}

  absl::StatusOr<uint64_t> Plan() {
    ABSL_RETURN_IF_ERROR(CheckDtype(step_.device(), v1::DTYPE_INT32));
    ABSL_ASSIGN_OR_RETURN(const ValueType type,
                          ValueTypeOf(op_.dtype(), source_.format.kind));
    ABSL_RETURN_IF_ERROR(CheckReducedDtype(op_, source_.format));
    ABSL_RETURN_IF_ERROR(LayOut());
    const std::string& component = op_.component();
    if (!component.empty() && (!op_.load().empty() || component.size() != 1 ||
                               component.find_first_of("rgba") != 0)) {
      return InvalidOp("component is ", Quoted(component),
                       "; it is r, g, b or a, and does not go with load");
    }
    load_ = !op_.load().empty() ? op_.load()
            : component.empty() ? "texel.r"
                                : "texel." + component;
    kernel_.Declare("SHARED uint arrived;")
        .Declare(ExpressionPrelude(api()))
        .Declare(TexelLoader(source_.format, op_.dtype()))
        .Address("source", source_.buffer, source_.offset)
        .Address("destination", op_.destination(), op_.destination_offset());
    ABSL_ASSIGN_OR_RETURN(const int64_t words,
                          op_.has_histogram() ? Count(type) : Combine(type));
    return 4 * words * (op_.partial() ? groups_ : 1);
  }

 private:
  v1::Api api() const { return step_.device().api(); }

  // Converts a user's expression to `type`. Unless `casts` is set, converting a
  // float to an integer is a compile error.
  std::string As(const ValueType& type, std::string_view expression,
                 bool casts) const {
    return absl::StrCat(type.name, "(",
                        casts || type.is_float()
                            ? Portable(api(), expression)
                            : PortableInteger(api(), expression),
                        ")");
  }

  std::string Assignments(const ValueType& type,
                          const std::vector<std::string>& members,
                          bool casts = false) const {
    std::string code;
    for (int i = 0; const std::string& member : members) {
      absl::SubstituteAndAppend(&code, "made.members[$0] = $1;\n", i++,
                                As(type, member, casts));
    }
    return code;
  }

  using Sizes = google::protobuf::RepeatedField<uint32_t>;

  static absl::StatusOr<Shape> SidesOf(std::string_view name,
                                       const Sizes& given, Shape otherwise,
                                       int64_t most) {
    if (given.empty()) return otherwise;
    Shape sides(given.begin(), given.end());
    if (sides.size() == 1) sides.push_back(1);
    if (sides.size() == 2 && std::ranges::min(sides) > 0 &&
        sides[0] <= most / sides[1]) {
      return sides;
    }
    return InvalidOp(name, " is ", Show(sides),
                     ", and needs two sides that come to from 1 to ", most);
  }

  absl::Status LayOut() {
    // A final result does not show the tiling, and one row loads fastest.
    const bool flat =
        op_.has_elements() ||
        (!op_.partial() && op_.block().empty() && op_.threads().empty());
    const int64_t width = source_.width * (flat ? source_.height : 1);
    const int64_t height = flat ? 1 : source_.height;
    ABSL_ASSIGN_OR_RETURN(
        const Shape block,
        SidesOf("block", op_.block(), flat ? Shape{64, 1} : Shape{4, 4},
                kMaxReducedBlock));
    ABSL_ASSIGN_OR_RETURN(
        const Shape threads,
        SidesOf("threads", op_.threads(),
                flat ? Shape{kThreads, 1} : Shape{16, 16},
                step_.device().limits().max_threads_per_group()));
    const int64_t across = CeilDiv(width, block[0] * threads[0]);
    groups_ = across * CeilDiv(height, block[1] * threads[1]);
    threads_ = static_cast<int>(Elements(threads));
    terms_ = width * height;
    if (op_.partial()) terms_ = std::min(terms_, Elements(block) * threads_);
    if (groups_ == 0 && op_.partial()) {
      return InvalidOp("no elements have no partial results");
    }
    groups_ = std::max<int64_t>(groups_, 1);
    kernel_.Define("BLOCK_X", block[0])
        .Define("BLOCK_Y", block[1])
        .Define("THREADS_X", threads[0])
        .Define("THREADS_Y", threads[1])
        .Index("width", width)
        .Index("height", height)
        .Index("row_length", source_.width)
        .Index("tiles_across", std::max<int64_t>(across, 1))
        .Reaches(2 * width * height);
    return absl::OkStatus();
  }

  std::string VisitTile(std::string_view visit) const {
    return absl::StrCat("if (width > 0) {",
                        absl::StrReplaceAll(kVisitTile, {{"VISIT", visit}}),
                        "}\n");
  }

  void AddScratch(int64_t words) {
    kernel_.Address(
        "scratch",
        step_.Scratch(v1::DTYPE_INT32, {1 + words}, /*zeroed=*/true).key);
  }

  // Count and Combine add the launch, and return a result's size in words.
  absl::StatusOr<int64_t> Count(const ValueType& type) {
    const v1::Reduce::Histogram& histogram = op_.histogram();
    const int64_t bins = histogram.bins();
    const double least = histogram.min();
    double most = histogram.max();
    if (least == 0 && most == 0) most = type.is_float() ? 1 : bins;
    if (bins < 1 || bins > kMaxHistogramBins || !(least < most) ||
        !std::isfinite(static_cast<float>(most - least))) {
      return InvalidOp("a histogram has from 1 to ", kMaxHistogramBins,
                       " bins over a finite range, and not ", bins, " from ",
                       least, " to ", most);
    }
    if (terms_ > UINT32_MAX) {
      return InvalidOp("a count of ", terms_, " values may not fit uint32; ",
                       "ask for partial results");
    }
    constexpr std::string_view kEachBin =
        "for (int bin = THREAD; bin < BINS; bin += THREADS) ";
    const bool exact = !type.is_float() && most - least >= 1 &&
                       std::max(-least, most) <= 0x1p32;
    // Without a dtype, a value is counted in the type that its expression has.
    const std::string visit = absl::StrReplaceAll(
        exact ? absl::StrCat("if (is_whole(LOAD)) {", kCountInteger, "} else {",
                             kCountFloat, "}")
              : std::string(kCountFloat),
        {{"LOAD",
          absl::StrCat(op_.dtype() ? type.name : "", Portable(api(), load_))}});
    std::string body = absl::StrCat(kEachBin, "counts[bin] = 0u;\nbarrier();\n",
                                    VisitTile(visit), "barrier();\n", kEachBin);
    if (exact) {
      const int64_t start = std::llround(least * 0x1p16);
      const int64_t span = std::llround(most * 0x1p16) - start;
      kernel_.Value("fixed_least", v1::DTYPE_INT64, start)
          .Value("fixed_span", v1::DTYPE_INT64, span)
          .Value("fixed_scale", v1::DTYPE_FLOAT32,
                 static_cast<double>(bins) / span);
    }
    // A power of two that keeps the products far from the ends of float32.
    const double unit =
        std::ldexp(1, std::clamp(-std::ilogb(most - least), -126, 126));
    const double span = (most - least) * unit;
    kernel_.Value("least", v1::DTYPE_FLOAT32, least)
        .Value("most", v1::DTYPE_FLOAT32, most)
        .Value("unit", v1::DTYPE_FLOAT32, unit)
        .Value("span", v1::DTYPE_FLOAT32, span)
        .Value("scale", v1::DTYPE_FLOAT32, bins / span);
    if (op_.partial()) {
      body += "store_32(destination, GROUP * BINS + bin, counts[bin]);";
    } else {
      AddScratch(bins);
      absl::StrAppend(
          &body,
          "if (counts[bin] != 0u) add_coherent(scratch, 1 + bin, counts[bin]);",
          kAwaitOthers, kEachBin, R"({
  store_32(destination, bin, load_coherent(scratch, 1 + bin));
  store_coherent(scratch, 1 + bin, 0u);
})");
    }
    kernel_.Define("BINS", bins)
        .Declare("SHARED uint counts[BINS];")
        .Reaches(groups_ * bins)
        .Launch(groups_, body, threads_);
    return bins;
  }

  // Declares `store_sum`, which reports a sum that does not fit `type`. The
  // executor waits for a report only if the source's sum can overflow.
  void DeclareCheckedSum(const ValueType& type) {
    const bool is_signed = type.name == "int";
    const IntegerRange range =
        is_signed ? RangeOf(v1::DTYPE_INT32) : IntegerRange{0, UINT32_MAX};
    const TextureFormat& format = source_.format;
    const bool safe = op_.load().empty() &&
                      (format.kind == TexelKind::kUint ||
                       (format.kind == TexelKind::kSint && is_signed)) &&
                      terms_ <= range.most / ((int64_t{1} << format.bits) - 1);
    // Both cases use the same kernel. A safe sum never writes to `check`.
    if (safe) {
      kernel_.Address("check", op_.destination(), op_.destination_offset());
    } else {
      kernel_.Address("check", step_.AddCheck(absl::StrCat(
                                   "the sum {} does not fit ", type.name,
                                   "32; ask for the dtype int64")));
    }
    kernel_.Define(
        "store_sum(p, i, v)",
        absl::StrCat(
            "{ if (T(", type.name,
            "(v)) != v) report(check, v); store_32(p, i, uint(v)); }"));
  }

  absl::StatusOr<int64_t> Combine(const ValueType& type) {
    ABSL_ASSIGN_OR_RETURN(const Operator made, OperatorOf(op_, type));
    const auto members = static_cast<int64_t>(made.identity.size());
    const bool sums = op_.builtin() == "sum";
    if (terms_ == 0 && !sums && !op_.has_custom()) {
      return InvalidOp("no elements have no least or greatest");
    }
    const bool checked = sums && !type.is_float() && type.words == 1;
    const ValueType& total = checked ? kInt64Values : type;
    if (checked) DeclareCheckedSum(type);
    if (!op_.partial() && groups_ > kMostPartials * threads_) {
      return InvalidOp("a workgroup of ", threads_, " threads cannot combine ",
                       groups_, " partial results; enlarge block or threads");
    }
    kernel_.Define("T", total.name)
        .Declare(MemberAccess(total))
        .Define("MEMBERS", members)
        .Define("EACH_MEMBER", "UNROLL for (int m = 0; m < MEMBERS; ++m)")
        .Declare(absl::Substitute(
            R"(struct Element { T members[MEMBERS]; };
SHARED Element elements[THREADS];
FN Element identity() { Element made; $0 return made; }
FN Element combine(Element one, Element other) {
#define a one.members$1
#define b other.members$1
Element made; $2 return made;
#undef a
#undef b
})",
            Assignments(total, made.identity, /*casts=*/true),
            members == 1 ? "[0]" : "", Assignments(total, made.combine)));
    const auto store = [](std::string_view function, std::string_view to) {
      return absl::Substitute(
          "if (THREAD == 0) { EACH_MEMBER $0($1 + m, elements[0].members[m]); "
          "}",
          function, to);
    };
    const std::string_view store_result =
        checked ? "store_sum" : "store_member";
    // Without `op.load`, the value can be a float only if a custom operator has
    // its own `load`, so the cast is allowed.
    const std::string value = As(type, load_, /*casts=*/op_.load().empty());
    std::string body =
        absl::StrCat("Element total = identity();\nElement made;\n",
                     VisitTile(absl::StrCat("const T value = T(", value, ");\n",
                                            Assignments(total, made.load),
                                            "total = combine(total, made);")),
                     kCombineThreads);
    if (op_.partial()) {
      body += store(store_result, "destination, GROUP * MEMBERS");
    } else {
      AddScratch(groups_ * members * total.words);
      absl::StrAppend(&body,
                      store("store_member", "scratch + 4, GROUP * MEMBERS"),
                      kAwaitOthers,
                      R"(total = identity();
for (idx other = THREAD; other < groups; other += THREADS) {
  EACH_MEMBER made.members[m] = load_member(scratch + 4, other * MEMBERS + m);
  total = combine(total, made);
})",
                      kCombineThreads, store(store_result, "destination, 0"));
    }
    kernel_.Reaches(groups_ * members * total.words)
        .Launch(groups_, body, threads_);
    return members * type.words;
  }

  const v1::Reduce& op_;
  const Texels& source_;
  Step& step_;
  Kernel kernel_;
  // The expression for a texel's value.
  std::string load_;
  int64_t groups_ = 0;
  int threads_ = 0;
  // The most values that go into one element of the result.
  int64_t terms_ = 0;
};

}  // namespace

absl::Status CheckReducedDtype(const v1::Reduce& op,
                               const TextureFormat& format) {
  const bool is_signed =
      op.dtype() == v1::DTYPE_INT32 || op.dtype() == v1::DTYPE_INT64;
  const bool holds =
      format.kind == TexelKind::kSint
          ? is_signed
          : format.kind == TexelKind::kUint &&
                (op.dtype() != v1::DTYPE_INT32 || format.bits < 32);
  if (holds || !op.dtype() || op.dtype() == v1::DTYPE_FLOAT32 ||
      !op.load().empty() || !op.custom().load().empty()) {
    return absl::OkStatus();
  }
  return InvalidOp(
      "the result is ",
      format.kind == TexelKind::kSint   ? "int32"
      : format.kind == TexelKind::kUint ? "uint32"
                                        : "float32",
      ", which ", NameOf(op.dtype()),
      " cannot hold; ask for another dtype, or convert them in `load`");
}

absl::StatusOr<TextureFormat> FormatOfElements(Dtype dtype) {
  // "uint8" is "r8uint".
  const std::string name = NameOf(dtype);
  const size_t digits = std::min(name.find_first_of("138"), name.size());
  const std::optional<TextureFormat> format = TextureFormat::Parse(
      absl::StrCat("r", name.substr(digits), name.starts_with("int") ? "s" : "",
                   name.substr(0, digits)));
  if (!format) return InvalidOp("it takes no elements of ", name);
  return *format;
}

absl::StatusOr<uint64_t> InferReduce(const v1::Reduce& op,
                                     const Texels& source) {
  Lowering lowering{UnlimitedDevice(), [] { return 0; }};
  internal::v1::LoweredStep unused;
  Step step(lowering, unused);
  return PlanReduce(op, source, step);
}

absl::StatusOr<uint64_t> PlanReduce(const v1::Reduce& op, const Texels& source,
                                    Step& step) {
  return Reducer(op, source, step).Plan();
}

}  // namespace farshore::tensor
