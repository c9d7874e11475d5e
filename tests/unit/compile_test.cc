// The compilers need no device, so CUDA's is covered without a GPU too.

#include "worker/compile/compile.h"

#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "tests/support/compile.h"
#include "tests/support/kernels.h"
#include "tests/support/testing.h"
#include "worker/compile/program_cache.h"
#include "worker/process/helper_process.h"

namespace farshore {

namespace {

TEST(Nvrtc, OnlyAProgramWithVariablesKeepsState) {
  const auto keeps_state = [](std::string_view source) {
    return MayKeepState(CompileAs(v1::LANGUAGE_CUDA, source, "k").value());
  };
  EXPECT_FALSE(keeps_state(kAffine.cuda));
  EXPECT_TRUE(keeps_state("__device__ int n; __global__ void k() { ++n; }"));
  EXPECT_TRUE(
      keeps_state("__global__ void k(int* x) { static int n = 5; *x = ++n; }"));
}

TEST(Nvrtc, ErrorsHaveTheLogAndTellABadEntryFromBadCode) {
  EXPECT_TRUE(Fails(CompileAs(v1::LANGUAGE_CUDA, kAffine.cuda, "absent"),
                    kInvalidArgument, "no entry point \"absent\""));
  EXPECT_TRUE(Fails(CompileAs(v1::LANGUAGE_CUDA,
                              "__global__ void k() {\n  oops = 1;\n}", "k"),
                    kInvalidArgument,
                    "does not compile:\nprogram.cu(2): error: identifier "
                    "\"oops\" is undefined"));
  EXPECT_TRUE(Fails(CompileAs(v1::LANGUAGE_CUDA, "oops", "k"), kInvalidArgument,
                    "does not compile"));
  EXPECT_TRUE(Fails(CompileAs(v1::LANGUAGE_CUDA, "__global__ void k( {", "k"),
                    kInvalidArgument, "does not compile"));
  EXPECT_TRUE(Fails(CompileAs(v1::LANGUAGE_CUDA, "__globl__ void k() {}", "k"),
                    kInvalidArgument, "does not compile"));
}

// This process is not confined, as on a kernel without Landlock.
TEST(Nvrtc, SourceSeesTheToolkitsHeadersAndNoOtherFile) {
  const auto folder = TemporaryDirectory::Create().value();
  const std::filesystem::path file = folder.path() / "private.h";
  ASSERT_OK(WriteFile(file, "// It would compile.\n"));
  const auto compile = [](std::string_view start) {
    return CompileAs(v1::LANGUAGE_CUDA,
                     absl::StrCat(start, "\n__global__ void k() {}"), "k");
  };
  EXPECT_OK(compile("#include <cuda_fp16.h>"));
  std::string upwards;
  for (int i = 0; i < 20; ++i) upwards += "../";
  for (const std::string& path : {file.native(), upwards + file.native()}) {
    for (const std::string& name : {'"' + path + '"', '<' + path + '>'}) {
      EXPECT_TRUE(
          Fails(compile("#include " + name), kInvalidArgument, "private.h"));
      EXPECT_OK(compile("#if __has_include(" + name + ")\n#error\n#endif"));
    }
  }
}

TEST(Nvrtc, LooksForNoDriver) {
  const auto folder = TemporaryDirectory::Create().value();
  Subprocess::Options compiler = Helpers({}).Compiler({});
  compiler.environment.insert(
      compiler.environment.end(),
      {"LD_DEBUG=libs", "LD_DEBUG_OUTPUT=" + (folder.path() / "log").native()});
  const auto request = Parse<internal::v1::CompileRequest>(
      "language: LANGUAGE_CUDA source: '__global__ void k() {}' entry: 'k' "
      "target: 'sm_90'");
  ASSERT_OK(
      RunHelper(compiler, request.SerializeAsString(), [] { return false; }));
  const std::string log =
      ReadFile(*std::filesystem::directory_iterator(folder.path())).value();
  EXPECT_TRUE(absl::StrContains(log, "libnvrtc-builtins"));
  EXPECT_FALSE(absl::StrContains(log, "libcuda.so"));
}

TEST(CompiledCuda, AnEntryIsASymbolOrTheNameOfJustOne) {
  constexpr std::string_view kSource = R"(
      namespace n { __global__ void one(float*) {} }
      extern "C" __global__ void plain() {}
      __global__ void two(int) {}
      __global__ void two(float) {})";
  for (const int major : {12, 13}) {
    const auto compiled =
        CompileAs(v1::LANGUAGE_CUDA, kSource, "plain", "sm_90", major).value();
    for (const auto& [language, code] :
         {std::pair(v1::LANGUAGE_PTX, compiled.ptx()),
          {v1::LANGUAGE_CUBIN, compiled.code()}}) {
      for (const auto& [entry, symbol] : {std::pair("n::one", "_ZN1n3oneEPf"),
                                          {"plain", "plain"},
                                          {"_Z3twoi", "_Z3twoi"}}) {
        EXPECT_EQ(CompileAs(language, code, entry).value().entry(), symbol);
      }
      EXPECT_TRUE(Fails(CompileAs(language, code, "two"), kInvalidArgument,
                        R"(overloads of "two"; name one of [_Z3two)"));
      EXPECT_TRUE(Fails(CompileAs(language, code, "one"), kInvalidArgument,
                        "_ZN1n3oneEPf"));
    }
  }
}

TEST(Cubin, ARealOnePassesAndEveryCutOffOneIsRefused) {
  const std::string cubin = CompileAs(v1::LANGUAGE_CUDA, R"(
      __device__ int counts[100000];
      __constant__ int table[4] = {1, 2, 3, 4};
      __global__ void k(int* x) {
        __shared__ int staged[10000];
        staged[x[0]] = table[x[1]];
        __syncthreads();
        counts[x[2]] = staged[x[3]];
      })",
                                      "k")
                                .value()
                                .code();
  EXPECT_OK(CheckCubin(cubin));
  for (size_t size = 0; size < cubin.size(); ++size) {
    ASSERT_TRUE(
        Fails(CheckCubin(cubin.substr(0, size)), kInvalidArgument, "cubin"))
        << size;
  }
}

TEST(Wgsl, ErrorsPointAtTheLine) {
  const auto compile = [](std::string_view body, std::string_view entry = "") {
    return CompileAs(
        v1::LANGUAGE_WGSL,
        absl::StrCat(
            "\xEF\xBB\xBF@compute @workgroup_size(1)\r\nfn main() {\r\n", body,
            "\r\n}"),
        entry);
  };
  EXPECT_OK(compile("  var x = bitcast<u32>(-2147483648);"));
  EXPECT_TRUE(
      Fails(compile("  oops = 1;"), kInvalidArgument, "program.wgsl:3:3"));
  // The validator finds this one, and the parser the other.
  EXPECT_TRUE(Fails(compile("  var x = 1u; x = x + vec2u().x * 1f;"),
                    kInvalidArgument, "program.wgsl:3:"));
  EXPECT_TRUE(Fails(compile("// \xFF"), kInvalidArgument, "not UTF-8"));
  EXPECT_TRUE(Fails(compile("", "absent"), kInvalidArgument,
                    R"(no entry point "absent"; for compute it has ["main"])"));
}

TEST(Wgsl, EveryBindingCountsAndDefinesSetOverrides) {
  internal::v1::CompileRequest request;
  request.set_language(v1::LANGUAGE_WGSL);
  request.set_source(R"(enable f16;
      override width: u32 = 1;
      struct Terms { half: f16, wide: vec3f }
      @group(1) @binding(0) var<storage> unused: array<u32>;
      @group(0) @binding(7) var<uniform> terms: Terms;
      @group(0) @binding(2) var<uniform> bare: i32;
      @compute @workgroup_size(width, 2) fn main() {}
      @compute @workgroup_size(1) fn other() {})");
  request.add_options("-Dwidth=8");
  const internal::v1::ShaderInterface shader =
      Compile(request).value().shader();
  EXPECT_THAT(shader.threads(), ElementsAre(8, 2, 1));
  std::vector<std::string> arguments;
  for (const internal::v1::ShaderBinding& binding : shader.bindings()) {
    if (!binding.has_uniform()) arguments.emplace_back("buffer");
    for (const internal::v1::ShaderMember& member :
         binding.uniform().members()) {
      arguments.push_back(absl::StrCat(member.name(), " ", member.size(),
                                       " at ", member.offset()));
    }
  }
  EXPECT_THAT(arguments, ElementsAre("bare 4 at 0", "half 2 at 0",
                                     "wide 12 at 16", "buffer"));

  request.set_options(0, "-Dunknown=1");
  EXPECT_TRUE(
      Fails(Compile(request), kInvalidArgument, "unknown names no override"));
  request.set_options(0, "-Dwidth=2.5");
  EXPECT_TRUE(Fails(Compile(request), kInvalidArgument, "not a whole number"));
  request.set_options(0, "-Dwidth=wide");
  EXPECT_TRUE(Fails(Compile(request), kInvalidArgument, "not a number"));
}

TEST(Spirv, ReflectionOrdersBindingsAndSizesMembers) {
  const auto shader = CompileAs(v1::LANGUAGE_GLSL, R"(#version 450
      #extension GL_EXT_buffer_reference : require
      layout(local_size_x = 8, local_size_y_id = 0) in;
      layout(buffer_reference) buffer Word { uint value; };
      layout(set = 1, binding = 0) buffer Last { uint unused; };
      layout(set = 0, binding = 5) uniform U { float f; vec3 v; mat2 m; };
      layout(push_constant) uniform P { Word word; uint array[3]; };
      void main() { word.value = array[1]; })")
                          .value()
                          .shader();
  EXPECT_THAT(shader.threads(), ElementsAre(8, 1, 1));
  ASSERT_EQ(shader.bindings_size(), 2);
  EXPECT_FALSE(shader.bindings(1).has_uniform());
  const auto places = [](const internal::v1::ShaderBlock& block) {
    std::string text;
    for (const auto& member : block.members()) {
      absl::StrAppend(&text, member.name(), ":", member.offset(), "+",
                      member.size(), " ");
    }
    return text;
  };
  EXPECT_EQ(places(shader.bindings(0).uniform()), "f:0+4 v:16+12 m:32+32 ");
  EXPECT_EQ(places(shader.push_constants()), "word:0+8 array:8+12 ");
}

TEST(Spirv, DefinesSetSpecializationConstantsAndNothingElse) {
  internal::v1::CompileRequest request;
  request.set_language(v1::LANGUAGE_SPIRV);
  request.set_source(CompileAs(v1::LANGUAGE_GLSL, R"(#version 450
      layout(constant_id = 3) const uint ROWS = 2;
      layout(local_size_x_id = 0, local_size_y_id = 3) in;
      shared float staged[ROWS * 5];
      void main() { staged[0] = 1; })")
                         .value()
                         .code());
  request.add_options("-D0=8");
  request.add_options("-DROWS=4");
  const internal::v1::ShaderInterface shader =
      Compile(request).value().shader();
  EXPECT_THAT(shader.threads(), ElementsAre(8, 4, 1));
  EXPECT_EQ(shader.shared_memory(), 80);
  request.add_options("-DCOLUMNS=1");
  EXPECT_TRUE(Fails(
      Compile(request), kInvalidArgument,
      "COLUMNS names no specialization constant; the program has 0, 3, ROWS"));
}

TEST(Spirv, PushConstantsTooLargeToSizeAreRefused) {
  const auto with = [](std::string_view members) {
    return CompileAs(
        v1::LANGUAGE_GLSL,
        absl::StrCat("#version 450\nlayout(push_constant) uniform P {", members,
                     "}; void main() {}"));
  };
  EXPECT_EQ(with("uint a[1 << 28];").value().shader().push_constants().size(),
            kGiB);
  EXPECT_TRUE(Fails(with("uint a; uvec4 b[1 << 28];"), kInvalidArgument,
                    "4 GiB or more"));
}

TEST(Spirv, RandomDamageIsRefusedOrHarmless) {
  const std::string spirv =
      CompileAs(v1::LANGUAGE_GLSL, absl::StrCat("#version 450\n", kAffine.glsl))
          .value()
          .code();
  std::mt19937 random(5);
  int refused = 0;
  for (int i = 0; i < 1000; ++i) {
    std::string damaged = spirv;
    damaged[random() % damaged.size()] ^=
        static_cast<char>(1 << (random() % 8));
    const absl::Status status = CompileAs(v1::LANGUAGE_SPIRV, damaged).status();
    EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
    refused += status.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 500);
}

}  // namespace

}  // namespace farshore
