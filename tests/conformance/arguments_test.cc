// Launches are checked against their kernel's types.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/conformance/conformance.h"
#include "tests/support/kernels.h"

namespace farshore {

namespace {

// out[0] = scale * count.
constexpr Kernel kProduct{
    R"(extern "C" __global__ void k(float* out, float scale, unsigned count) { *out = scale * count; })",
    R"(layout(binding = 0) buffer Out { float product[]; } result;
       layout(push_constant) uniform P { float scale; uint count; };
       void main() { result.product[0] = scale * count; })"};

TEST_P(Conformance, PlainNumbersBecomeTheirParametersTypes) {
  client::Session session = Open();
  const client::Program product = session.Compile(kProduct.For(device()));
  const client::Buffer out = session.Allocate(4);
  session.Launch(product, {},
                 {client::Arg::Array(out, v1::DTYPE_FLOAT32), 3, 2.0});
  EXPECT_THAT(session.Read<float>(out).value(), ElementsAre(6));

  client::GraphBuilder builder = session.NewGraph();
  const client::Parameter both = builder.NewParameter();
  builder.Launch(product, {}, {out, 1, 1});
  builder.BindArg(both, 1);
  builder.BindArg(both, 2);
  const client::Graph graph = session.Record(std::move(builder));
  session.Run(graph, {{both, 5}});
  EXPECT_THAT(session.Read<float>(out).value(), ElementsAre(25));
  session.Run(graph, {{both, 0.5}});
  EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_BAD_ARGUMENTS,
                    R"(for "count", and argument 2 is the number 0.5)"));
}

TEST_P(Conformance, ArgumentsThatContradictTheKernelAreRefused) {
  client::Session session = Open();
  const client::Program product = session.Compile(kProduct.For(device()));
  const client::Buffer out = session.Allocate(8);
  ASSERT_OK(session.Sync());
  const std::string kernel =
      cuda() ? R"(kernel "k" takes )" : R"(kernel "main" takes )";
  const struct {
    std::vector<client::Arg> args;
    std::string text;
  } cases[] = {
      {{out, 3U, 1U},
       kernel + R"(float for "scale", and argument 1 is uint32)"},
      {{out, 3, 1.0F}, R"(for "count", and argument 2 is float32)"},
      {{out, 3, -1}, "the number -1, which does not fit"},
      {{out, 1e40, 1}, "the number 1e+40, which does not fit"},
      {{client::Arg::Array(out, v1::DTYPE_FLOAT64), 3, 1},
       absl::StrCat(kernel,
                    cuda() ? R"(float* for "out")" : R"(float[] for "result")",
                    ", and argument 0 is an array of float64")}};
  for (const auto& c : cases) {
    session.Launch(product, {}, c.args);
    EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_BAD_ARGUMENTS, c.text));
  }
  EXPECT_THAT(session.Read<float>(out).value(), ElementsAre(0, 0));
}

TEST_P(Conformance, AShaderTakesNoBlockButItsOwn) {
  client::Session session = Open();
  const client::Program product = session.Compile(kProduct.For(device()));
  const client::Buffer out = session.Allocate(4);
  session.Launch(product, {.threads = {1}}, {out, 2, 2});
  session.Launch(product, {.threads = {1, 2}}, {out, 3, 3});
  if (cuda()) {
    EXPECT_OK(session.Sync());
  } else {
    EXPECT_TRUE(
        Fails(session.Sync(), v1::ERROR_REASON_BAD_ARGUMENTS,
              "workgroups of [1, 1, 1], and the launch asks for [1, 2]"));
  }
  EXPECT_THAT(session.Read<float>(out).value(), ElementsAre(cuda() ? 9 : 4));
}

}  // namespace

}  // namespace farshore
