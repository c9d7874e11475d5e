#include <atomic>
#include <future>
#include <list>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "tests/conformance/conformance.h"

namespace farshore {

namespace {

using client::Buffer;
using client::Program;
using client::Session;

// A session that counts on its device, and checks each count, while it exists.
class Neighbour {
 public:
  explicit Neighbour(Session session)
      : thread_([this, session = std::move(session)](
                    const std::stop_token& stop) mutable {
          const Program affine = session.Compile(kAffine.For(session.device()));
          const Buffer count = session.Allocate(4);
          for (; !stop.stop_requested(); ++rounds_) {
            session.Launch(affine, {}, {count, 1U, 1U});
            const auto read = session.Read<uint32_t>(count);
            ASSERT_OK(read);
            ASSERT_THAT(*read, ElementsAre(rounds_ + 1));
          }
        }) {}

  uint32_t rounds() const { return rounds_; }
  bool GoesOn() const {
    return Eventually(
        [this, before = rounds()] { return rounds() > before + 3; });
  }

 private:
  std::atomic<uint32_t> rounds_ = 0;
  std::jthread thread_;
};

// On a GPU, more than half its memory: two sessions cannot both have that.
std::string TakeMostMemory(const v1::Device& device) {
  std::string ops;
  for (uint64_t i = 0; i < (device.cpu() ? 1 : device.memory() / kGiB * 6 / 10);
       ++i) {
    absl::StrAppendFormat(
        &ops,
        "ops { buffer_alloc { buffer: %d size: %d uninitialized: true } } ",
        100 + i, kGiB);
  }
  return ops;
}

// Sends a slow batch, `fatal` and one more, all at once.
void ExpectToEndOnlyItsSession(RawSession& victim, const std::string& slow,
                               const std::string& fatal,
                               v1::ErrorReason reason) {
  ASSERT_OK(victim.Submit(TakeMostMemory(victim.opened().device())));
  const std::vector<v1::SubmitResponse> replies =
      victim.Stream({victim.Next(slow), victim.Next(fatal), victim.Next(slow)});
  EXPECT_OK(replies[0]);
  EXPECT_TRUE(Fails(StatusOf(replies[1]), reason));
  EXPECT_FALSE(replies[1].error().session_alive());
  const std::string culprit = absl::StrCat("batch ", replies[1].sequence());
  EXPECT_TRUE(
      Fails(StatusOf(replies[2]), v1::ERROR_REASON_SESSION_ENDED, culprit));
  EXPECT_TRUE(Fails(StatusOf(victim.Submit("")), v1::ERROR_REASON_SESSION_ENDED,
                    culprit));
  EXPECT_THAT(victim.Get()->end_reason(), HasSubstr(culprit));
  EXPECT_TRUE(Eventually([&] { return victim.Get()->memory_used() == 0; }));
}

TEST_P(Conformance, AKernelPastItsTimeoutEndsOnlyItsSession) {
  const Neighbour neighbour(Open());
  RawSession victim = OpenRaw();
  ASSERT_OK(victim.Submit(victim.NextWith(kSpin.For(device()), 1)));
  ExpectToEndOnlyItsSession(
      victim, SpinOps(20),
      "timeout { nanos: 300000000 } " + SpinOps(kEndlessMilliseconds),
      v1::ERROR_REASON_TIMEOUT);
  EXPECT_TRUE(neighbour.GoesOn());
  EXPECT_OK(OpenRaw().Submit(TakeMostMemory(device())));
}

TEST_P(Conformance, AWriteToAnIllegalAddressEndsOnlyItsSession) {
  const Neighbour neighbour(Open());
  RawSession victim = OpenRaw();
  ASSERT_OK(victim.Submit(victim.NextWith(kSpin.For(device()), 1)));
  ASSERT_OK(victim.Submit(victim.NextWith(kWildWrite.For(device()), 2)));
  ExpectToEndOnlyItsSession(
      victim, SpinOps(20),
      "ops { program_exec { program: 2 args { u64: 0x2dead0000000 } } }",
      v1::ERROR_REASON_DEVICE_FAULT);
  if (cuda()) {
    EXPECT_THAT(victim.Get()->end_reason(),
                HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  }
  EXPECT_TRUE(neighbour.GoesOn());
  EXPECT_OK(OpenRaw().Submit(TakeMostMemory(device())));
}

TEST_P(Conformance, ClosingASessionStopsItsKernel) {
  RawSession session = OpenRaw();
  ASSERT_OK(session.Submit(session.NextWith(kSpin.For(device()), 1)));
  auto reply =
      std::async(std::launch::async,
                 [&, batch = session.Next(SpinOps(kEndlessMilliseconds))] {
                   return session.Submit(batch);
                 });
  ASSERT_TRUE(Eventually([&] { return session.Get()->next_sequence() == 3; }));
  ASSERT_OK(session.Close());
  EXPECT_TRUE(
      Fails(StatusOf(reply.get()), v1::ERROR_REASON_SESSION_ENDED, "closed"));
  EXPECT_OK(session.Close());
}

TEST_P(Conformance, OtherSessionsPauseForAnExclusiveBatch) {
  const Neighbour neighbour(Open());
  RawSession timer = OpenRaw();
  ASSERT_OK(timer.Submit(timer.NextWith(kSpin.For(device()), 1)));
  ASSERT_TRUE(neighbour.GoesOn());

  // Many launches: on NVIDIA's Vulkan driver, a single long one loses its
  // device while the open below waits.
  std::string endless = "exclusive: true ";
  for (uint32_t spun = 0; spun < kEndlessMilliseconds; spun += 100)
    endless += SpinOps(100);
  auto reply = std::async(std::launch::async, [&, batch = timer.Next(endless)] {
    return timer.Submit(batch);
  });
  ASSERT_TRUE(Eventually([&] { return timer.Get()->has_holding_device(); }));
  const uint32_t before = neighbour.rounds();
  absl::SleepFor(absl::Milliseconds(300));
  // One reply may have been on its way.
  EXPECT_LE(neighbour.rounds(), before + 1);
  // Opens and closes pause too, but not for as long as the batch lasts.
  EXPECT_OK(OpenRaw().Close());
  ASSERT_OK(timer.Close());
  EXPECT_TRUE(Fails(StatusOf(reply.get()), v1::ERROR_REASON_SESSION_ENDED));
  EXPECT_TRUE(neighbour.GoesOn());
}

TEST_P(Conformance, AnExclusiveBatchHoldsNothingWhileItWaitsForItsClient) {
  const Neighbour neighbour(Open());
  RawSession timer = OpenRaw();
  auto reply = std::async(std::launch::async, [&] {
    return timer.Submit(R"(exclusive: true timeout { seconds: 86400 }
        ops { buffer_alloc { buffer: 1 size: 4 } }
        ops { copy_in { buffer: 1 bulk: 1 } }
        ops { copy_out { buffer: 1 bulk: 2 } })");
  });
  EXPECT_OK(timer.Upload(1, 0, "ab"));
  EXPECT_TRUE(neighbour.GoesOn());
  EXPECT_OK(timer.Upload(1, 2, "cd"));
  EXPECT_EQ(timer.Download(2).value_or("an error"), "abcd");
  EXPECT_TRUE(neighbour.GoesOn());
  EXPECT_OK(timer.FinishDownload(2));
  EXPECT_OK(reply.get());
}

TEST_P(Conformance, CudaVisibleDevicesHidesOnlyNvidiasCardsFromBothApis) {
  const auto found_with = [&](const std::string& visible) {
    return absl::StrContains(RunProgram("farshore", {"doctor", "--json"},
                                        {"CUDA_VISIBLE_DEVICES=" + visible})
                                 .out,
                             device().uuid());
  };
  const bool nvidia = cuda() || device().architecture().starts_with("10de:");
  EXPECT_EQ(found_with(""), !nvidia);
  EXPECT_TRUE(found_with("GPU-" + device().uuid().substr(0, 8)));
}

TEST_P(Conformance, SixteenBusySessionsAllMakeProgress) {
  std::vector<std::future<Session>> opening(16);
  for (auto& session : opening) {
    session = std::async(std::launch::async,
                         [client = Connect(), request = Request()] {
                           return client.Open(request).value();
                         });
  }
  std::list<Neighbour> busy;
  for (auto& session : opening) busy.emplace_back(session.get());
  for (int pass = 0; pass < 3; ++pass) {
    for (const Neighbour& session : busy) EXPECT_TRUE(session.GoesOn());
  }
}

}  // namespace

}  // namespace farshore
