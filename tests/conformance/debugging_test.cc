// What a kernel's author learns of it: its output, its faults and its
// resources.

#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "bench/process_tree.h"
#include "protocol/limits.h"
#include "tests/conformance/conformance.h"
#include "tests/support/compile.h"
#include "tests/support/tasks.h"

namespace farshore {
namespace {

// Each thread prints a number so many times. A shader cannot print.
constexpr Kernel kPrint{
    R"(#include <cstdio>
       __global__ void k(unsigned number, unsigned times) {
         while (times--) printf("line %u\n", number);
       })",
    R"(layout(push_constant) uniform P { uint number; uint times; };
       void main() {})"};

// `kernel`, under a name of its own.
client::Source Named(const Kernel& kernel, const v1::Device& device,
                     const std::string& name) {
  if (device.api() == v1::API_CUDA) {
    return {v1::LANGUAGE_CUDA,
            absl::StrReplaceAll(kernel.cuda, {{" k(", " " + name + "("}}),
            name};
  }
  // A name of the same length leaves the module valid.
  const client::Source glsl = kernel.For(device);
  return {
      v1::LANGUAGE_SPIRV,
      absl::StrReplaceAll(CompileAs(glsl.language, glsl.code).value().code(),
                          {{"main", name}}),
      name};
}

TEST_P(Conformance, SessionsThatPrintAtOnceEachGetOnlyTheirOwnLines) {
  std::vector<std::jthread> threads;
  for (const uint32_t first : {1000, 2000}) {
    threads.emplace_back([first, request = Request(), prints = cuda(),
                          address = cluster().address()] {
      std::string printed;
      client::Session session =
          client::Client::Connect(
              address, {.output = [&](auto text) { printed += text; }})
              ->Open(request)
              .value();
      const client::Program print =
          session.Compile(kPrint.For(session.device()));
      client::GraphBuilder builder = session.NewGraph();
      builder.Launch(print, {}, {first, 2U});
      const client::Graph graph = session.Record(std::move(builder));
      std::string wanted;
      for (uint32_t number = first; number < first + 300; ++number) {
        session.Launch(print, {}, {number, 1U});
        absl::StrAppend(&wanted, "line ", number, "\n");
      }
      session.Flush();
      session.Run(graph);
      absl::StrAppend(&wanted, "line ", first, "\nline ", first, "\n");
      ASSERT_OK(session.Sync());
      EXPECT_EQ(printed, prints ? wanted : "");
    });
  }
}

TEST_P(Conformance, AKernelThatPrintsWithoutEndCostsBoundedMemory) {
  // With no warm executors, none is half started when memory is measured.
  const ServerProcess server =
      StartPrivateCluster({"--warm", "0", "--devices", DevicesFlag(GetParam())})
          .value();
  RawSession session(server.address(), {});
  client::Source wide = kPrint.For(device());
  absl::StrReplaceAll({{"%u", "%500u"}}, &wide.code);
  ASSERT_OK(session.Submit(session.NextWith(wide, 1)));
  // Each of these prints 20 MB.
  const auto flood = [&](std::string_view more = "") {
    return session.Submit(absl::StrCat(
        "ops { program_exec { program: 1 groups: 1000 args { u32: 1234 } args "
        "{ u32: 40 } } }",
        more));
  };
  const v1::SubmitResponse first = flood();
  ASSERT_OK(first);
  if (!cuda()) {
    EXPECT_EQ(first.output(), "");
    return;
  }
  EXPECT_THAT(first.output(), testing::EndsWith("output were dropped]\n"));
  EXPECT_NEAR(first.output().size(), kMaxOutputBytes, 100);
  const auto resident = [&] {
    uint64_t bytes = 0;
    for (const pid_t pid : bench::ProcessTree(server.process().pid())) {
      bytes += ResidentBytesOf(pid);
    }
    return bytes;
  };
  // Buffers along the way reach their full size first.
  for (int i = 0; i < 10; ++i) ASSERT_OK(flood());
  const uint64_t before = resident();
  for (int i = 0; i < 20; ++i) ASSERT_OK(flood());
  EXPECT_LT(resident(), before + (16 * kMiB));
  // A reply that is nearly full keeps its results.
  EXPECT_OK(flood(absl::StrCat(
      "ops { buffer_alloc { buffer: 1 size: ", kMaxResultBytes - 100,
      " } } ops { copy_out { buffer: 1 } }")));
}

// More than the driver's default buffer holds, which stalls the kernel.
TEST_P(Conformance, AQuarterOfAMillionThreadsThatPrintFinish) {
  RawSession session = OpenRaw();
  const client::Source each = {
      .language = v1::LANGUAGE_CUDA,
      .code = R"(__global__ void k() { printf("%d\n", threadIdx.x); })",
      .entry = "k"};
  const v1::SubmitResponse reply = session.Submit(session.NextWith(
      each, 1,
      "ops { program_exec { program: 1 groups: 1024 threads: 256 } } "
      "timeout { seconds: 25 }"));
  ASSERT_EQ(StatusOf(reply).ok(), cuda()) << StatusOf(reply);
  EXPECT_EQ(reply.output().ends_with("were dropped]\n"), cuda());
}

TEST_P(Conformance, AFaultNamesItsSuspectsAndABlockingSessionTheOne) {
  for (const bool in_graph : {false, true}) {
    for (const std::string_view fields : {"", "blocking: true"}) {
      client::Session session = Open(fields);
      const client::Program good =
          session.Compile(Named(kAffine, device(), "good"));
      const client::Program wild =
          session.Compile(Named(kWildWrite, device(), "wild"));
      const client::Program done =
          session.Compile(Named(kAffine, device(), "done"));
      const client::Buffer word = session.Allocate(4);
      session.Launch(done, {}, {word, 1U, 1U});
      ASSERT_OK(session.Sync());
      client::GraphBuilder builder = session.NewGraph();
      client::WorkSink& sink =
          in_graph ? static_cast<client::WorkSink&>(builder) : session;
      sink.Launch(good, {}, {word, 1U, 1U});
      sink.Launch(wild, {}, {uint64_t{0x2dead0000000}});
      sink.Launch(good, {}, {word, 1U, 1U});
      if (in_graph) session.Run(session.Record(std::move(builder)));
      EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_DEVICE_FAULT,
                        fields.empty() ? R"(was one of "good", "wild".)"
                                       : R"(The kernel was "wild".)"));
    }
  }
}

TEST_P(Conformance, AFailedAssertGivesItsPlaceAndTextAndATaskHasItsLog) {
  const client::Source source =
      Kernel{
          "#include <cassert>\n"
          "__global__ void k(unsigned n) {\n"
          "  printf(\"got %u\\n\", n); assert(n < 2);\n"
          "}",
          "layout(push_constant) uniform P { uint n; }; void main() {}"}
          .For(device());
  std::vector<v1::Task> tasks(3);
  for (int n = 0; v1::Task& task : tasks) {
    task = TaskOf(
        source,
        absl::StrCat("steps { run { program: 1 args { u32: ", n++, " } } }"));
  }
  const std::vector<v1::TaskResult> results = RunTasks(Connect(), tasks);
  ASSERT_EQ(results.size(), 3);
  for (const v1::TaskResult& result : results) {
    EXPECT_EQ(result.log(),
              cuda() ? absl::StrCat("got ", result.task(), "\n") : "");
    if (!cuda() || result.task() < 2) {
      EXPECT_EQ(result.verdict(), v1::VERDICT_SUCCEEDED) << result.message();
      continue;
    }
    EXPECT_EQ(result.verdict(), v1::VERDICT_FAULT);
    EXPECT_THAT(result.message(), HasSubstr("program.cu:3"));
    EXPECT_THAT(result.message(), HasSubstr("`n < 2` failed"));
  }
}

TEST_P(Conformance, AnAssertThatManyThreadsFailKeepsItsTextAndTheOutput) {
  const client::Source source =
      Kernel{R"(__global__ void k(unsigned n) {
                  if (blockIdx.x + threadIdx.x == 0) printf("before\n");
                  __nanosleep(100000);
                  __syncthreads();
                  assert(n < 2);
                })",
             "layout(push_constant) uniform P { uint n; }; void main() {}"}
          .For(device());
  for (const std::string_view fields :
       {"", "blocking: true", "recoverable: true"}) {
    for (const int groups : {1, 64, 1024}) {
      RawSession session = OpenRaw(fields);
      const v1::SubmitResponse reply = session.Submit(session.NextWith(
          source, 1,
          absl::StrCat("ops { program_exec { program: 1 groups: ", groups,
                       cuda() ? " threads: 256" : "", " args { u32: 2 } } }")));
      ASSERT_EQ(reply.has_error(), cuda());
      if (!cuda()) return;
      EXPECT_THAT(reply.error().message(),
                  HasSubstr("`n < 2` failed. So did other threads."));
      EXPECT_EQ(reply.output(), "before\n");
    }
  }
}

TEST_P(Conformance, AKernelTellsItsResourcesAndItsCode) {
  constexpr Kernel kStaged{
      R"(__global__ void k(unsigned* x) {
           __shared__ unsigned tile[256];
           unsigned stack[100];
           for (int i = 0; i < 100; ++i) stack[x[i] % 100] = i;
           tile[threadIdx.x] = stack[x[1]];
           __syncthreads();
           x[0] = tile[x[2]];
         })",
      R"(layout(local_size_x = 16, local_size_y = 4) in;
         layout(binding = 0) buffer X { uint x[]; };
         shared uint tile[256];
         void main() { tile[x[0]] = 1; barrier(); x[0] = tile[x[2]]; })"};
  client::Session session = Open();
  const client::Program program = session.Compile(kStaged.For(device()));
  const v1::KernelInfo info = session.Inspect(program, 64).value();
  EXPECT_EQ(info.shared_memory(), 1024);
  EXPECT_EQ(info.threads(), 64);
  const v1::Language language =
      cuda() ? v1::LANGUAGE_CUBIN : v1::LANGUAGE_SPIRV;
  const client::Program again =
      session.Compile({language, session.Code(program, language).value(),
                       cuda() ? "k" : "main"});
  EXPECT_EQ(session.Inspect(again, 64).value().registers(), info.registers());
  EXPECT_TRUE(Fails(session.Code(again, v1::LANGUAGE_PTX), kInvalidArgument,
                    "has no ptx"));
  ASSERT_EQ(info.has_occupancy(), cuda());
  if (!cuda()) return;
  EXPECT_GT(info.registers(), 4);
  EXPECT_GE(info.local_memory(), 400);
  EXPECT_GT(info.groups_per_multiprocessor(), 1);
  const v1::KernelInfo crowded =
      session.Inspect(program, 64, device().limits().max_shared_memory() - 1024)
          .value();
  EXPECT_LT(crowded.occupancy(), info.occupancy() / 4);
  EXPECT_GE(session.Inspect(program).value().occupancy(), info.occupancy());
  EXPECT_THAT(session.Code(program, v1::LANGUAGE_PTX).value(),
              HasSubstr(".entry _Z1kPj"));
}

}  // namespace
}  // namespace farshore
