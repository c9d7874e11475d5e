// Memory stays flat under long use. Short/ runs a twentieth of the counts.

#include <future>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "bench/process_tree.h"
#include "common/text.h"
#include "tests/conformance/conformance.h"

namespace farshore {

namespace {

using client::Buffer;
using client::Program;
using client::Session;

// Less than a leak of 16 bytes a launch, 2 KiB a graph or 16 KiB a session.
constexpr int64_t kMaxGrowth = 16 * kMiB;

class Soak : public testing::TestWithParam<std::tuple<std::string, int>> {
 protected:
  struct Usage {
    int64_t client = 0;
    int64_t server = 0;
    int64_t device = 0;
  };

  static const std::string& target() { return std::get<0>(GetParam()); }
  static int Scaled(int count) { return count / std::get<1>(GetParam()); }

  Usage Measure() const {
    Usage usage{.client = static_cast<int64_t>(ResidentBytesOf(getpid()))};
    for (const pid_t pid : bench::ProcessTree(cluster_.process().pid())) {
      usage.server += static_cast<int64_t>(ResidentBytesOf(pid));
    }
    if (target() != "lavapipe") {
      const Finished query =
          RunProgram("nvidia-smi", {"--query-gpu=memory.used",
                                    "--format=csv,noheader,nounits", "--id=0"});
      EXPECT_TRUE(absl::SimpleAtoi(query.out, &usage.device)) << query.err;
      usage.device *= kMiB;
    }
    return usage;
  }

  // Runs `work` for a tenth of `count` to warm up, and then for `count`.
  void ExpectFlat(int count, absl::FunctionRef<void(int)> work) const {
    work(Scaled(count) / 10);
    const Usage before = Measure();
    work(Scaled(count));
    const Usage after = Measure();
    std::cout << "growth in KiB: client "
              << (after.client - before.client) / 1024 << ", server "
              << (after.server - before.server) / 1024 << ", device "
              << (after.device - before.device) / 1024 << "\n";
    EXPECT_LT(after.client - before.client, kMaxGrowth);
    EXPECT_LT(after.server - before.server, kMaxGrowth);
    EXPECT_LT(after.device - before.device, kMaxGrowth);
  }

  // With no warm executors, none is half started when memory is measured.
  const ServerProcess cluster_ =
      StartPrivateCluster({"--warm", "0", "--devices", DevicesFlag(target())})
          .value();
  const client::Client client_ =
      client::Client::Connect(cluster_.address()).value();
};

TEST_P(Soak, AMillionLaunches) {
  Session session = client_.Open().value();
  const Program affine = session.Compile(kAffine.For(session.device()));
  const Buffer x = session.Allocate(4);
  ExpectFlat(1'000'000, [&](int count) {
    session.Fill(x);
    for (int i = 0; i < count; ++i) session.Launch(affine, {}, {x, 1U, 1U});
    EXPECT_THAT(session.Read<int>(x).value(), ElementsAre(count));
  });
}

TEST_P(Soak, TenThousandGraphs) {
  Session session = client_.Open().value();
  const Program affine = session.Compile(kAffine.For(session.device()));
  const Buffer x = session.Allocate(4);
  ExpectFlat(10'000, [&](int count) {
    session.Fill(x);
    for (int i = 0; i < count; ++i) {
      const Buffer scratch = session.Allocate(4096);
      client::GraphBuilder builder = session.NewGraph();
      builder.Copy(scratch, x);
      builder.Launch(affine, {}, {scratch, 1U, 1U});
      builder.Copy(x, scratch.Slice(0, 4));
      session.Run(session.Record(std::move(builder)));
    }
    EXPECT_THAT(session.Read<int>(x).value(), ElementsAre(count));
  });
}

TEST_P(Soak, AThousandSessions) {
  ExpectFlat(1000, [&](int count) {
    std::atomic<int> left = count;
    std::vector<std::future<void>> users(8);
    for (std::future<void>& user : users) {
      user = std::async(std::launch::async, [&] {
        while (left-- > 0) {
          Session session = client_.Open().value();
          const Buffer x = session.Allocate(kMiB);
          session.Launch(session.Compile(kAffine.For(session.device())), {},
                         {x, 1U, 1U});
          EXPECT_THAT(session.Read<int>(x.Slice(0, 4)).value(), ElementsAre(1));
        }
      });
    }
    for (std::future<void>& user : users) user.get();
  });
}

TEST_P(Soak, AHugeBufferComesBackIdenticalWithLittleExtraMemory) {
  Session session = client_.Open().value();
  const uint64_t size =
      std::min(std::max(Scaled(5120), 1024) * kMiB,
               session.device().limits().max_buffer_size() / kMiB * kMiB);
  const auto word = [](uint64_t index) {
    return (index + 1) * 0x9E3779B97F4A7C15;
  };
  std::vector<uint64_t> words(size / sizeof(uint64_t));
  for (size_t i = 0; i < words.size(); ++i) words[i] = word(i);
  const Buffer buffer = session.Allocate(size);
  ASSERT_OK(session.Sync());

  const Usage before = Measure();
  const std::vector<pid_t> servers =
      bench::ProcessTree(cluster_.process().pid());
  Usage peak;
  const auto watch = [&](uint64_t, uint64_t) {
    int64_t server = 0;
    for (const pid_t pid : servers) {
      server += static_cast<int64_t>(ResidentBytesOf(pid));
    }
    peak = {
        std::max(peak.client, static_cast<int64_t>(ResidentBytesOf(getpid()))),
        std::max(peak.server, server)};
  };
  ASSERT_OK(session.Write(buffer, words, watch));
  std::ranges::fill(words, 0);
  ASSERT_OK(session.Read(buffer, words, watch));
  size_t same = 0;
  while (same < words.size() && words[same] == word(same)) ++same;
  EXPECT_EQ(same, words.size());

  std::cout << FormatBytes(size) << ", extra MiB: client "
            << (peak.client - before.client) / 1024 / 1024 << ", server "
            << (peak.server - before.server) / 1024 / 1024 << "\n";
  const auto allowed = static_cast<int64_t>(std::min(kGiB, size / 2));
  EXPECT_LT(peak.client - before.client, allowed);
  EXPECT_LT(peak.server - before.server, allowed);
}

std::string Name(const testing::TestParamInfo<Soak::ParamType>& info) {
  return std::get<0>(info.param);
}

INSTANTIATE_TEST_SUITE_P(Short, Soak,
                         testing::Values(std::tuple("lavapipe", 20)), Name);
INSTANTIATE_TEST_SUITE_P(Long, Soak, testing::Values(std::tuple("lavapipe", 1)),
                         Name);
INSTANTIATE_TEST_SUITE_P(Gpu, Soak,
                         testing::Values(std::tuple("cuda", 1),
                                         std::tuple("vulkan", 1)),
                         Name);

}  // namespace

}  // namespace farshore
