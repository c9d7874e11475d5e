// Saving sessions, and bringing them back after a fault.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/hash/random.h"
#include "tests/conformance/conformance.h"
#include "tests/support/kernels.h"
#include "worker/compile/compile.h"

namespace farshore {

namespace {

using client::Buffer;
using client::Program;
using client::Session;

std::string FromCheckpoint(const std::string& name) {
  return absl::StrCat("checkpoint: '", name, "'");
}

TEST_P(Conformance, ForksOfACheckpointHaveEveryObjectAndGoTheirOwnWays) {
  const std::string name = RandomHex(4);
  const std::string data = RandomBytes((5 * kMiB) + 3);
  client::Parameter plus;
  {
    Session session = Open();
    const Buffer empty = session.Allocate(0);
    const Buffer large = session.Allocate(data.size());
    const Buffer host = session.Allocate(4, {.host_visible = true});
    ASSERT_OK(session.Write(large, data));
    Buffer view;
    client::Graph graph;
    {
      // Only the view and the graph hold these.
      const Buffer parent = session.Allocate(512);
      const Buffer hidden = session.Allocate(8);
      const Program affine = session.Compile(kAffine.For(device()));
      view = session.View(parent.Slice(256, 4));
      client::GraphBuilder builder = session.NewGraph();
      plus = builder.NewParameter();
      builder.Launch(affine, {}, {hidden, 10U, 1U});
      builder.BindArg(plus, 2);
      builder.Copy(view, hidden.Slice(0, 4));
      builder.Fill(host.Slice(2), std::string("\1\2"));
      graph = session.Record(std::move(builder));
    }
    const Program affine = session.Compile(kAffine.For(device()));
    session.Run(graph, {{plus, 7U}});
    const v1::Checkpoint saved = session
                                     .Save(name, {{"large", &large},
                                                  {"host", &host},
                                                  {"view", &view},
                                                  {"graph", &graph},
                                                  {"affine", &affine}})
                                     .value();
    EXPECT_EQ(saved.memory(), data.size() + 4 + 512 + 8);
    session.Run(graph);
    EXPECT_THAT(session.Read<uint32_t>(view).value(), ElementsAre(71));
  }

  std::array forks = {Open(FromCheckpoint(name)),
                      Open(FromCheckpoint(name) + " recoverable: true")};
  ASSERT_OK(Connect().DeleteCheckpoint(name));
  for (uint32_t digit = 2; Session& fork : forks) {
    const Buffer view = fork.TakeBuffer("view").value();
    const Buffer fresh = fork.Allocate(4);
    EXPECT_THAT(fork.Read<uint32_t>(view).value(), ElementsAre(7));
    EXPECT_THAT(fork.Read<uint32_t>(fork.TakeBuffer("host").value()).value(),
                ElementsAre(0x02010000));
    const client::Graph graph = fork.TakeGraph("graph").value();
    fork.Run(graph, {{plus, digit}});
    fork.Run(graph);
    fork.Launch(fork.TakeProgram("affine").value(), {}, {view, 10U, 9U});
    EXPECT_THAT(fork.Read<uint32_t>(view).value(),
                ElementsAre(7019 + (100 * digit++)));
    std::string back(data.size(), '\0');
    ASSERT_OK(fork.Read(fork.TakeBuffer("large").value(), back));
    EXPECT_TRUE(back == data);
    EXPECT_TRUE(Fails(fork.TakeBuffer("view"), kNotFound));
  }
}

TEST_P(Conformance, ARestoreThatFailsCanBeTriedAgain) {
  const std::string name = RandomHex(4);
  Session session = Open();
  std::vector<Buffer> buffers(3000);
  for (uint32_t i = 0; Buffer& buffer : buffers) {
    buffer = session.Allocate(4 + (i % 7));
    ASSERT_OK(session.Write(buffer, std::array{i++}));
  }
  ASSERT_OK(session.Save(name, {{"last", &buffers.back()}}));
  const std::string request =
      FromCheckpoint(name) + " request_id: '" + name + "'";
  EXPECT_TRUE(Fails(Connect().Open(Request(request + " memory: 9000")),
                    kResourceExhausted, "out of memory"));
  Session resumed = Open(request);
  EXPECT_THAT(
      resumed.Read<uint32_t>(resumed.TakeBuffer("last").value()).value(),
      ElementsAre(2999));
}

TEST_P(Conformance, AProgramsStateOutlivesItsSession) {
  // A shader has no state of its own, so it keeps the same in its buffer.
  constexpr Kernel kStateful{
      R"(__device__ unsigned sum;
         __device__ unsigned steps[3] = {1, 2, 3};
         static __device__ unsigned calls = 100;
         __device__ unsigned* step = &steps[1];
         __global__ void k(unsigned* x) {
           static unsigned inner;
           if (x[1] == 42) printf("never %d", inner);
           sum += (*step)++;
           x[0] = sum * 1000 + ++calls + 10 * ++inner;
         })",
      R"(layout(binding = 0) buffer X { uint x; uint calls; };
         void main() { ++calls; x = calls * (calls + 3) / 2 * 1000 + 100 + 11 * calls; })"};
  std::vector<client::Source> sources = {kStateful.For(device())};
  if (cuda()) {
    internal::v1::CompileRequest request;
    request.set_language(v1::LANGUAGE_CUDA);
    request.set_source(kStateful.cuda);
    request.set_entry("k");
    request.set_target(device().architecture());
    request.add_options("-arch=compute_75");
    const internal::v1::CompiledProgram ptx = Compile(request).value();
    sources.push_back({v1::LANGUAGE_PTX, ptx.code(), ptx.entry()});
  }
  for (const client::Source& source : sources) {
    const std::string name = RandomHex(4);
    Session session = Open();
    const Program program = session.Compile(source);
    const Buffer x = session.Allocate(8);
    session.Launch(program, {}, {x});
    session.Launch(program, {}, {x});
    ASSERT_OK(session.Save(name, {{"program", &program}, {"x", &x}}));

    Session resumed = Open(FromCheckpoint(name));
    const Buffer y = resumed.TakeBuffer("x").value();
    resumed.Launch(resumed.TakeProgram("program").value(), {}, {y});
    EXPECT_THAT(resumed.Read<uint32_t>(y.Slice(0, 4)).value(),
                ElementsAre(9133));
  }
}

constexpr std::string_view kTimesTenPlus =
    "ops { program_exec { program: 3 args { buffer: 1 } args { u32: 10 } args "
    "{ u32: %d } } } ";

TEST_P(Conformance, AfterAFaultARecoverableSessionIsAtTheEndOfTheBatchBefore) {
  RawSession session = OpenRaw("recoverable: true");
  ASSERT_OK(session.Submit(session.NextWith(kSpin.For(device()), 1)));
  ASSERT_OK(session.Submit(session.NextWith(kWildWrite.For(device()), 2)));
  ASSERT_OK(session.Submit(session.NextWith(
      kAffine.For(device()), 3, "ops { buffer_alloc { buffer: 1 size: 4 } }")));
  const auto digit = [](int value) {
    return absl::StrFormat(kTimesTenPlus, value);
  };
  uint32_t expected = 0;
  for (const auto& [fatal, reason] :
       {std::pair<std::string, v1::ErrorReason>(
            "ops { program_exec { program: 2 args { u64: 0x2dead0000000 } } }",
            v1::ERROR_REASON_DEVICE_FAULT),
        {"timeout { nanos: 300000000 } " + SpinOps(kEndlessMilliseconds),
         v1::ERROR_REASON_TIMEOUT}}) {
    const std::vector<v1::SubmitRequest> batches = {
        session.Next(digit(1) + SpinOps(20)),
        session.Next(digit(2) + "ops { buffer_alloc { buffer: 2 size: 4 } } " +
                     fatal),
        session.Next(digit(3))};
    std::vector<v1::SubmitRequest> acknowledging = batches;
    for (v1::SubmitRequest& batch : acknowledging) {
      batch.set_acknowledged(batches[0].sequence() - 1);
    }
    const std::vector<v1::SubmitResponse> replies =
        session.Stream(acknowledging);
    EXPECT_OK(replies[0]);
    EXPECT_TRUE(Fails(StatusOf(replies[1]), reason,
                      "back at the end of the batch before"));
    EXPECT_TRUE(replies[1].error().session_alive());
    EXPECT_TRUE(Fails(StatusOf(replies[2]), v1::ERROR_REASON_SKIPPED));
    EXPECT_EQ(session.Submit(batches[1]).SerializeAsString(),
              replies[1].SerializeAsString());
    if (cuda() && reason == v1::ERROR_REASON_DEVICE_FAULT) {
      EXPECT_THAT(replies[1].error().message(),
                  HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
    }
    EXPECT_THAT(session.ReadWords(1),
                ElementsAre(expected = (expected * 10) + 1));
    EXPECT_TRUE(
        Fails(StatusOf(session.Submit("ops { buffer_free { buffer: 2 } }")),
              v1::ERROR_REASON_UNKNOWN_HANDLE));
  }
}

TEST_P(Conformance, AReplayThatDiffersIsDataLoss) {
  for (const uint64_t size : {uint64_t{4}, 2 * kMiB}) {
    Session session = Open("recoverable: true max_replay { seconds: 600 }");
    const Buffer time = session.Allocate(size);
    session.Launch(session.Compile(kClock.For(device())), {}, {time});
    ASSERT_OK(session.Read<char>(time));
    session.Launch(session.Compile(kWildWrite.For(device())), {},
                   {uint64_t{0x2dead0000000}});
    EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_DEVICE_FAULT));
    EXPECT_TRUE(Fails(session.Read<char>(time), v1::ERROR_REASON_DATA_LOSS,
                      size == 4 ? "batch 1 gave other bytes"
                                : "bulk copy 1 gave other bytes"));
  }
}

}  // namespace

}  // namespace farshore
