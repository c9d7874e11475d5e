// Launches that the worker replays as graphs behave as if it did not.

#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/conformance/conformance.h"

namespace farshore {
namespace {

// Like kAffine, with other results.
constexpr Kernel kMix{
    "__global__ void k(unsigned* x, unsigned a, unsigned b) {\n"
    "  x[blockIdx.x] = (x[blockIdx.x] ^ a) * 31 + b;\n"
    "}\n",
    "layout(binding = 0) buffer X { uint x[]; };\n"
    "layout(push_constant) uniform P { uint a; uint b; };\n"
    "void main() { x[gl_WorkGroupID.x] = (x[gl_WorkGroupID.x] ^ a) * 31 + b; "
    "}\n"};

// Writes to the address in its buffer, unless that is 0. So a launch that
// faults is no different from the harmless ones before it.
constexpr Kernel kTrap{
    "__global__ void k(unsigned long long* at) {\n"
    "  if (*at) *reinterpret_cast<unsigned*>(*at) = 1;\n"
    "}\n",
    R"(#extension GL_EXT_buffer_reference : require
       #extension GL_EXT_buffer_reference_uvec2 : require
       layout(buffer_reference) buffer Word { uint value; };
       layout(binding = 0) buffer X { uvec2 at; };
       void main() { if (at != uvec2(0)) Word(at).value = 1; })"};

constexpr uint32_t kTwinBuffers = 3;

// Draws batches that repeat a few runs of launches, with changes and mistakes.
class LaunchMix {
 public:
  explicit LaunchMix(uint32_t seed) : random_(seed) {
    for (const uint32_t length : {3, 4, 9, 30, 130}) {
      std::vector<Step>& run = runs_.emplace_back();
      while (run.size() < length) run.push_back(NewStep());
    }
  }

  uint32_t Below(uint32_t bound) { return random_() % bound; }

  std::string NextBatch() {
    std::string text;
    for (uint32_t left = 1 + Below(3); left > 0; --left) {
      std::vector<Step>& run = runs_[Below(runs_.size())];
      if (Below(3) == 0) {
        Step& step = run[Below(run.size())];
        const uint32_t program = step.program;
        step = NewStep();
        if (Below(8) != 0) step.program = program;
      }
      const size_t mistake = Below(8) == 0 ? Below(run.size()) : run.size();
      for (size_t i = 0; i < run.size(); ++i) {
        absl::StrAppend(&text, TextOf(run[i], i == mistake));
      }
      absl::StrAppend(&text, Interlude());
    }
    for (uint32_t buffer = 1; buffer <= kTwinBuffers; ++buffer) {
      absl::StrAppendFormat(&text, "ops { copy_out { buffer: %d } } ", buffer);
    }
    return text;
  }

 private:
  struct Step {
    uint32_t program, groups, buffer, scalar;
  };

  Step NewStep() {
    return {1 + Below(2), 1 + Below(4), 1 + Below(kTwinBuffers),
            (2 * Below(1000)) + 1};
  }

  // The checker finds the first mistake, and the executor the others.
  std::string TextOf(const Step& step, bool mistaken) {
    constexpr std::array kMistakes = {"args { buffer: 77 }", "",
                                      "args { f32: 1 }",
                                      "args { u32: 1 } args { u32: 1 }"};
    return absl::StrFormat(
        "ops { program_exec { program: %d groups: %d args { buffer: %d } "
        "args { u32: %d } %s } } ",
        step.program, step.groups, step.buffer, step.scalar,
        mistaken ? kMistakes[Below(kMistakes.size())] : "args { u32: 1 }");
  }

  std::string Interlude() {
    const uint32_t buffer = 1 + Below(kTwinBuffers);
    switch (Below(12)) {
      case 0:
        return "";
      case 1:
        // A graph that kept the old memory would leave the new untouched.
        return absl::StrFormat(
            "ops { buffer_free { buffer: %1$d } } "
            "ops { buffer_alloc { buffer: %1$d size: 16 } } ",
            buffer);
      default:
        return absl::StrFormat("ops { copy_out { buffer: %d } } ", buffer);
    }
  }

  std::mt19937 random_;
  std::vector<std::vector<Step>> runs_;
};

// Two sessions that get the same batches. Only the first one's worker finds
// graphs.
class Twins {
 public:
  Twins(const std::string& finding, const v1::OpenSessionRequest& request,
        const std::string& plain)
      : finding_(finding, request), plain_(plain, {}) {}

  // Returns the plain session's reply.
  v1::SubmitResponse ExpectSame(std::string_view text) {
    const v1::SubmitResponse reply = plain_.Submit(text);
    EXPECT_EQ(finding_.Submit(text).DebugString(), reply.DebugString());
    return reply;
  }

  void Load(const Kernel& kernel, uint32_t program,
            std::string_view then = "") {
    for (RawSession* session : {&finding_, &plain_}) {
      const client::Source source = kernel.For(session->opened().device());
      ASSERT_OK(session->Submit(session->NextWith(source, program, then)));
    }
  }

  RawSession& finding() { return finding_; }
  RawSession& plain() { return plain_; }

 private:
  RawSession finding_;
  RawSession plain_;
};

uint64_t Replayed(const RawSession& session) {
  return session.Get().value().replayed_launches();
}

// A fault's last line names its suspects.
std::string SuspectsOf(const v1::BatchError& fault) {
  return std::vector<std::string>(absl::StrSplit(fault.message(), '\n')).back();
}

TEST_P(Conformance, FoundGraphsChangeNoByteErrorOrSuspect) {
  const ServerProcess plain =
      StartPrivateCluster({"--no-find-graphs", "--warm", "0", "--devices",
                           DevicesFlag(GetParam())})
          .value();
  // A recoverable session would survive the fault.
  v1::OpenSessionRequest request = Request();
  request.clear_recoverable();
  for (const uint32_t seed : {1, 2}) {
    SCOPED_TRACE(seed);
    Twins twins(cluster().address(), request, plain.address());
    twins.Load(kAffine, 1);
    twins.Load(kMix, 2,
               "ops { buffer_alloc { buffer: 1 size: 16 } } "
               "ops { buffer_alloc { buffer: 2 size: 16 } } "
               "ops { buffer_alloc { buffer: 3 size: 16 } }");
    LaunchMix mix(seed);
    int errors = 0;
    for (int batch = 1; batch <= 120 && !HasFailure(); ++batch) {
      errors += twins.ExpectSame(mix.NextBatch()).has_error();
      if (batch % 40 != 0) continue;
      // Another kernel, under the number and perhaps the address of the last.
      twins.ExpectSame("ops { program_free { program: 1 } }");
      twins.Load(batch == 80 ? kAffine : kMix, 1);
    }
    EXPECT_GT(errors, 5);
    const uint64_t replayed = Replayed(twins.finding());
    EXPECT_GT(replayed, 500);

    twins.Load(kTrap, 3, "ops { buffer_alloc { buffer: 4 size: 8 } }");
    std::string run;
    for (const int program : {1, 2, 1}) {
      absl::StrAppendFormat(
          &run,
          "ops { program_exec { program: %d args { buffer: 1 } "
          "args { u32: 3 } args { u32: 1 } } } ",
          program);
    }
    run += "ops { program_exec { program: 3 args { buffer: 4 } } }";
    for (int i = 0; i < 6; ++i) ASSERT_OK(twins.ExpectSame(run));
    EXPECT_GT(Replayed(twins.finding()), replayed);
    EXPECT_EQ(Replayed(twins.plain()), 0);

    twins.ExpectSame(
        R"(ops { copy_in { buffer: 4 content { data: "\0\0\0\320\352\055\0\0" } } })");
    const v1::BatchError expected = twins.plain().Submit(run).error();
    const v1::BatchError fault = twins.finding().Submit(run).error();
    EXPECT_EQ(expected.reason(), v1::ERROR_REASON_DEVICE_FAULT);
    EXPECT_EQ(fault.reason(), expected.reason());
    EXPECT_THAT(SuspectsOf(expected), HasSubstr("The kernel was"));
    EXPECT_EQ(SuspectsOf(fault), SuspectsOf(expected));
  }
}

TEST_P(Conformance, MoreRepeatedRunsThanGraphsFitAreStillRight) {
  client::Session session = Open();
  std::array<client::Program, 5> programs;
  for (client::Program& program : programs) {
    program = session.Compile(kAffine.For(device()));
  }
  const client::Buffer word = session.Allocate(4);
  const client::Buffer other = session.Allocate(4);
  uint32_t expected = 0;
  for (int round = 0; round < 6; ++round) {
    // Each run's programs are its number's digits.
    for (uint32_t run = 0; run < 300; ++run) {
      for (uint32_t i = 0, digits = run; i < 4; ++i, digits /= 5) {
        session.Launch(programs[digits % 5], {}, {word, 3U, run});
        expected = (expected * 3) + run;
      }
      session.Copy(other, word);
    }
  }
  EXPECT_THAT(session.Read<uint32_t>(word).value(), ElementsAre(expected));
}

}  // namespace
}  // namespace farshore
