// Older drivers and cards, none of which has to be here.

#include "worker/device/cuda/toolkit.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "scheduler/placement/placement.h"
#include "tests/support/compile.h"
#include "tests/support/testing.h"
#include "worker/compile/standard_headers.h"
#include "worker/process/inventory.h"
#include "worker/signature/cubin_symbols.h"
#include "worker/tensor/dialect.h"

namespace farshore {
namespace {

v1::Device Card(std::string_view driver, int architecture,
                std::string_view more = "") {
  return Parse<v1::Device>(
      absl::StrCat("api: API_CUDA id: 'cuda:0' name: 'Card' driver: 'CUDA ",
                   driver, "' architecture: 'sm_", architecture,
                   "' languages: [LANGUAGE_CUDA, LANGUAGE_PTX] ", more));
}

// A machine with `card`, and with those of the real NVRTCs that are listed.
Inventory MachineWith(const v1::Device& card, const std::vector<int>& majors) {
  static const auto* const kReal =
      new internal::v1::CompilerInfo(DescribeCompilers());
  Inventory machine{.devices = {{card}}};
  for (const auto& nvrtc : kReal->nvrtc()) {
    if (std::ranges::count(majors, nvrtc.major()) > 0) {
      *machine.compilers.add_nvrtc() = nvrtc;
    }
  }
  EXPECT_EQ(machine.compilers.nvrtc_size(), majors.size());
  machine.AssignToolkits();
  return machine;
}

TEST(Toolkit, IsTheNewestThatSuitsTheDriverAndTheCard) {
  const struct {
    std::string_view driver;
    int architecture;
    std::vector<int> installed;
    // The start of the compiler's name, or else why the card is not offered.
    std::string_view wanted;
  } cases[] = {
      {"13.0", 90, {13, 12}, "libnvrtc.so.13"},
      {"13.1", 75, {13, 12}, "libnvrtc.so.13"},
      {"13.0", 120, {13, 12}, "libnvrtc.so.13"},
      {"13.0", 90, {12}, "libnvrtc.so.12"},
      {"13.0", 70, {13, 12}, "libnvrtc.so.12"},
      {"13.0", 61, {13, 12}, "libnvrtc.so.12"},
      {"12.2", 86, {13, 12}, "libnvrtc.so.12"},
      {"12.2", 60, {12}, "libnvrtc.so.12"},
      {"12.8", 120, {13, 12}, "libnvrtc.so.12"},
      {"13.0", 70, {13}, "needs an NVRTC of CUDA 12 that compiles for sm_70"},
      {"12.4", 89, {13}, "needs an NVRTC of CUDA 12 that compiles for sm_89"},
      {"14.0", 990, {13, 12}, "CUDA 13 or 12 that compiles for sm_990"},
      {"12.2", 52, {13, 12}, "it is sm_52, and Farshore needs sm_60"},
      {"12.2", 37, {}, "it is sm_37"},
  };
  for (const auto& [driver, architecture, installed, wanted] : cases) {
    SCOPED_TRACE(absl::StrCat(driver, " sm_", architecture));
    const Inventory machine =
        MachineWith(Card(driver, architecture), installed);
    if (wanted.starts_with("lib")) {
      ASSERT_EQ(machine.devices.size(), 1);
      EXPECT_THAT(machine.devices[0].info.compilers(),
                  testing::StartsWith(wanted));
    } else {
      EXPECT_THAT(machine.unusable, ElementsAre(HasSubstr(wanted)));
      EXPECT_TRUE(Fails(machine.Select({"cuda"}), kNotFound, wanted));
    }
  }
}

TEST(Toolkit, WithoutAnyACardStillTakesMachineCode) {
  EXPECT_THAT(MachineWith(Card("12.2", 61), {}).devices.at(0).info.languages(),
              ElementsAre(v1::LANGUAGE_PTX));
}

TEST(Toolkit, AProhibitedCardIsNotOfferedAndAnExclusiveOneHasOneSession) {
  EXPECT_THAT(MachineWith(Card("13.0", 90, "limits { max_sessions: 0 }"), {13})
                  .unusable,
              ElementsAre(HasSubstr("Prohibited")));
  Placement placement;
  placement.AddWorker({Card("13.0", 90, "limits { max_sessions: 1 }")}, 8);
  {
    const Booking first(placement.Choose({}, false).value(), {});
    EXPECT_TRUE(Fails(placement.Choose({}, false), kUnavailable, "full"));
  }
  EXPECT_OK(placement.Choose({}, false));
}

TEST(Toolkit, AMachineWithoutVulkanStartsIfThatIsOptional) {
  const Inventory slice = MachineWith(Card("13.0", 90), {13});
  EXPECT_EQ(slice.Select({"cuda", "vulkan?"}).value().size(), 1);
  EXPECT_TRUE(Fails(slice.Select({"cuda", "vulkan"}), kNotFound, "vulkan"));
  EXPECT_TRUE(Fails(slice.Select({"vulkan?"}), kNotFound, "no device"));
}

TEST(Toolkit, TwelveBuildsForPascalAndVolta) {
  for (const int architecture : {61, 70}) {
    const v1::Device card = Card("12.2", architecture, "features: 'float64'");
    // The prelude has all that tensors' kernels ask of a card.
    internal::v1::CompileRequest request = tensor::CompileRequestFor(
        card, tensor::WholeSource(
                  card, {.addresses = 1,
                         .threads = 32,
                         .body = "store_float16(p0, 0, m_exp(load_bfloat16(p0, "
                                 "1)) + float(add_coherent(p0, 1, 1u)));"}));
    request.set_target(card.architecture());
    EXPECT_FALSE(Compile(request).ok());
    request.set_cuda_major(12);
    const auto compiled = Compile(request);
    ASSERT_OK(compiled);
    EXPECT_OK(CheckCubin(compiled->code()));
    EXPECT_THAT(compiled->ptx(), HasSubstr(".target " + card.architecture()));
  }
}

TEST(Toolkit, ACubinTellsTheSizesOfItsParameters) {
  for (const auto& [target, bytes] :
       {std::pair("sm_61", 12), {"sm_70", 3000}, {"sm_90", 8000}}) {
    const auto compiled = CompileAs(
        v1::LANGUAGE_CUDA,
        absl::StrCat("struct S { char c[", bytes, "]; };",
                     "__global__ void k2(short) {}",
                     "__global__ void k(char a, int* p, S s, short) { *p = "
                     "s.c[a]; }"),
        "k", target, 12);
    ASSERT_OK(compiled);
    EXPECT_THAT(ParameterSizesInCubin(compiled->code(), compiled->entry()),
                ElementsAre(1, 8, bytes, 2));
  }
}

constexpr std::string_view kUsesHeaders = R"(
using namespace std;
inline float Twice(float x) { return 2 * x; }
__global__ void k(int64_t* out, const half* in, const __grid_constant__ CUtensorMap map) {
  static_assert(std::is_same_v<std::int64_t, int64_t> && sizeof(uintptr_t) == 8);
  static_assert(std::numeric_limits<float>::max() == FLT_MAX && DBL_MIN > 0);
  static_assert(std::numeric_limits<double>::epsilon() == DBL_EPSILON);
  static_assert(SIZE_MAX == UINT64_MAX && INT_MAX == INT32_MAX && CHAR_BIT == 8);
  static_assert(-INFINITY < -FLT_MAX && offsetof(int2, y) == 4);
  std::array<float, 2> pair = {std::sqrt(float(*in)), sqrt(float(M_PI))};
  std::swap(pair[0], pair[1]);
  auto [a, b] = std::make_tuple(std::move(pair[0]), std::complex<float>(1, 2));
  assert(!std::isnan(a) && !isinf(a) && a != NAN);
  *out = std::clamp<int64_t>(std::abs(*out), 0, 9) + max(1, 2) + Twice(std::abs(b));
  std::memcpy(out + 1, &map, 8);
  std::printf("%" PRId64 "\n", *out);
  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sums;
  nvcuda::wmma::fill_fragment(sums, 0);
})";

TEST(StandardHeaders, CompileInEitherOrderWithBothToolkits) {
  std::vector<std::string> names = {"cuda.h", "cuda_bf16.h", "mma.h",
                                    "cooperative_groups.h"};
  for (const internal::v1::Header& header : StandardHeaders()) {
    names.push_back(header.name());
  }
  for (const int major : {12, 13, 13, 12}) {
    std::ranges::reverse(names);
    std::string source;
    for (const std::string& name : names) {
      absl::StrAppend(&source, "#include <", name, ">\n");
    }
    EXPECT_OK(CompileAs(v1::LANGUAGE_CUDA, absl::StrCat(source, kUsesHeaders),
                        "k", "sm_90", major));
  }
}

TEST(StandardHeaders, EachIsEnoughByItself) {
  for (const auto& [header, use] :
       {std::pair("math.h", "*x = fmaxf(-INFINITY, NAN) + HUGE_VAL + M_PI"),
        {"cmath", "*x = std::isnan(*x) + std::abs(*x) + std::pow(*x, 2)"},
        {"cuda_runtime.h", "*x = INFINITY + cudaSuccess + uint(INT_MAX)"},
        {"stdio.h", "*x = ushort(1) + uint(1) + ulong(1)"},
        {"cstdint", "*x = std::size_t(1)"},
        {"bit", "*x = std::popcount(std::bit_cast<unsigned>(*x))"},
        {"type_traits", "*x = std::remove_cvref_t<const int&>(1)"},
        {"float.h", "*x = FLT_MAX"},
        {"stdint.h", "*x = uint32_t(UINT32_MAX)"},
        {"cstdio", R"(std::printf("%f", *x))"},
        {"assert.h", "assert(x)"},
        {"algorithm", "*x = std::max(*x, 0.0f) + std::min({1, 2, 3})"}}) {
    for (const int major : {12, 13}) {
      EXPECT_OK(CompileAs(
          v1::LANGUAGE_CUDA,
          absl::StrCat("#include <", header,
                       ">\n__global__ void k(float* x) { ", use, "; }"),
          "k", "sm_75", major));
    }
  }
}

TEST(Nvrtc, TakesTheOptionsOfNvccThatChangeNothing) {
  EXPECT_OK(Compile(Parse<internal::v1::CompileRequest>(R"(
    language: LANGUAGE_CUDA target: "sm_90" entry: "k"
    options: ["-O3", "--expt-relaxed-constexpr"]
    source: "__global__ void k() {}")")));
}

TEST(StandardHeaders, GiveWayToAProgramsOwn) {
  EXPECT_OK(Compile(Parse<internal::v1::CompileRequest>(R"(
    language: LANGUAGE_CUDA target: "sm_90" entry: "k"
    headers { name: "stdint.h" text: "typedef long mine;" }
    source: "#include <stdint.h>\n__global__ void k(mine) {}")")));
}

}  // namespace
}  // namespace farshore
