// The scheduler in a simulation: its workers and its clock are fakes.

#include "scheduler/scheduler.h"

#include <atomic>
#include <future>
#include <random>
#include <set>

#include "absl/strings/match.h"
#include "google/protobuf/text_format.h"
#include "protocol/errors.h"
#include "scheduler/jobs/jobs.h"
#include "scheduler/recovery/session_reconciler.h"
#include "storage/blobs/directory_store.h"
#include "storage/catalog/sqlite_catalog.h"
#include "tests/support/testing.h"
#include "tests/unit/simulated_cluster.h"

namespace farshore {

namespace {

class Scheduling : public testing::Test {
 protected:
  using Opened = absl::StatusOr<v1::OpenSessionResponse>;

  Scheduling() { scheduler_ = Restarted(); }

  // One piece of hardware with 100 bytes, as a device for each of `devices`.
  std::shared_ptr<SimulatedWorker> Join(
      const std::string& id,
      const std::vector<std::string>& devices = {"api: API_CUDA"},
      std::string_view more = "") {
    auto request = Parse<internal::v1::RegisterRequest>(
        absl::StrCat("max_sessions: 4 ", more));
    request.mutable_worker()->set_id(id);
    request.mutable_worker()->set_address(id + ":1");
    for (const std::string& text : devices) {
      v1::Device& device = *request.mutable_worker()->add_devices() =
          Parse<v1::Device>(text + " memory: 100");
      device.set_id(absl::StrCat(id, "/", device.api()));
      device.set_worker(id);
    }
    auto link = std::make_shared<SimulatedWorker>(id, *blobs_);
    scheduler_->workers().Register(request, link);
    return link;
  }

  Opened Open(std::string_view text = "") {
    return scheduler_->opener().Open(
        kDefaultTenant, Parse<v1::OpenSessionRequest>(text), NeverStop);
  }
  std::string WorkerFor(std::string_view text = "") {
    return Open(text).value().device().worker();
  }
  std::unique_ptr<Scheduler> Restarted() {
    if (scheduler_) EXPECT_OK(scheduler_->catalog().Flush());
    return Scheduler::Create(
               *catalog_, *blobs_,
               {.clock = [this] { return absl::FromUnixSeconds(seconds_); }})
        .value();
  }

  uint32_t Queued() {
    return scheduler_->sessions().List(kDefaultTenant, {}).queued();
  }

  // Returns once the open is in the queue.
  std::future<Opened> Queue(const std::string& text) {
    const uint32_t before = Queued();
    auto opened = std::async(std::launch::async, [this, text] {
      return Open(text + " wait { seconds: 5 }");
    });
    EXPECT_TRUE(Eventually([&] { return Queued() > before; }));
    return opened;
  }

  void Pass(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      ++seconds_;
      scheduler_->Tick();
    }
  }

  std::atomic<int> seconds_ = 0;
  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::unique_ptr<DirectoryStore> blobs_ =
      DirectoryStore::Open({.path = folder_.path(), .capacity = kGiB}).value();
  const std::unique_ptr<SqlCatalog> catalog_ =
      OpenSqliteCatalog(":memory:").value();
  std::unique_ptr<Scheduler> scheduler_;
};

TEST_F(Scheduling, ASelectorPicksAndAMismatchListsWhatThereIs) {
  Join("a", {"api: API_CUDA name: 'NVIDIA H100' architecture: 'sm_90'"});
  Join("b",
       {"api: API_VULKAN name: 'Radeon' labels { key: 'rack' value: '7' }"});
  EXPECT_EQ(WorkerFor("device { name: 'h100' }"), "a");
  EXPECT_EQ(WorkerFor("device { architecture: 'sm_90' }"), "a");
  EXPECT_EQ(WorkerFor("device { api: API_VULKAN }"), "b");
  EXPECT_EQ(WorkerFor("device { labels { key: 'rack' value: '7' } }"), "b");
  EXPECT_TRUE(
      Fails(Open("device { api: API_VULKAN name: 'h100' } wait { seconds: 5 }"),
            kFailedPrecondition, "the cluster has NVIDIA H100"));
}

TEST_F(Scheduling, SessionsSpreadOverGpusBeforeAnyGoesToACpu) {
  Join("cpu", {"api: API_VULKAN cpu: true"});
  Join("a");
  Join("b");
  std::string order;
  for (int i = 0; i < 9; ++i) order += WorkerFor();
  EXPECT_EQ(order, "ababababcpu");
}

TEST_F(Scheduling, AWorseKindOfDeviceIsTakenOnlyOnceTheBetterAreFull) {
  Join("i", {"api: API_VULKAN integrated: true"});
  Join("v", {"api: API_VULKAN"});
  Join("c", {"api: API_CUDA", "api: API_VULKAN"});
  std::string order;
  for (int i = 0; i < 9; ++i) order += WorkerFor();
  EXPECT_EQ(order, "ccccvvvvi");
}

TEST_F(Scheduling, AGangPassesOverAnEmptierIntegratedGpu) {
  Join("a", {"api: API_VULKAN"});
  Join("b", {"api: API_VULKAN"});
  Join("i", {"api: API_VULKAN integrated: true"});
  for (int gang = 0; gang < 2; ++gang) {
    const v1::OpenGangResponse opened =
        scheduler_->opener()
            .OpenGang(kDefaultTenant, Parse<v1::OpenGangRequest>("count: 2"),
                      NeverStop)
            .value();
    EXPECT_EQ(opened.sessions(0).device().worker(), "a");
    EXPECT_EQ(opened.sessions(1).device().worker(), "b");
  }
}

TEST_F(Scheduling, AJobLeavesWorseKindsOfDeviceToTheTasksThatNeedThem) {
  Join("i", {"api: API_VULKAN integrated: true"});
  Join("v", {"api: API_VULKAN"});
  Join("c");
  const auto jobs = Jobs::Create(*scheduler_, *catalog_).value();
  for (const auto& [task, device] : {std::pair("", "c/1"),
                                     {"device { api: API_VULKAN }", "v/2"},
                                     {"device { worker: 'i' }", "i/2"}}) {
    auto request = Parse<v1::SubmitJobRequest>("no_cache: true");
    for (int i = 0; i < 100; ++i) *request.add_tasks() = Parse<v1::Task>(task);
    v1::ListResultsRequest list;
    list.set_job_id(jobs->Submit(kDefaultTenant, request).value().job_id());
    ASSERT_EQ(jobs->Get(kDefaultTenant, list.job_id(), absl::Minutes(1))
                  .value()
                  .succeeded(),
              100);
    std::set<std::string> devices;
    for (const auto all = jobs->ListResults(kDefaultTenant, list).value();
         const v1::TaskResult& result : all.results()) {
      devices.insert(result.device());
    }
    EXPECT_THAT(devices, ElementsAre(device));
  }
}

TEST_F(Scheduling, ATerminatedSessionKeepsItsRoomUntilItsWorkerIsTold) {
  Join("a");
  v1::TerminateSessionRequest request;
  request.set_session_id(Open("memory: 100").value().session_id());
  std::future<Opened> queued = Queue("memory: 100");
  ASSERT_OK(
      scheduler_->sessions().Terminate(kDefaultTenant, request, "me", [&] {
        scheduler_->Tick();
        EXPECT_EQ(Queued(), 1);
      }));
  EXPECT_OK(queued.get());
}

TEST_F(Scheduling, AnIdleClientLearnsDaysLaterWhyItsSessionWasTerminated) {
  Join("a");
  auto request = Parse<v1::TerminateSessionRequest>("reason: 'a hog'");
  request.set_session_id(Open().value().session_id());
  const std::string closed = Open().value().session_id();
  scheduler_->sessions().End(closed, "it was closed");
  ASSERT_OK(
      scheduler_->sessions().Terminate(kDefaultTenant, request, "me", [] {}));
  scheduler_ = Restarted();
  const auto find_after = [&](absl::Duration time, const std::string& id) {
    seconds_ += absl::ToInt64Seconds(time);
    Pass(2 * absl::ToInt64Seconds(kWorkerSilence));
    return scheduler_->sessions().Find(kDefaultTenant, id);
  };
  EXPECT_TRUE(Fails(find_after(absl::Hours(1), closed), kNotFound));
  EXPECT_TRUE(Fails(find_after(absl::Hours(70), request.session_id()),
                    kFailedPrecondition, "it was closed by me: a hog"));
  EXPECT_TRUE(
      Fails(find_after(absl::Hours(1), request.session_id()), kNotFound));
}

TEST_F(Scheduling, AReservationTakesMemoryFromEachDeviceOfItsHardware) {
  Join("a", {"api: API_CUDA", "api: API_VULKAN"});
  Join("b");
  ASSERT_OK(Open("memory: 60 device { id: 'a/1' }"));
  ASSERT_OK(Open("exclusive: true device { id: 'b/1' }"));
  internal::v1::Overview overview;
  scheduler_->Survey(overview);
  std::vector<std::string> devices;
  for (const auto& device : overview.devices()) {
    devices.push_back(absl::StrCat(device.id(), " ", device.memory_reserved(),
                                   " ", device.memory_taken()));
  }
  EXPECT_THAT(devices, ElementsAre("a/1 60 60", "a/2 0 60", "b/1 100 100"));
}

TEST_F(Scheduling, ALostWorkerIsNamedUntilItJoinsAgain) {
  const auto lost = [&] {
    std::string text;
    for (const auto listed = scheduler_->workers().ListWorkers();
         const v1::LostWorker& worker : listed.lost()) {
      absl::StrAppend(&text, worker.id(), ": ", worker.reason(), ";");
    }
    return text;
  };
  const int silence = absl::ToInt64Seconds(kWorkerSilence);
  Join("a");
  Pass(silence + 1);
  EXPECT_EQ(lost(), "a: it was silent for 8s;");
  Join("a");
  EXPECT_EQ(lost(), "");
  for (int i = 0; i < 2; ++i) ASSERT_OK(Open());
  scheduler_ = Restarted();
  Pass(silence + 1);
  EXPECT_EQ(lost(),
            "a: it did not come back after the scheduler's restart or "
            "failover;");
}

TEST_F(Scheduling, JobsAreListedByPageForOneTenantOrForAll) {
  for (const std::string_view id : {"1", "2", "3", "4", "5"}) {
    auto job =
        Parse<internal::v1::StoredJob>("info { state: JOB_STATE_CANCELLED }");
    job.set_tenant(id == "2" || id == "5" ? "a" : "b");
    job.mutable_info()->set_job_id(id);
    *job.mutable_info()->mutable_end_time() = ToTimestamp(absl::Now());
    ASSERT_OK(catalog_->Commit({.jobs = {job}}, absl::Now()));
  }
  const auto jobs = Jobs::Create(*scheduler_, *catalog_).value();
  const auto pages = [&](const Tenant& tenant, std::string_view more) {
    auto request =
        Parse<v1::ListJobsRequest>(absl::StrCat("page_size: 2 ", more));
    std::string text;
    do {
      const v1::ListJobsResponse page = jobs->List(tenant, request);
      for (const v1::Job& job : page.jobs())
        text += job.tenant() + job.job_id();
      text += "|";
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return text;
  };
  EXPECT_EQ(pages("a", ""), "a5a2|");
  EXPECT_EQ(pages("b", ""), "b4b3|b1|");
  EXPECT_EQ(pages("c", ""), "|");
  EXPECT_EQ(pages("c", "all_tenants: true"), "a5b4|b3a2|b1|");
  EXPECT_EQ(jobs->CountOutside("a"), 3);
}

TEST_F(Scheduling, AJobThatAnEarlierReleaseReleasedGetsItsFailuresBack) {
  std::vector<v1::TaskResult> results(
      kMaxPageSize + 1, Parse<v1::TaskResult>("verdict: VERDICT_SUCCEEDED"));
  results.back() =
      Parse<v1::TaskResult>("verdict: VERDICT_WRONG message: 'off'");
  JobCatalog::Change change{.jobs = {Parse<internal::v1::StoredJob>(
                                "tenant: 'a' info { job_id: 'j' state: "
                                "JOB_STATE_FAILED released: true "
                                "succeeded: 1000 failed: 1 }")}};
  *change.jobs[0].mutable_info()->mutable_end_time() = ToTimestamp(absl::Now());
  for (uint32_t place = 0; place < results.size(); ++place) {
    change.results.push_back({"j", place, &results[place]});
  }
  ASSERT_OK(catalog_->Commit(change, absl::Now()));
  internal::v1::Overview overview;
  Jobs::Create(*scheduler_, *catalog_).value()->Survey(overview);
  ASSERT_EQ(overview.jobs(0).failures_size(), 1);
  EXPECT_EQ(overview.jobs(0).failures(0).message(), "off");
  // So that the next start reads none of its results.
  EXPECT_EQ(catalog_->LoadJobs().value().at(0).failures_size(), 1);
}

constexpr const char* kFirstCublas =
    "api: API_CUDA libraries: 'cuBLAS 1' limits { multiprocessors: 132 }";
constexpr const char* kSecondCublas =
    "api: API_CUDA libraries: 'cuBLAS 2' limits { multiprocessors: 132 }";
constexpr const char* kFirstCublasOnLess =
    "api: API_CUDA libraries: 'cuBLAS 1' limits { multiprocessors: 114 }";

TEST_F(Scheduling, OnlyAReplayOfProductsWaitsForTheSameLibraries) {
  const auto first = Join("a", {kFirstCublas});
  SessionReconciler reconciler(*scheduler_);
  const auto open_and_run = [&](std::string_view operation) {
    std::string id = Open("recoverable: true max_replay { seconds: 600 }")
                         .value()
                         .session_id();
    EXPECT_OK(reconciler.FindRecoverable(kDefaultTenant, id)
                  .value()
                  ->SubmitAndWait(
                      Parse<v1::SubmitRequest>(absl::StrCat(
                          "sequence: 1 ops { copy_out {} } ops { tensor_op { "
                          "name: '",
                          operation, "' } }")),
                      NeverStop));
    return id;
  };
  const std::string sum = open_and_run("Add");
  const std::string product = open_and_run("BatchMatMulV2");
  const std::string convolution = open_and_run("Conv2DBackpropInput");
  const std::string saved = open_and_run("MatMul");
  ASSERT_OK(reconciler.FindRecoverable(kDefaultTenant, saved)
                .value()
                ->Save(NeverStop));
  Join("b", {kSecondCublas});
  Join("c", {kFirstCublasOnLess});
  Join("d");
  first->Kill();
  Pass(2);
  const auto state_of = [&](const std::string& id) {
    reconciler.Tick();
    return scheduler_->sessions().Describe(kDefaultTenant, id).value();
  };
  for (const std::string& id : {sum, saved}) {
    EXPECT_TRUE(Eventually([&] { return !state_of(id).worker().empty(); }));
  }
  for (const std::string& id : {product, convolution}) {
    EXPECT_TRUE(Eventually([&] {
      return absl::StrContains(state_of(id).waiting_for(),
                               "cuBLAS 1 on 132 multiprocessors");
    }));
  }
  Join("e", {kFirstCublas});
  for (const std::string& id : {product, convolution}) {
    EXPECT_TRUE(Eventually([&] { return state_of(id).worker() == "e"; }));
  }
}

TEST_F(Scheduling, AMoveChangesTheLibrariesThatAReplayNeeds) {
  Join("a", {kFirstCublas});
  const std::string id = Open("recoverable: true").value().session_id();
  Join("b", {kSecondCublas});
  ASSERT_OK(scheduler_->ownership().Reserve(id, "a"));
  ASSERT_OK(scheduler_->ownership().CommitMove(id));
  scheduler_ = Restarted();
  Join("c", {kFirstCublas});
  Join("d", {kSecondCublas});
  EXPECT_EQ(scheduler_->ownership()
                .Reserve(id, "", /*same_numerics=*/true)
                .value()
                .worker,
            "d");
}

TEST_F(Scheduling, ACachedResultIsOnlyForTheSameLibraries) {
  std::set<std::string> keys;
  for (const char* device :
       {"api: API_CUDA", kFirstCublas, kSecondCublas, kFirstCublasOnLess,
        "api: API_VULKAN",
        "api: API_VULKAN limits { matrix_shapes { dtype: DTYPE_FLOAT16 } }"}) {
    keys.insert(ReadyTask().CacheKey(Parse<v1::Device>(device)).Hex());
  }
  EXPECT_EQ(keys.size(), 6);
}

TEST_F(Scheduling, ADrainSaysWhyASessionPinnedItself) {
  Join("a");
  const std::string id = Open().value().session_id();
  ASSERT_OK(
      scheduler_->workers().Heartbeat(Parse<internal::v1::HeartbeatRequest>(
          absl::StrCat("worker: 'a' sessions { session_id: '", id,
                       "' epoch: 1 pinned_reason: 'it calls malloc' }"))));
  auto drain = Parse<v1::DrainWorkerRequest>("worker: 'a'");
  EXPECT_THAT(
      scheduler_->workers().Drain(drain).value().sessions(0).waiting_for(),
      HasSubstr("it calls malloc"));
  drain.set_end_pinned(true);
  ASSERT_OK(scheduler_->workers().Drain(drain));
  EXPECT_TRUE(Fails(scheduler_->sessions().Find(kDefaultTenant, id),
                    kFailedPrecondition, "it calls malloc"));
}

TEST_F(Scheduling, AShutdownNamesTheSessionsThatItLoses) {
  Join("a");
  const std::string id = Open("recoverable: true").value().session_id();
  ASSERT_OK(scheduler_->ownership().SetAhead(id, true));
  EXPECT_OK(scheduler_->Shutdown());
  scheduler_->ownership().Vacate(id, "its worker was lost", /*for_good=*/false);
  EXPECT_TRUE(Fails(scheduler_->Shutdown(), kDataLoss, id));
}

TEST_F(Scheduling, BudgetsAndExclusivenessCoverBothApisOfOneGpu) {
  Join("a", {"api: API_CUDA", "api: API_VULKAN"});
  const std::string first =
      Open("device { api: API_CUDA } memory: 60").value().session_id();
  EXPECT_TRUE(Fails(Open("device { api: API_VULKAN } memory: 41"),
                    kResourceExhausted, "set `wait`"));
  EXPECT_TRUE(Fails(Open("memory: 101 wait { seconds: 5 }"), kResourceExhausted,
                    "largest matching device"));
  EXPECT_TRUE(Fails(Open("exclusive: true"), kResourceExhausted));
  scheduler_->sessions().End(first, "it was closed");
  ASSERT_OK(Open("device { api: API_VULKAN } exclusive: true"));
  EXPECT_TRUE(Fails(Open("device { api: API_CUDA }"), kResourceExhausted));
}

TEST_F(Scheduling, AWaitingOpenIsNotStarvedByLaterOnes) {
  Join("a");
  const std::string first = Open().value().session_id();
  auto exclusive = Queue("exclusive: true");
  auto later = Queue("");
  scheduler_->sessions().End(first, "it was closed");
  const std::string second = exclusive.get().value().session_id();
  EXPECT_EQ(Queued(), 1);
  scheduler_->sessions().End(second, "it was closed");
  EXPECT_OK(later.get());
}

TEST_F(Scheduling, AWaitEndsAtItsDeadlineOrWhenAWorkerJoins) {
  auto overdue = Queue("");
  Pass(4);
  auto served = Queue("");
  Pass(2);
  EXPECT_TRUE(Fails(overdue.get(), kResourceExhausted, "no workers"));
  Join("a");
  EXPECT_OK(served.get());
}

TEST_F(Scheduling, AParkedSessionEndsAfterItsTime) {
  Join("a");
  const std::string id =
      Open("recoverable: true lease { seconds: 1 }").value().session_id();
  const auto listed = [&] {
    return scheduler_->sessions().List(kDefaultTenant, {}).sessions();
  };
  // Its worker is lost, so it needs no checkpoint.
  Pass(static_cast<int>(kParkingTime / absl::Seconds(1)));
  EXPECT_TRUE(listed().at(0).parked());
  Pass(2);
  EXPECT_THAT(
      scheduler_->sessions().Describe(kDefaultTenant, id).value().end_reason(),
      HasSubstr("parked for 72h"));
}

TEST_F(Scheduling, AResentOpenKeepsItsPlaceAndItsDeadline) {
  Join("a");
  const std::string holder = Open("exclusive: true").value().session_id();
  const auto broken = [&](const std::string& text) {
    return scheduler_->opener().Open(
        kDefaultTenant,
        Parse<v1::OpenSessionRequest>(text + " wait { seconds: 5 }"),
        [] { return true; });
  };
  const std::string first = "exclusive: true request_id: 'first'";
  EXPECT_TRUE(Fails(broken(first), kCancelled));
  EXPECT_TRUE(Fails(broken("request_id: 'late'"), kCancelled));
  Pass(2);
  std::future<Opened> second = Queue("exclusive: true");
  std::future<Opened> resent = Queue(first);
  scheduler_->sessions().End(holder, "done");
  EXPECT_OK(resent.get());
  Pass(4);
  EXPECT_TRUE(Fails(broken("request_id: 'late'"), kResourceExhausted));
  Pass(2);
  EXPECT_TRUE(Fails(second.get(), kResourceExhausted));
}

TEST_F(Scheduling, ASilentWorkerIsLostWithItsSessions) {
  Join("a");
  const std::string id = Open().value().session_id();
  const auto beat = Parse<internal::v1::HeartbeatRequest>(
      absl::StrCat("worker: 'a' sessions { session_id: '", id, "' epoch: 1 }"));
  Pass(7);
  ASSERT_OK(scheduler_->workers().Heartbeat(beat));
  Pass(7);
  EXPECT_OK(scheduler_->sessions().Find(kDefaultTenant, id));
  EXPECT_TRUE(Fails(scheduler_->sessions().Find("other", id), kNotFound));
  Pass(2);
  EXPECT_TRUE(Fails(scheduler_->sessions().Find(kDefaultTenant, id),
                    kFailedPrecondition, "silent"));

  // Clients may have heard that the session ended, so it does not come back.
  EXPECT_TRUE(Fails(scheduler_->workers().Heartbeat(beat), kNotFound));
  Join("a", {"api: API_CUDA"},
       absl::StrCat("sessions { session_id: '", id,
                    "' tenant: 'default' device: 'a/1' epoch: 1 }"));
  EXPECT_THAT(scheduler_->workers()
                  .Heartbeat(beat)
                  .value()
                  .discard()
                  .at(0)
                  .end_reason(),
              HasSubstr("silent"));
  Pass(601);
  EXPECT_TRUE(
      Fails(scheduler_->sessions().Find(kDefaultTenant, id), kNotFound));
}

TEST_F(Scheduling, AnUnknownCopyIsTakenUpOnlyAfterARestartAndNeverFrozen) {
  const auto joins_with = [&](const std::string& worker,
                              std::string_view more) {
    Join(worker, {"api: API_CUDA"},
         absl::StrCat("sessions { session_id: '", worker,
                      "' tenant: 'default' device: '", worker,
                      "/1' epoch: 1 } ", more));
    return scheduler_->sessions().Find(kDefaultTenant, worker).ok();
  };
  EXPECT_FALSE(joins_with("a", ""));
  scheduler_ = Restarted();
  EXPECT_FALSE(joins_with("b", "frozen: 'b'"));
  EXPECT_TRUE(joins_with("c", ""));
}

TEST_F(Scheduling, ADrainOutlastsItsWorkersSilenceAndAShutdownIsNotUndone) {
  Join("a");
  ASSERT_OK(scheduler_->workers().Drain(
      Parse<v1::DrainWorkerRequest>("worker: 'a'")));
  Pass(20);
  ASSERT_EQ(scheduler_->workers().ListWorkers().workers_size(), 0);
  Join("a");
  EXPECT_TRUE(scheduler_->workers().ListWorkers().workers(0).draining());

  ASSERT_OK(scheduler_->workers().Heartbeat(
      Parse<internal::v1::HeartbeatRequest>("worker: 'a' draining: true")));
  EXPECT_TRUE(Fails(scheduler_->workers().Drain(Parse<v1::DrainWorkerRequest>(
                        "worker: 'a' undo: true")),
                    kFailedPrecondition, "shutting down"));
}

TEST_F(Scheduling, ASessionThatLostItsDeviceGoesBeforeAnyOpen) {
  Join("a");
  const std::string id =
      Open("exclusive: true recoverable: true").value().session_id();
  auto queued = Queue("");
  scheduler_->ownership().Vacate(id, "its kernel faulted", /*for_good=*/false);
  Pass(1);
  EXPECT_EQ(Queued(), 1);
  EXPECT_TRUE(Fails(Open(), kResourceExhausted));
  EXPECT_OK(scheduler_->ownership().Reserve(id, ""));
  scheduler_->sessions().End(id, "it was closed");
  EXPECT_OK(queued.get());
}

TEST_F(Scheduling, ItsOwnStallIsNoWorkersSilence) {
  Join("a");
  seconds_ += 100;
  Pass(5);
  EXPECT_EQ(scheduler_->workers().ListWorkers().workers_size(), 1);
  Pass(5);
  EXPECT_EQ(scheduler_->workers().ListWorkers().workers_size(), 0);
}

TEST_F(Scheduling, AfterARestartUnknownSessionsMayYetComeBack) {
  scheduler_ = Restarted();
  Scheduler& restarted = *scheduler_;
  EXPECT_TRUE(
      Fails(restarted.sessions().Find(kDefaultTenant, "0123456789abcdef"),
            kUnavailable));
  EXPECT_TRUE(Fails(restarted.opener().Open(kDefaultTenant, {}, NeverStop),
                    kUnavailable));
  EXPECT_TRUE(Fails(restarted.sessions().Find(kDefaultTenant, "never an id"),
                    kNotFound));
  seconds_ += 8;
  EXPECT_TRUE(
      Fails(restarted.sessions().Find(kDefaultTenant, "0123456789abcdef"),
            kNotFound));
}

TEST_F(Scheduling, ARestartKeepsSessionsTheirEndsAndDrains) {
  Join("a");
  Join("b");
  const std::string kept =
      Open("device { worker: 'a' } request_id: 'r'").value().session_id();
  const std::string closed =
      Open("device { worker: 'a' }").value().session_id();
  const std::string orphan =
      Open("device { worker: 'b' }").value().session_id();
  const internal::v1::SessionSpec spec =
      scheduler_->sessions().Find(kDefaultTenant, kept).value().spec;
  scheduler_->sessions().End(closed, "it was closed");
  ASSERT_OK(scheduler_->workers().Drain(
      Parse<v1::DrainWorkerRequest>("worker: 'a'")));

  scheduler_ = Restarted();
  EXPECT_EQ(scheduler_->sessions().List(kDefaultTenant, {}).sessions_size(), 2);
  EXPECT_TRUE(
      IsMoved(scheduler_->sessions().Find(kDefaultTenant, kept).status()));
  EXPECT_TRUE(Fails(scheduler_->sessions().Find(kDefaultTenant, closed),
                    kFailedPrecondition, "closed"));
  std::string text;
  ASSERT_TRUE(google::protobuf::TextFormat::PrintToString(spec, &text));
  Join("a", {"api: API_CUDA"}, "sessions { " + text + " }");
  EXPECT_EQ(Open("device { worker: 'a' } request_id: 'r'")
                .value()
                .direct_credential(),
            spec.credential());
  EXPECT_TRUE(scheduler_->workers().ListWorkers().workers(0).draining());
  Pass(8);
  EXPECT_OK(scheduler_->sessions().Find(kDefaultTenant, kept));
  EXPECT_TRUE(Fails(scheduler_->sessions().Find(kDefaultTenant, orphan),
                    kFailedPrecondition, "lost while the scheduler was away"));
}

TEST_F(Scheduling, AnOpenPassesOverAWorkerThatIsGone) {
  Join("a")->Kill();
  Join("b");
  EXPECT_EQ(WorkerFor(), "b");
  Pass(2);
  EXPECT_EQ(scheduler_->workers().ListWorkers().workers_size(), 1);
}

TEST_F(Scheduling, RandomOpensAndClosesNeverOverbookAndPagesListAll) {
  for (const char* id : {"a", "b", "c"}) {
    Join(id, {"api: API_CUDA", "api: API_VULKAN"});
  }
  std::mt19937 random(3);
  std::vector<std::string> living;
  int refused = 0;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 5 < 2 && !living.empty()) {
      std::swap(living[random() % living.size()], living.back());
      scheduler_->sessions().End(living.back(), "it was closed");
      living.pop_back();
    } else if (const Opened opened = Open(
                   absl::StrCat("memory: ", random() % 60,
                                " exclusive: ", random() % 8 == 0 ? 1 : 0));
               opened.ok()) {
      living.push_back(opened->session_id());
    } else {
      ++refused;
    }

    std::map<std::string, std::vector<v1::Session>> by_worker;
    size_t listed = 0;
    auto request = Parse<v1::ListSessionsRequest>("page_size: 2");
    do {
      const v1::ListSessionsResponse page =
          scheduler_->sessions().List(kDefaultTenant, request);
      for (const v1::Session& session : page.sessions()) {
        by_worker[session.worker()].push_back(session);
      }
      listed += page.sessions_size();
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    ASSERT_EQ(listed, living.size());
    for (const auto& [worker, sessions] : by_worker) {
      uint64_t memory = 0;
      for (const v1::Session& session : sessions) {
        memory += session.memory_budget();
        ASSERT_LE(sessions.size(), session.exclusive() ? 1 : 4);
      }
      ASSERT_LE(memory, 100);
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 1000);
}

}  // namespace

}  // namespace farshore
