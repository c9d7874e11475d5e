#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/conformance/conformance.h"

namespace farshore {

namespace {

using client::Buffer;
using client::Graph;
using client::GraphBuilder;
using client::Parameter;
using client::Program;
using client::Session;

TEST_P(Conformance, AGraphRunsOnlyWhenAskedAndAsOftenAsAsked) {
  Session session = Open();
  const Program affine = session.Compile(kAffine.For(session.device()));
  const Buffer x = session.Allocate(8);
  const Buffer y = session.Allocate(8);
  GraphBuilder builder = session.NewGraph();
  builder.Launch(affine, {.groups = {2}}, {x, 2U, 1U});
  builder.Copy(y, x);
  builder.Fill(y.Slice(5, 1), std::string("\1"));
  builder.Launch(affine, {}, {y, 10U, 0U});
  const Graph graph = session.Record(std::move(builder));
  const Graph empty = session.Record(session.NewGraph());
  session.Run(empty);
  EXPECT_THAT(session.Read<uint32_t>(x).value(), ElementsAre(0, 0));

  session.Run(graph);
  session.Run(graph);
  EXPECT_GT(session.Time(graph, {}, {.warm_up = 0, .repeats = 1}).value(),
            absl::ZeroDuration());
  EXPECT_THAT(session.Read<uint32_t>(y).value(), ElementsAre(70, 256 + 7));
}

TEST_P(Conformance, AReplacementHoldsForOneRun) {
  Session session = Open();
  const Program affine = session.Compile(kAffine.For(session.device()));
  const Buffer x = session.Allocate(12);
  const Buffer y = session.Allocate(12);
  const Buffer copy = session.Allocate(12);
  GraphBuilder builder = session.NewGraph();
  const Parameter target = builder.NewParameter();
  const Parameter plus = builder.NewParameter();
  const Parameter groups = builder.NewParameter();
  builder.Launch(affine, {}, {x, 10U, 1U});
  builder.BindArg(target, 0);
  builder.BindArg(plus, 2);
  builder.BindGroups(groups);
  builder.Copy(copy, x);
  builder.BindArg(target, 1);
  const Graph graph = session.Record(std::move(builder));

  // None of these waits for the one before.
  session.Run(graph, {{plus, 2U}});
  session.Run(graph, {{plus, 3U}, {groups, client::Extent{2}}});
  session.Run(graph, {{groups, client::Extent{0}}});
  session.Run(graph);
  session.Run(graph, {{target, y}, {groups, client::Extent{3}}});
  EXPECT_THAT(session.Read<uint32_t>(x).value(), ElementsAre(231, 3, 0));
  EXPECT_THAT(session.Read<uint32_t>(copy).value(), ElementsAre(1, 1, 1));

  session.Run(graph, {{plus, uint64_t{1}}});
  EXPECT_TRUE(
      Fails(session.Sync(), v1::ERROR_REASON_BAD_ARGUMENTS, "takes 4 bytes"));
  session.Run(graph, {{target, y.Slice(0, 8)}});
  EXPECT_TRUE(
      Fails(session.Sync(), v1::ERROR_REASON_OUT_OF_RANGE, "needs 12 bytes"));
  session.Run(graph, {{target, copy}});
  EXPECT_TRUE(
      Fails(session.Sync(), v1::ERROR_REASON_INVALID_REQUEST, "overlap"));
  session.Run(graph);
  EXPECT_THAT(session.Read<uint32_t>(copy).value(), ElementsAre(2311, 3, 0));
}

TEST_P(Conformance, AReplacedWorkgroupSizeIsCheckedAndHoldsForOneRun) {
  constexpr Kernel kCount{"__global__ void k(unsigned* x) { atomicAdd(x, 1); }",
                          R"(layout(local_size_x = 3) in;
                             layout(binding = 0) buffer X { uint x; };
                             void main() { atomicAdd(x, 1); })"};
  Session session = Open();
  const Program count = session.Compile(kCount.For(session.device()));
  const Buffer x = session.Allocate(4);
  GraphBuilder builder = session.NewGraph();
  const Parameter threads = builder.NewParameter();
  builder.Launch(count, {.threads = {3}}, {x});
  builder.BindThreads(threads);
  const Graph graph = session.Record(std::move(builder));

  session.Run(graph, {{threads, client::Extent{5, 2}}});
  if (!cuda()) {
    EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_BAD_ARGUMENTS,
                      "declares workgroups of [3, 1, 1]"));
  }
  session.Run(graph);
  // A plain integer is a size too.
  session.Run(graph, {{threads, 3}});
  EXPECT_THAT(session.Read<uint32_t>(x).value(),
              ElementsAre((cuda() ? 10 : 0) + 3 + 3));

  session.Run(graph, {{threads, client::Extent{0}}});
  EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_INVALID_REQUEST,
                    "threads has a 0"));
}

TEST_P(Conformance, AGraphsStepsWaitForWhatTheirOrdersName) {
  RawSession session = OpenRaw();
  std::string steps;
  std::string orders;
  const auto launch = [&](int buffer, int times, int plus) {
    absl::StrAppend(
        &steps, "ops { program_exec { program: 1 args { buffer: ", buffer,
        " } args { u32: ", times, " } args { u32: ", plus, " } } }");
  };
  // Two chains, an empty step in one, and then copies that wait for both.
  for (int step = 0; step < 200; ++step) {
    if (step == 100) {
      steps += "ops { buffer_fill { buffer: 1 size: 0 } }";
    } else {
      launch(1 + (step % 2), 3, step);
    }
    absl::StrAppend(&orders, "orders { op: ", step,
                    step < 2 ? "" : absl::StrCat(" after: ", step - 2), " }");
  }
  steps +=
      "ops { buffer_copy { destination: 3 source: 1 } } ops { buffer_copy { "
      "destination: 3 destination_offset: 4 source: 2 } }";
  ASSERT_OK(session.Submit(session.NextWith(
      kAffine.For(device()), 1,
      absl::StrCat("ops { buffer_alloc { buffer: 1 size: 4 } } ops { "
                   "buffer_alloc { buffer: 2 size: 4 } } ops { buffer_alloc { "
                   "buffer: 3 size: 8 } } ops { graph_record { graph: 1 ",
                   steps, orders, " } } ops { graph_run { graph: 1 } }"))));
  std::vector<uint32_t> expected(2);
  for (uint32_t step = 0; step < 200; ++step) {
    if (step != 100) expected[step % 2] = (expected[step % 2] * 3) + step;
  }
  EXPECT_EQ(session.ReadWords(3), expected);

  for (const char* wrong : {"orders { op: 1 after: 1 }", "orders { op: 202 }",
                            "orders { op: 1 } orders { op: 1 }"}) {
    EXPECT_TRUE(
        Fails(StatusOf(session.Submit(absl::StrCat(
                  "ops { graph_record { graph: 2 ", steps, wrong, " } }"))),
              v1::ERROR_REASON_INVALID_REQUEST))
        << wrong;
  }
}

TEST_P(Conformance, AGraphKeepsItsBuffersAndProgramsAlive) {
  Session session = Open("memory: 1000000");
  const Buffer result = session.Allocate(4);
  Graph graph;
  {
    const Program affine = session.Compile(kAffine.For(session.device()));
    const Buffer state = session.Allocate(400'000);
    GraphBuilder builder = session.NewGraph();
    builder.Launch(affine, {}, {state, 1U, 7U});
    builder.Copy(result, state.Slice(0, 4));
    graph = session.Record(std::move(builder));
  }
  // It takes the freed number, and would take the memory if that were free.
  const Buffer other = session.Allocate(400'000);
  session.Fill(other, std::string("\xFF"));
  session.Run(graph);
  session.Run(graph);
  EXPECT_THAT(session.Read<uint32_t>(result).value(), ElementsAre(14));
  EXPECT_THAT(session.Read<uint32_t>(other.Slice(0, 4)).value(),
              ElementsAre(UINT32_MAX));

  Buffer third = session.Allocate(400'000);
  EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_OUT_OF_MEMORY));
  graph = {};
  third = session.Allocate(400'000);
  EXPECT_OK(session.Sync());
}

TEST_P(Conformance, BadGraphsAreRefusedAndGraphsAreCounted) {
  Session session = Open();
  const Program affine = session.Compile(kAffine.For(session.device()));
  GraphBuilder builder = session.NewGraph();
  const Buffer x = session.Allocate(4);
  builder.Launch(affine, {}, {x});
  session.Record(std::move(builder));
  EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_BAD_ARGUMENTS,
                    "the graph's op 0"));

  std::vector<Graph> graphs(kMaxGraphs);
  for (Graph& graph : graphs) graph = session.Record(session.NewGraph());
  ASSERT_OK(session.Sync());
  session.Record(session.NewGraph());
  EXPECT_TRUE(Fails(session.Sync(), kResourceExhausted, "at most 4096 graphs"));
}

}  // namespace

}  // namespace farshore
