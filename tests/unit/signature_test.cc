// CUDA kernels' signatures, which need no device, and the conversion of
// numbers.

#include "worker/signature/signature.h"

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tests/support/compile.h"
#include "tests/support/testing.h"
#include "worker/signature/arguments.h"

namespace farshore {

namespace {

// What one parameter makes of an argument: its bytes in hex, or the error.
std::string Passed(const v1::KernelSignature& signature, int index,
                   std::string_view text) {
  const ArgumentSlot slot(signature, index, &signature.parameters(index),
                          false);
  const auto arg = Parse<v1::Arg>(text);
  if (arg.has_buffer()) return std::string(slot.CheckBuffer(arg).message());
  const absl::StatusOr<std::string> bytes = slot.Encode(arg);
  return bytes.ok() ? absl::BytesToHexString(*bytes)
                    : std::string(bytes.status().message());
}

TEST(CudaSignature, HasTheSourcesTypesAndNamesAlsoForExternC) {
  const v1::KernelSignature signature =
      CudaSignature(CompileAs(v1::LANGUAGE_CUDA, R"(#include <cuda_bf16.h>
          #include <cuda_fp16.h>
          enum class Mode : short { kFast };
          struct Pair { int a, b; };
          extern "C" __global__ void __launch_bounds__(32) k(
              const float* __restrict__ x,  // The input, (a, b).
              float scale, Mode mode, half h, __nv_bfloat16 b, Pair pair,
              float4* vectors, double (*rows)[4], void* any, unsigned int, bool flag = true) {})",
                              "k")
                        .value(),
                    std::vector<size_t>{8, 4, 2, 2, 2, 8, 8, 8, 8, 4, 1});
  std::vector<std::string> declared;
  for (const v1::KernelParameter& parameter : signature.parameters()) {
    declared.push_back(absl::StrCat(parameter.type(), " ", parameter.name()));
  }
  EXPECT_THAT(declared,
              ElementsAre("float const* x", "float scale", "short mode",
                          "__half h", "__nv_bfloat16 b", "Pair pair",
                          "float4* vectors", "double (*) [4] rows", "void* any",
                          "unsigned int ", "bool flag"));
  const struct {
    int index;
    std::string_view arg;
    std::string_view outcome;
  } cases[] = {
      {0, "buffer: 1 dtype: DTYPE_FLOAT32", ""},
      {0, "buffer: 1 dtype: DTYPE_COMPLEX64", ""},
      {0, "buffer: 1 dtype: DTYPE_UINT8", ""},
      {0, "buffer: 1", ""},
      {0, "buffer: 1 dtype: DTYPE_FLOAT64",
       R"(kernel "k" takes float const* for "x", and argument 0 is an array of float64)"},
      {0, "integer: 0", "0000000000000000"},
      {1, "integer: 3", "00004040"},
      {1, "number: 0.1", "cdcccc3d"},
      {1, "number: -inf", "000080ff"},
      {1, "number: 3.4028235e38", "ffff7f7f"},
      {1, "number: 1e39", "the number 1e+39, which does not fit"},
      {1, "u32: 3", R"(takes float for "scale", and argument 1 is uint32)"},
      {1, "f64: 3", "float64, of 8 bytes, where it takes 4 bytes"},
      {1, "buffer: 1", "is a buffer"},
      {2, "number: -2", "feff"},
      {2, "number: 2.5", "2.5, which does not fit"},
      {2, "number: nan", "does not fit"},
      {2, "integer: 32768", "32768, which does not fit"},
      {3, "number: 65519", "ff7b"},
      {3, "number: 65520", "does not fit"},
      {4, "number: 1.00390625", "803f"},
      {4, "number: 1.004", "813f"},
      {5, "integer: 1", "pass a typed scalar, or bytes"},
      {5, "raw: '12345678'", "3132333435363738"},
      {6, "buffer: 1 dtype: DTYPE_FLOAT32", ""},
      {6, "buffer: 1 dtype: DTYPE_INT32", "an array of int32"},
      {7, "buffer: 1 dtype: DTYPE_FLOAT32", "an array of float32"},
      {8, "buffer: 1 dtype: DTYPE_FLOAT16", ""},
      {9, "integer: 4294967295", "ffffffff"},
      {9, "integer: -1", "-1, which does not fit"},
      {9, "i32: 7", "07000000"},
      {9, "i32: -1", "-1, which does not fit"},
      {2, R"(raw: "\xff\xff" dtype: DTYPE_UINT16)",
       "65535, which does not fit"},
      {10, "integer: 1", "01"},
      {10, "integer: 2", "does not fit"},
  };
  for (const auto& c : cases) {
    const std::string outcome = Passed(signature, c.index, c.arg);
    EXPECT_EQ(outcome.empty(), c.outcome.empty()) << c.arg << ": " << outcome;
    EXPECT_THAT(outcome, HasSubstr(c.outcome)) << c.arg;
  }
}

TEST(CudaSignature, CompiledCodeTellsWhatItCan) {
  const auto signature_of = [](std::string_view source, std::string_view entry,
                               bool ptx) {
    const auto built = CompileAs(v1::LANGUAGE_CUDA, source, entry,
                                 ptx ? "compute_90" : "sm_90")
                           .value();
    return CudaSignature(CompileAs(ptx ? v1::LANGUAGE_PTX : v1::LANGUAGE_CUBIN,
                                   built.code(), built.entry())
                             .value(),
                         std::vector<size_t>{8, 4, 4});
  };
  for (const bool ptx : {false, true}) {
    const auto mangled = signature_of(
        "namespace n { template <class T> __global__ void k(T*, T, int) {} }",
        "n::k<float>", ptx);
    EXPECT_EQ(mangled.name(), "n::k<float>");
    EXPECT_THAT(Passed(mangled, 0, "buffer: 1 dtype: DTYPE_FLOAT64"),
                HasSubstr("takes float*"));
    EXPECT_EQ(Passed(mangled, 1, "integer: 3"), "00004040");
  }
  constexpr std::string_view kPlain =
      R"(extern "C" __global__ void k(float*, float, int) {})";
  const auto ptx = signature_of(kPlain, "k", true);
  EXPECT_EQ(Passed(ptx, 0, "buffer: 1 dtype: DTYPE_FLOAT32"), "");
  EXPECT_EQ(Passed(ptx, 1, "integer: 3"), "00004040");
  EXPECT_EQ(Passed(ptx, 2, "integer: -1"), "ffffffff");
  const auto cubin = signature_of(kPlain, "k", false);
  EXPECT_THAT(Passed(cubin, 1, "integer: 3"),
              HasSubstr("4 bytes of an unknown type"));
  EXPECT_EQ(Passed(cubin, 1, "f32: 3"), "00004040");
}

}  // namespace

}  // namespace farshore
