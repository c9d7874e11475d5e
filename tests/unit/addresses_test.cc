// Which programs may store an address, and which addresses buffers get.

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "tests/support/compile.h"
#include "tests/support/kernels.h"
#include "tests/support/testing.h"
#include "worker/compile/program_cache.h"
#include "worker/device/address_space.h"

namespace farshore {

namespace {

TEST(StoredAddresses, OnlyThoseThatReachMemoryPinACudaSession) {
  const struct {
    std::string_view source;
    // What the reason says; empty if there is none.
    std::string_view unkept;
  } cases[] = {
      {kAffine.cuda, ""},
      {"__global__ void k(float** t, float* a) { t[0] = a; }", ""},
      {"__global__ void k(int* x) { assert(x[0]); printf(\"%s %d\", \"a\", "
       "x[1]); }",
       ""},
      {"__device__ int n[9]; __constant__ int c[2] = {1, 2};"
       "__global__ void k(long* x) { x[0] = atomicAdd(n + x[1], c[x[2]]); }",
       ""},
      {"__global__ void k(double* x) { x[0] = sin(x[1]) + sinf(x[2]); }", ""},
      {"__device__ int n; __device__ __noinline__ int f(int* p) { return ++*p; "
       "}"
       "__global__ void k(int* x) { x[0] = f(&n) + f(x); }",
       ""},
      {"__device__ int f() { return 1; } __device__ int g() { return 2; }"
       "__device__ int (*table[])() = {f, g};"
       "__global__ void k(int* x) { x[0] = table[x[1]](); }",
       ""},
      {"__device__ int n[2]; __device__ int* p = n + 1;"
       "__global__ void k(int* x) { x[0] = ++*p; }",
       ""},
      {"__global__ void k(void** x) { *x = malloc(4); }", "device heap"},
      {"__global__ void k(int** x) { *x = new int; }", "device heap"},
      {"__device__ int n[9]; __global__ void k(int** x, int i) { *x = n + i; }",
       "its own variables"},
      {"__constant__ int c; __global__ void k(long* x) { *x = (long)&c; }",
       "its own variables"},
      {"__device__ int n; __global__ void k(unsigned* x) { *x = (size_t)&n >> "
       "8; }",
       "its own variables"},
      {"__device__ int n; __global__ void k(unsigned long long* x) { "
       "atomicExch(x, (size_t)&n); }",
       "its own variables"},
      {"__global__ void k(const char** x) { *x = \"text\"; }",
       "its own variables"},
      {"__device__ void f() {} __global__ void k(void (**x)()) { *x = f; }",
       "or functions"},
      {"struct A { __device__ virtual int f() { return 1; } };"
       "__global__ void k(A* x) { A a; memcpy(x, &a, sizeof a); }",
       "its own variables"},
      {"__device__ int n; __device__ __noinline__ void put(int** x, int* p) { "
       "*x = p; }"
       "__global__ void k(int** x) { put(x, &n); put(x + 1, x[2]); }",
       "its own variables"},
      {"__device__ int n; __global__ void k(int** x) { __shared__ int* s[9];"
       "s[threadIdx.x] = &n; __syncthreads(); *x = s[3]; }",
       "its own variables"},
      {"__device__ int n[2]; __device__ int* p = n;"
       "__global__ void k(int** x) { *x = p; }",
       "its own variables"},
      {"__device__ int n; __device__ int* p = &n;"
       "__global__ void k(int* x) { p = x; }",
       "starts out with an address"},
  };
  for (const auto& c : cases) {
    const std::string found =
        CompileAs(v1::LANGUAGE_CUDA, c.source, "k").value().unkept_address();
    EXPECT_EQ(found.empty(), c.unkept.empty()) << c.source << ": " << found;
    EXPECT_THAT(found, HasSubstr(c.unkept)) << c.source;
  }
}

TEST(StoredAddresses, HandWrittenPtxIsFollowedToo) {
  const auto unkept = [](std::string_view stored) {
    return CompileAs(v1::LANGUAGE_PTX,
                     absl::StrCat(R"(
        .version 8.0 .target sm_75 .address_size 64
        .global .u32 counter; // st.global.u64 [out], counter;
        .entry k(.param .u64 to) .maxntid 1, 1, 1 .pragma "nounroll"; {
          .reg .u64 out, there, value;
          ld.param.u64 out, [to];
          { .reg .pred p; again: cvta.global.u64 there, counter; @!p bra again; }
          ld.global.u64 value, [there];
        done: @p st.global.v2.u64 [out], {value, )",
                                  stored, "}; ret; }"),
                     "k")
        .value()
        .unkept_address();
  };
  EXPECT_EQ(unkept("value"), "");
  EXPECT_THAT(unkept("there"), HasSubstr("its own variables"));
}

TEST(StoredAddresses, ACubinGoesByItsSymbols) {
  const auto unkept = [](std::string_view source) {
    const auto built = CompileAs(v1::LANGUAGE_CUDA, source, "k").value();
    return CompileAs(v1::LANGUAGE_CUBIN, built.code(), built.entry())
        .value()
        .unkept_address();
  };
  EXPECT_EQ(unkept(kAffine.cuda), "");
  EXPECT_EQ(unkept("__global__ void k(float* x) { assert(*x); printf(\"%f\", "
                   "sinf(*x)); }"),
            "");
  EXPECT_THAT(unkept("__global__ void k(void** x) { *x = malloc(4); }"),
              HasSubstr("device heap"));
  EXPECT_THAT(
      unkept("__device__ int n; __global__ void k(int** x) { *x = &n; }"),
      HasSubstr("its own variables"));
}

TEST(StoredAddresses, ABuffersPinsOnlyWhereItWouldChange) {
  const auto shader = [](std::string_view body) {
    return CompileAs(v1::LANGUAGE_GLSL,
                     absl::StrCat(R"(#version 450
        #extension GL_EXT_buffer_reference_uvec2 : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(buffer_reference) buffer Word { uint value; };
        layout(push_constant) uniform P { Word word; };)",
                                  body),
                     "main")
        .value();
  };
  const auto fixed = Parse<v1::Device>("features: 'fixed_addresses'");
  for (const auto& stores :
       {CompileAs(v1::LANGUAGE_CUDA,
                  "__global__ void k(int** t, int* a) { *t = a + 1; }", "k")
            .value(),
        shader("layout(binding = 0) buffer T { Word t; }; void main() { t = "
               "word; }"),
        shader("void main() { word.value = uint(uint64_t(word)); }"),
        shader("void main() { word.value = uvec2(word).x; }")}) {
    EXPECT_THAT(UnkeptAddress(stores, {}), HasSubstr("a buffer's address"));
    EXPECT_EQ(UnkeptAddress(stores, fixed), "");
  }
  EXPECT_EQ(UnkeptAddress(
                CompileAs(v1::LANGUAGE_CUDA, kAffine.cuda, "k").value(), {}),
            "");
  EXPECT_EQ(UnkeptAddress(shader("void main() { word.value = 1; }"), {}), "");
}

TEST(AddressSpace, ACopyOfTheTakenRangesMakesTheSameChoices) {
  constexpr uint64_t kStart = 1 << 20;
  constexpr uint64_t kSize = 1 << 16;
  std::mt19937 random(17);
  AddressSpace space(kStart, kSize, 16);
  std::map<uint64_t, uint64_t> taken;
  int refused = 0;
  for (int step = 0; step < 3000; ++step) {
    if (!taken.empty() && random() % 5 < 2) {
      const auto range =
          taken.extract(std::next(taken.begin(), random() % taken.size()));
      space.Release(range.key(), range.mapped());
      continue;
    }
    AddressSpace restored(kStart, kSize, 16);
    for (const auto& [address, size] : taken) {
      ASSERT_EQ(restored.Take(size, address), address) << "ranges overlap";
      ASSERT_EQ(restored.Take(1, address), std::nullopt);
    }
    const uint64_t size = 1 + (random() % 2000);
    const std::optional<uint64_t> address = space.Take(size);
    ASSERT_EQ(restored.Take(size), address);
    if (address) taken[*address] = size;
    refused += address ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
  for (const auto& [address, size] : taken) space.Release(address, size);
  EXPECT_EQ(space.Take(kSize), kStart);
}

}  // namespace

}  // namespace farshore
