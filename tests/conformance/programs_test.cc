
#include "absl/strings/str_replace.h"
#include "common/clock.h"
#include "tests/conformance/conformance.h"
#include "worker/compile/compile.h"

namespace farshore {

namespace {

using client::Buffer;
using client::Program;
using client::Session;
using client::Source;

// kAffine as the device's binary code, compiled as a user's own build would.
Source Precompiled(const v1::Device& device, bool ptx = false) {
  const Source source = kAffine.For(device);
  internal::v1::CompileRequest request;
  request.set_language(source.language);
  request.set_source(source.code);
  request.set_entry(source.entry);
  request.set_target(device.architecture());
  if (ptx) request.add_options("-arch=compute_75");
  const internal::v1::CompiledProgram compiled = Compile(request).value();
  const v1::Language cuda = ptx ? v1::LANGUAGE_PTX : v1::LANGUAGE_CUBIN;
  return {device.api() == v1::API_CUDA ? cuda : v1::LANGUAGE_SPIRV,
          compiled.code(), compiled.entry()};
}

// What a kernel with kAffine's parameters makes of {0, 0}, with 2 and 5.
absl::StatusOr<std::vector<uint32_t>> RunOnZeros(Session& session,
                                                 const Source& source) {
  const Program program = session.Compile(source);
  const Buffer x = session.Allocate(8);
  session.Launch(program, {.groups = {2}}, {x, 2U, 5U});
  return session.Read<uint32_t>(x);
}

TEST_P(Conformance, EachLaunchSeesTheOneBefore) {
  Session session = Open();
  const Program affine = session.Compile(kAffine.For(session.device()));
  const Buffer x = session.Allocate(4 * uint64_t{64});
  uint32_t expected = 0;
  for (uint32_t i = 0; i < 1000; ++i) {
    session.Launch(affine, {.groups = {64}}, {x, 3U, i});
    expected = (expected * 3) + i;
  }
  session.Launch(affine, {.groups = {0}}, {x, 0U, 0U});
  EXPECT_THAT(session.Read<uint32_t>(x).value(), testing::Each(expected));
}

TEST_P(Conformance, ArgumentsOfEveryTypeArriveInOrder) {
  constexpr Kernel kStoreAll{
      R"(struct All { int a; unsigned b; long long c; unsigned long long d; double e; float2 v; float f; unsigned in; };
         __global__ void k(const unsigned* in, const unsigned* unused, All* out, int a, unsigned b,
                           long long c, unsigned long long d, double e, float2 v, float f) {
           *out = {a, b, c, d, e, v, f, *in};
         })",
      R"(#extension GL_EXT_shader_explicit_arithmetic_types : require
         layout(push_constant) uniform P { vec2 v; float f; } p;
         layout(set = 1, binding = 0) buffer Out { int a; uint b; int64_t c; uint64_t d; double e; vec2 v; float f; uint i; } o;
         layout(set = 1, binding = 1) uniform Second { uint64_t d; double e; } s;
         layout(set = 0, binding = 7) buffer Unused { uint unused; };
         layout(set = 0, binding = 3) uniform First { int a; uint b; int64_t c; } u;
         layout(set = 0, binding = 2) readonly buffer In { uint i; };
         void main() { o.a = u.a; o.b = u.b; o.c = u.c; o.d = s.d; o.e = s.e; o.v = p.v; o.f = p.f; o.i = i; })"};
  struct All {
    int32_t a = -5;
    uint32_t b = 0xF0000001;
    int64_t c = -(int64_t{1} << 40);
    uint64_t d = UINT64_MAX - 1;
    double e = 0.1;
    std::array<float, 2> v = {1.5F, -2.5F};
    float f = 0.25F;
    uint32_t in = 77;
    bool operator==(const All&) const = default;
  } const all;

  Session session = Open();
  const uint64_t offset =
      std::max<uint32_t>(session.device().limits().binding_alignment(), 4);
  const Buffer in = session.Allocate(offset + 4);
  const Buffer out = session.Allocate(sizeof all);
  ASSERT_OK(session.Write(in.Slice(offset), std::array{all.in}));
  session.Launch(session.Compile(kStoreAll.For(session.device())), {},
                 {in.Slice(offset), session.Allocate(0), out, all.a, all.b,
                  all.c, all.d, all.e, client::Arg::Raw(all.v), all.f});
  EXPECT_TRUE(session.Read<All>(out).value().at(0) == all);
}

TEST_P(Conformance, LaunchesHaveThreeDimensions) {
  constexpr Kernel kMark{
      R"(__global__ void k(unsigned* x) {
           atomicAdd(x + blockIdx.x + 2 * blockIdx.y + 6 * blockIdx.z, 1 + threadIdx.x + 10 * threadIdx.y + 100 * threadIdx.z);
         })",
      R"(layout(local_size_x = 2, local_size_y = 3, local_size_z = 4) in;
         layout(binding = 0) buffer X { uint x[]; };
         void main() {
           uvec3 g = gl_WorkGroupID, t = gl_LocalInvocationID;
           atomicAdd(x[g.x + 2 * g.y + 6 * g.z], 1 + t.x + 10 * t.y + 100 * t.z);
         })"};
  Session session = Open();
  const Buffer x = session.Allocate(4 * uint64_t{30});
  session.Launch(session.Compile(kMark.For(session.device())),
                 {.groups = {2, 3, 5}, .threads = {2, 3, 4}}, {x});
  EXPECT_THAT(session.Read<uint32_t>(x).value(),
              testing::Each(24 + 12 + 240 + 3600));
}

TEST_P(Conformance, SourceTakesDefinesOptionsAndHeaders) {
  Session session = Open();
  Source source = kAffine.For(session.device());
  source.code = absl::StrReplaceAll(
      source.code, {{"+ plus;", "+ EXTRA;"},
                    {cuda() ? "__global__" : "void main",
                     cuda() ? "#include \"a/b.h\"\n__global__"
                            : "#include \"a/b.h\"\nvoid main"}});
  source.headers["a/b.h"] = "#define EXTRA (FROM_DEFINE + FROM_OPTION + 100)\n";
  source.options = {"-DFROM_OPTION=20"};
  for (const uint32_t define : {1, 2}) {
    source.defines["FROM_DEFINE"] = absl::StrCat(define);
    EXPECT_THAT(RunOnZeros(session, source).value(),
                testing::Each(120 + define));
  }
}

TEST_P(Conformance, SourceMayBeLargeOrSavedOnWindows) {
  Session session = Open();
  Source source = kAffine.For(session.device());
  source.code =
      "\xEF\xBB\xBF" + absl::StrReplaceAll(source.code, {{"\n", "\r\n"}});
  EXPECT_THAT(RunOnZeros(session, source).value(), ElementsAre(5, 5));
  source.code.append(5 * kMiB, '\n');
  EXPECT_THAT(RunOnZeros(session, source).value(), ElementsAre(5, 5));
}

TEST_P(Conformance, PrecompiledCodeRuns) {
  Session session = Open();
  EXPECT_THAT(RunOnZeros(session, Precompiled(session.device())).value(),
              ElementsAre(5, 5));
  if (cuda()) {
    EXPECT_THAT(RunOnZeros(session, Precompiled(session.device(), /*ptx=*/true))
                    .value(),
                ElementsAre(5, 5));
  }
}

TEST_P(Conformance, SharedMemoryAndHalfFloatsWork) {
  constexpr Kernel kReverse{
      R"(#include <cuda_fp16.h>
         template <int N> __global__ void k(float* x) {
           extern __shared__ __half staged[];
           staged[49000 + threadIdx.x] = threadIdx.x;
           __syncthreads();
           x[threadIdx.x] = staged[49000 + N - 1 - threadIdx.x];
         })",
      R"(#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
         layout(local_size_x = 3) in;
         layout(binding = 0) buffer X { float x[]; };
         shared float16_t staged[3];
         void main() {
           staged[gl_LocalInvocationIndex] = float16_t(gl_LocalInvocationIndex);
           barrier();
           x[gl_LocalInvocationIndex] = float(staged[2 - gl_LocalInvocationIndex]);
         })"};
  Session session = Open();
  Source source = kReverse.For(session.device());
  if (cuda()) source.entry = "k<3>";
  const Buffer x = session.Allocate(12);
  session.Launch(session.Compile(source),
                 {.threads = {3}, .shared_memory = cuda() ? 99'000U : 0}, {x});
  EXPECT_THAT(session.Read<float>(x).value(), ElementsAre(2, 1, 0));
}

TEST_P(Conformance, WgslRunsOnVulkanWithHalfFloats) {
  Session session = Open();
  const Program program = session.Compile({.language = v1::LANGUAGE_WGSL,
                                           .code = R"(enable f16;
      override width: u32;
      @group(0) @binding(0) var<uniform> times: f32;
      @group(0) @binding(1) var<storage> unused: array<u32>;
      @group(0) @binding(2) var<storage, read_write> out: array<f16>;
      var<workgroup> staged: array<f16, 4>;
      @compute @workgroup_size(width) fn main(@builtin(local_invocation_index) i: u32) {
        if i > 0 { staged[i] = f16(i); }
        workgroupBarrier();
        out[i] = staged[3 - i] * f16(times);
      })",
                                           .defines = {{"width", "4"}}});
  const Buffer out = session.Allocate(8);
  session.Launch(program, {}, {0.5F, out, out});
  const auto halves = session.Read<uint16_t>(out);
  if (cuda()) {
    EXPECT_TRUE(Fails(halves, v1::ERROR_REASON_INVALID_REQUEST, "not wgsl"));
  } else {
    // 1.5, 1, 0.5, and the zero that workgroup memory starts with.
    EXPECT_THAT(halves.value(), ElementsAre(0x3E00, 0x3C00, 0x3800, 0));
  }
}

TEST_P(Conformance, BadProgramsGetErrorsThatNameTheCause) {
  Session session = Open();
  const Source good = kAffine.For(session.device());
  const Source binary = Precompiled(session.device());
  const auto changed = [](Source source, std::string Source::* field,
                          std::string value) {
    source.*field = std::move(value);
    return source;
  };
  std::string scrambled = binary.code;
  scrambled.replace(32, 32, 32, '\xFF');
  std::vector<std::pair<Source, std::string>> cases = {
      {changed(
           good, &Source::code,
           absl::StrReplaceAll(good.code, {{"+ plus;", "+ undeclared_name;"}})),
       "undeclared_name"},
      {changed(good, &Source::code, ""),
       cuda() ? "no entry point" : "does not compile"},
      {changed(good, &Source::entry, "absent"), "no entry point \"absent\""},
      {changed(binary, &Source::entry, "absent"), "no entry point \"absent\""},
      {changed(binary, &Source::code,
               binary.code.substr(0, binary.code.size() / 8 * 4)),
       cuda() ? "cubin" : "SPIR-V"},
      {changed(binary, &Source::code, scrambled), cuda() ? "cubin" : "SPIR-V"},
      {changed(binary, &Source::code, RandomBytes(1001)),
       cuda() ? "cubin" : "SPIR-V"},
      {changed(binary, &Source::code, ""), cuda() ? "cubin" : "SPIR-V"}};
  if (cuda()) {
    cases.emplace_back(
        Source{v1::LANGUAGE_PTX, ".version 8.0\n.target sm_75\nnonsense", "k"},
        "nonsense");
  }
  for (const auto& [source, text] : cases) {
    EXPECT_TRUE(Fails(RunOnZeros(session, source),
                      v1::ERROR_REASON_COMPILE_FAILED, text));
  }
  EXPECT_TRUE(Fails(
      RunOnZeros(session,
                 {cuda() ? v1::LANGUAGE_GLSL : v1::LANGUAGE_CUDA, "", "k"}),
      v1::ERROR_REASON_INVALID_REQUEST, "this device takes"));
  EXPECT_THAT(RunOnZeros(session, good).value(), ElementsAre(5, 5));
}

TEST_P(Conformance, LaunchesThatDoNotFitAreNotRun) {
  Session session = Open();
  const Program affine = session.Compile(kAffine.For(session.device()));
  const Buffer x = session.Allocate(4);
  ASSERT_OK(session.Sync());
  const v1::DeviceLimits& limits = session.device().limits();
  const struct {
    client::Shape shape;
    std::vector<client::Arg> args;
    v1::ErrorReason reason;
    std::string_view text;
  } cases[] = {{{}, {x, 1U}, v1::ERROR_REASON_BAD_ARGUMENTS, "takes"},
               {{}, {x, 1U, 1U, 1U}, v1::ERROR_REASON_BAD_ARGUMENTS, "takes"},
               {{}, {x, x, 1U}, v1::ERROR_REASON_BAD_ARGUMENTS, "takes"},
               {{},
                {x, 1U, uint64_t{1}},
                v1::ERROR_REASON_BAD_ARGUMENTS,
                "takes 4 bytes"},
               {{.groups = {1, limits.max_groups(1) + 1}},
                {x, 1U, 1U},
                v1::ERROR_REASON_LIMIT_EXCEEDED,
                "groups"},
               {{.threads = {limits.max_threads(0) + 1}},
                {x, 1U, 1U},
                v1::ERROR_REASON_LIMIT_EXCEEDED,
                "threads"},
               {{.threads = {limits.max_threads(0), 2}},
                {x, 1U, 1U},
                v1::ERROR_REASON_LIMIT_EXCEEDED,
                "threads"},
               {{},
                {x.Slice(0, 5), 1U, 1U},
                v1::ERROR_REASON_OUT_OF_RANGE,
                "argument 0"}};
  for (const auto& c : cases) {
    session.Launch(affine, c.shape, c.args);
    EXPECT_TRUE(Fails(session.Sync(), c.reason, c.text));
    EXPECT_THAT(session.Read<uint32_t>(x).value(), ElementsAre(0));
  }
}

TEST_P(Conformance, DeviceTimeCoversTheKernel) {
  Session session = Open();
  const Program spin = session.Compile(kSpin.For(session.device()));
  for (const bool flush_cache : {false, true}) {
    const absl::Time start = MonotonicNow();
    const absl::Duration time =
        session
            .Time(spin, {SpinGroups(session.device())},
                  {session.Allocate(8), 200U},
                  {.flush_cache = flush_cache, .warm_up = 0, .repeats = 1})
            .value();
    EXPECT_GE(time, absl::Milliseconds(198));
    EXPECT_LE(time, MonotonicNow() - start);
  }
}

}  // namespace

}  // namespace farshore
