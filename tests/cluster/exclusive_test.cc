// How long exclusive batches can keep other sessions from a device.

#include <algorithm>
#include <future>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "tests/cluster/cluster.h"
#include "tests/support/raw_session.h"
#include "tests/support/tasks.h"

namespace farshore {

namespace {

// A session whose one batch runs until the session is closed.
class Hog {
 public:
  Hog(const std::string& address, std::string_view settings)
      : session_(address, {}) {
    EXPECT_OK(session_.Submit(
        session_.NextWith(kSpin.For(session_.opened().device()), 1,
                          "ops { buffer_alloc { buffer: 1 size: 8 } }")));
    reply_ = std::async(
        std::launch::async,
        [this, batch = session_.Next(absl::StrCat(
                   settings,
                   " ops { program_exec { program: 1 groups: [65535, 4] args { "
                   "buffer: 1 } args { u32: ",
                   kEndlessMilliseconds, " } } }"))] {
          return session_.Submit(batch);
        });
    EXPECT_TRUE(
        Eventually([&] { return session_.Get()->next_sequence() == 3; }));
  }

  const std::string& id() const { return session_.opened().session_id(); }

  // Whether its batch was still running.
  bool Close() {
    EXPECT_OK(session_.Close());
    return reply_.get().error().reason() == v1::ERROR_REASON_SESSION_ENDED;
  }

 private:
  RawSession session_;
  std::future<v1::SubmitResponse> reply_;
};

TEST_F(Cluster, StatusShowsWhoHoldsADeviceAndOthersGoOnAtTheLimit) {
  AddWorker({"--exclusive-limit", "1"});
  Tally neighbour(Connect());
  ASSERT_OK(neighbour.AddAndRead());
  Hog hog(address(), "exclusive: true timeout { seconds: 86400 }");
  EXPECT_TRUE(
      Eventually([&] { return Listed(hog.id()).has_holding_device(); }));
  EXPECT_THAT(Command({"status"}).out,
              testing::ContainsRegex(hog.id() + "[^\n]* has held the device"));
  EXPECT_EQ(neighbour.AddAndRead().value(), 2);
  EXPECT_TRUE(hog.Close());
}

TEST_F(Cluster, AnExclusiveBatchThatHadToShareSaysSo) {
  AddWorker({"--exclusive-limit", "1"});
  Tally neighbour(Connect());
  ASSERT_OK(neighbour.AddAndRead());
  RawSession timer(address(), {});
  // The device never becomes idle, and the neighbour queues behind the timer.
  Hog hog(address(), "");
  auto replies = std::async(std::launch::async, [&] {
    return timer.Stream(
        {timer.Next(
             "exclusive: true ops { buffer_alloc { buffer: 1 size: 4 } }"),
         timer.Next(R"(ops { buffer_fill { buffer: 1 pattern: "x" } })")});
  });
  EXPECT_TRUE(Eventually([&] { return timer.Get()->has_holding_device(); }));
  EXPECT_EQ(neighbour.AddAndRead().value(), 2);
  EXPECT_THAT(replies.get(),
              ElementsAre(testing::Truly([](const v1::SubmitResponse& reply) {
                            return Fails(StatusOf(reply),
                                         v1::ERROR_REASON_LIMIT_EXCEEDED,
                                         "its times do not count");
                          }),
                          testing::Truly([](const v1::SubmitResponse& reply) {
                            return Fails(StatusOf(reply),
                                         v1::ERROR_REASON_SKIPPED);
                          })));
  EXPECT_TRUE(hog.Close());
  EXPECT_THAT(timer.ReadWords(1), ElementsAre(0));
}

TEST_F(Cluster, AJobThatTimesAKernelLetsSessionsInBetweenLaunches) {
  AddWorker({"--exclusive-limit", "3600"});
  Tally neighbour(Connect());
  ASSERT_OK(neighbour.AddAndRead());
  v1::SubmitJobRequest request;
  // Far more work than the test waits for.
  *request.add_tasks() = TaskOf(kAffine.For(neighbour.session().device()), R"(
      timeout { seconds: 30 }
      buffers { size: 262140 }
      steps { time { warm_up: 10000 repeats: 10000 launch {
        program: 1 groups: [65535, 16] args { buffer: 1 } args { u32: 1 } args { u32: 1 }
      } } })");
  const client::Jobs jobs = Connect().jobs();
  const std::string id = jobs.Submit(request).value().job_id();
  EXPECT_TRUE(Eventually([&] {
    return std::ranges::any_of(Connect().ListSessions().value().sessions(),
                               [](const v1::Session& session) {
                                 return !session.job_id().empty() &&
                                        session.next_sequence() > 3;
                               });
  }));
  for (uint32_t count = 2; count < 6; ++count) {
    EXPECT_EQ(neighbour.AddAndRead().value(), count);
  }
  EXPECT_EQ(jobs.Cancel(id).value().state(), v1::JOB_STATE_CANCELLED);
}

}  // namespace

}  // namespace farshore
