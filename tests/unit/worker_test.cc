// A real worker and its executors, used from several threads at once. No gRPC
// is involved, so TSan can watch.

#include "worker/worker.h"

#include <array>
#include <cstring>
#include <future>
#include <mutex>
#include <set>
#include <thread>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/substitute.h"
#include "storage/blobs/directory_store.h"
#include "tests/support/kernels.h"
#include "tests/support/testing.h"

namespace farshore::worker_test {
namespace {

using FutureReply = std::future<SharedReply>;

// Runs `work(0)` to `work(count - 1)` at once.
void InThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

// `batch` is a SubmitRequest in text format.
FutureReply Send(WorkerSession& session, std::string_view batch) {
  std::promise<SharedReply> promise;
  FutureReply reply = promise.get_future();
  EXPECT_OK(
      session.Submit(Parse<v1::SubmitRequest>(batch),
                     [promise = std::move(promise)](SharedReply done) mutable {
                       promise.set_value(std::move(done));
                     }));
  return reply;
}

// Buffer 1 is a counter, and program 1 is kAffine.
FutureReply MakeCounter(WorkerSession& session) {
  const std::string source = absl::StrCat("#version 450\n", kAffine.glsl);
  return Send(session, absl::Substitute(R"(
      ops { buffer_alloc { buffer: 1 size: 4 } }
      ops { program_alloc { program: 1 language: LANGUAGE_GLSL content { text: "$0" } } })",
                                        absl::CEscape(source)));
}

// Adds 1 to the counter, and reads it.
constexpr std::string_view kCount = R"(
    ops { program_exec { program: 1 args { buffer: 1 } args { u32: 1 } args { u32: 1 } } }
    ops { copy_out { buffer: 1 } })";

// The reply's counter, or 0 after a failure.
uint32_t CountIn(const SharedReply& reply) {
  EXPECT_OK(*reply);
  uint32_t count = 0;
  if (reply->results_size() == 1) {
    const std::string data(reply->results(0).data());
    std::memcpy(&count, data.data(), std::min(data.size(), sizeof count));
  }
  return count;
}

class NoPeers final : public Peers {
 public:
  absl::Status Pull(const Tenant&, const std::string&, bool,
                    ByteSink) override {
    return absl::NotFoundError("there is no other worker");
  }
  absl::Status PullMemory(const Tenant&, const std::string&,
                          RangeSink) override {
    return absl::NotFoundError("there is no other worker");
  }
};

class ThreadedWorker : public testing::Test {
 protected:
  // Does what a worker's heartbeat does, all through the test.
  void Beat(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      worker_->Reported(worker_->Report(), {});
      absl::SleepFor(absl::Milliseconds(2));
    }
  }

  std::shared_ptr<WorkerSession> Open(const std::string& id) {
    auto spec = Parse<internal::v1::SessionSpec>(
        "memory: 100000000 lease { seconds: 600 }");
    spec.set_session_id(id);
    spec.set_tenant(kDefaultTenant);
    spec.set_device(worker_->devices().at(0).id());
    ABSL_CHECK_OK(worker_->StartSession(spec));
    return worker_->FindSession(id);
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::unique_ptr<DirectoryStore> blobs_ =
      DirectoryStore::Open(
          {.path = folder_.path() / "blobs", .capacity = kGiB, .sync = false})
          .value();
  DirectoryProgramIndex programs_{folder_.path() / "programs", *blobs_};
  NoPeers no_peers_;
  const std::unique_ptr<Worker> worker_ =
      Worker::Create(
          {.id = "worker",
           .devices = {"cpu"},
           .helpers = {.driver_cache = folder_.path() / "driver-cache"},
           .warm_executors = 1},
          {*blobs_, programs_, no_peers_}, [] {})
          .value();
  const std::jthread heartbeat_{
      [this](const std::stop_token& stop) { Beat(stop); }};
};

TEST_F(ThreadedWorker, RunsEachBatchOnceThoughEveryThreadSendsIt) {
  constexpr uint32_t kBatches = 100;
  std::array<std::once_flag, 2> made;
  InThreads(6, [&](int thread) {
    const auto session = Open(absl::StrCat("session", thread % 2));
    std::call_once(made[thread % 2],
                   [&] { EXPECT_OK(*MakeCounter(*session).get()); });
    std::vector<FutureReply> replies;
    for (uint32_t n = 1; n <= kBatches; ++n) {
      // An exclusive batch goes by the feeder thread, and pauses the
      // other session.
      replies.push_back(Send(
          *session, absl::StrCat("sequence: ", n,
                                 n % 10 ? "" : " exclusive: true", kCount)));
      // Then some resends meet a running batch, and some a kept reply.
      if (n % (7 + thread) == 0) replies.back().wait();
    }
    for (uint32_t n = 1; n <= kBatches; ++n) {
      EXPECT_EQ(CountIn(replies[n - 1].get()), n);
    }
  });
}

TEST_F(ThreadedWorker, MovesTheRangesOfBulkCopiesInParallel) {
  constexpr int kThreads = 4;
  constexpr uint64_t kShare = kPieceBytes + 1000;
  const std::string data = RandomBytes(kThreads * kShare);
  const auto session = Open("session");
  FutureReply reply = Send(*session, absl::Substitute(R"(sequence: 1
      ops { buffer_alloc { buffer: 1 size: $0 } }
      ops { copy_in { buffer: 1 bulk: 1 } }
      ops { copy_out { buffer: 1 bulk: 2 } })",
                                                      data.size()));
  std::string back(data.size(), '\0');
  const auto keep = [&](uint64_t offset, const absl::Cord& piece) {
    std::ranges::copy(std::string(piece), &back[offset]);
    return absl::OkStatus();
  };
  InThreads(kThreads, [&](int thread) {
    const uint64_t offset = thread * kShare;
    EXPECT_OK(session->bulk().Upload(
        1, offset, absl::Cord(data.substr(offset, kShare)), NeverStop));
    EXPECT_OK(session->bulk().Download(2, offset, kShare, keep, NeverStop));
  });
  EXPECT_OK(session->bulk().FinishDownload(2, NeverStop));
  EXPECT_OK(*reply.get());
  EXPECT_TRUE(back == data);
}

TEST_F(ThreadedWorker, ClosingAnswersEveryBatchAndNoCountComesTwice) {
  const auto session = Open("session");
  ASSERT_OK(*MakeCounter(*session).get());
  absl::Mutex mu;
  std::set<uint32_t> counts;
  bool any_error = false;
  const auto enough = [&] { return counts.size() >= 100 || any_error; };
  std::jthread closer([&] {
    {
      const absl::MutexLock lock(mu, absl::Condition(&enough));
    }
    InThreads(2, [&](int) {
      session->Close("the test closed it");
      session->AwaitReleased();
    });
  });
  InThreads(4, [&](int) {
    for (bool ended = false; !ended;) {
      std::array<FutureReply, 8> replies;
      for (FutureReply& reply : replies) reply = Send(*session, kCount);
      for (FutureReply& future : replies) {
        const SharedReply reply = future.get();
        ended |= reply->has_error();
        const absl::MutexLock lock(mu);
        any_error |= ended;
        EXPECT_TRUE(ended ? Fails(StatusOf(*reply),
                                  v1::ERROR_REASON_SESSION_ENDED,
                                  "the test closed it")
                          : testing::AssertionResult(
                                counts.insert(CountIn(reply)).second));
      }
    }
  });
  closer.join();
  ASSERT_GE(counts.size(), 100);
  EXPECT_EQ(*counts.rbegin(), counts.size());
}

TEST_F(ThreadedWorker, ShuttingDownWakesThoseWhoWaitForABulkCopy) {
  const auto session = Open("session");
  FutureReply reply = Send(*session, R"(sequence: 1
      ops { buffer_alloc { buffer: 1 size: 8 } }
      ops { copy_in { buffer: 1 bulk: 1 } }
      ops { copy_out { buffer: 1 bulk: 2 } })");
  InThreads(3, [&](int thread) {
    if (thread == 0) {
      // Half of it, so that the copy has started and cannot end.
      EXPECT_OK(session->bulk().Upload(1, 0, absl::Cord("half"), NeverStop));
      return worker_->CloseAll();
    }
    const auto ignore = [](uint64_t, const absl::Cord&) {
      return absl::OkStatus();
    };
    EXPECT_TRUE(Fails(session->bulk().Download(2, 0, 8, ignore, NeverStop),
                      kAborted, "is over"));
  });
  EXPECT_TRUE(Fails(StatusOf(*reply.get()), v1::ERROR_REASON_SESSION_ENDED,
                    "shut down"));
}

}  // namespace
}  // namespace farshore::worker_test
