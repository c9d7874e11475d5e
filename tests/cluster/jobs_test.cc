// JobService and gangs, on real processes.

#include <csignal>
#include <future>
#include <map>
#include <set>

#include "client/cpp/bytes.h"
#include "common/hash/digest.h"
#include "tests/cluster/cluster.h"
#include "tests/cluster/large_job.h"
#include "tests/support/tasks.h"

namespace farshore {

namespace {

class ClusterJobs : public Cluster {
 protected:
  client::Jobs jobs() const {
    return Connect({.patience = absl::Minutes(2)}).jobs();
  }

  std::string Submit(const std::vector<v1::Task>& tasks,
                     std::string_view settings = "") const {
    auto request = Parse<v1::SubmitJobRequest>(settings);
    request.mutable_tasks()->Add(tasks.begin(), tasks.end());
    return jobs().Submit(request).value().job_id();
  }

  std::vector<v1::TaskResult> Finish(const std::string& id) const {
    EXPECT_OK(jobs().Wait(id));
    return jobs().Results(id).value();
  }

  // Tasks that each take the device for that long.
  static std::vector<v1::Task> Spins(int count, uint32_t milliseconds) {
    return std::vector(count, SpinTask(Cpu(), milliseconds));
  }

  bool Runs(const std::string& id) const {
    return Eventually([&] { return jobs().Get(id).value().sessions() > 0; });
  }

  uint32_t Done(const std::string& id) const {
    return jobs().Get(id).value().succeeded();
  }

  static v1::Device Cpu() {
    return Parse<v1::Device>("api: API_VULKAN cpu: true");
  }
};

TEST_F(ClusterJobs, TenThousandTasksOutliveTwoWorkersAndTheScheduler) {
  for (int i = 0; i < 4; ++i) AddWorker();
  RunLargeJob(Connect({.patience = absl::Minutes(2)}),
              {[&] { Kill(workers_.front()); },
               [&] {
                 Kill(*scheduler_);
                 StartScheduler(std::string(address()));
               },
               [&] { Kill(workers_.back()); }});
}

TEST_F(ClusterJobs, AFailureAmongQuickTasksIsOnlyItsOwnAndItsDependents) {
  AddWorker();
  std::vector<v1::Task> tasks;
  tasks.reserve(600);
  for (uint32_t n = 0; n < 600; ++n) tasks.push_back(AffineTask(Cpu(), 1, n));
  tasks[200].mutable_steps(0)->mutable_run()->mutable_args()->RemoveLast();
  tasks[300] = WildWriteTask(Cpu());
  tasks[350]
      .mutable_programs(0)
      ->mutable_sources(0)
      ->mutable_content()
      ->set_text("oops");
  tasks[400].mutable_buffers(0)->set_size(uint64_t{1} << 50);
  tasks[598].mutable_buffers(0)->mutable_data()->add_outputs()->set_task(200);
  tasks[599].mutable_buffers(0)->mutable_data()->add_outputs()->set_task(598);
  const std::map<uint32_t, v1::Verdict> failures = {
      {200, v1::VERDICT_INVALID},        {300, v1::VERDICT_FAULT},
      {350, v1::VERDICT_COMPILE_FAILED}, {400, v1::VERDICT_OUT_OF_MEMORY},
      {598, v1::VERDICT_SKIPPED},        {599, v1::VERDICT_SKIPPED}};
  const client::Jobs reader = jobs();
  // The second time, only the failures are not in the cache.
  for (const uint32_t cached : {0, 594}) {
    const std::string id = Submit(tasks);
    for (const v1::TaskResult& result : Finish(id)) {
      if (failures.contains(result.task())) {
        EXPECT_EQ(result.verdict(), failures.at(result.task()))
            << result.message();
      } else {
        EXPECT_EQ(FirstWord(reader, result), result.task()) << result.message();
      }
    }
    const v1::Job job = reader.Get(id).value();
    EXPECT_EQ(job.state(), v1::JOB_STATE_FAILED);
    EXPECT_EQ(job.failed(), 6);
    EXPECT_EQ(job.cached(), cached);
  }
}

TEST_F(ClusterJobs, ALostTaskRunsAgainAsOftenAsItsJobAllows) {
  AddWorker();
  const std::string id = Submit(Spins(1, kEndlessMilliseconds), "retries: 1");
  for (int lost = 0; lost < 2; ++lost) {
    // Its program, its buffer and its launch have each had a batch.
    ASSERT_TRUE(Eventually([&] {
      return std::ranges::any_of(
          Connect().ListSessions().value().sessions(),
          [&](const v1::Session& s) {
            return s.job_id() == id && s.next_sequence() == 4 &&
                   s.worker() == WorkerAt(workers_.back().address());
          });
    }));
    Kill(workers_.back());
    AddWorker();
  }
  const v1::TaskResult result = Finish(id).at(0);
  EXPECT_EQ(result.verdict(), v1::VERDICT_LOST);
  EXPECT_THAT(result.message(), HasSubstr("was lost"));
}

TEST_F(ClusterJobs, CancellingAndTheDeadlineStopRunningKernels) {
  const ServerProcess& worker = AddWorker();
  const std::string id = Submit(Spins(5, kEndlessMilliseconds));
  ASSERT_TRUE(Runs(id));
  EXPECT_TRUE(Fails(jobs().Release(id), kFailedPrecondition, "is running"));
  EXPECT_EQ(jobs().Cancel(id).value().state(), v1::JOB_STATE_CANCELLED);
  const std::string timed =
      Submit(Spins(5, kEndlessMilliseconds), "timeout { seconds: 1 }");
  EXPECT_EQ(jobs().Wait(timed).value().state(), v1::JOB_STATE_TIMED_OUT);
  EXPECT_TRUE(Eventually([&] { return ExecutorsOf(worker) == 0; }));

  StartScheduler(std::string(address()));
  const std::vector<v1::Job> listed = jobs().List().value();
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(listed[0].state(), v1::JOB_STATE_TIMED_OUT);
  EXPECT_EQ(listed[1].state(), v1::JOB_STATE_CANCELLED);
  EXPECT_EQ(listed[1].succeeded() + listed[1].failed(), 0);
}

TEST_F(ClusterJobs, JobsShareADeviceByPriorityAndWithSessions) {
  AddWorker({"--max-sessions", "1"});
  const std::string first = Submit(Spins(2000, 50), "no_cache: true");
  ASSERT_TRUE(Runs(first));
  const std::string second = Submit(Spins(2000, 50), "no_cache: true");
  ASSERT_TRUE(Eventually([&] { return Done(second) > 0; }));
  const uint32_t before = Done(first);
  EXPECT_TRUE(Eventually([&] { return Done(first) > before + 2; }));

  EXPECT_EQ(Tally(Connect(), "wait { seconds: 60 } exclusive: true")
                .AddAndRead()
                .value(),
            1);

  // This one takes longer than a turn.
  const std::string urgent =
      Submit(Spins(60, 100), "no_cache: true priority: 1");
  ASSERT_TRUE(Eventually([&] { return Done(urgent) > 0; }));
  const uint32_t others = Done(first) + Done(second);
  for (uint32_t seen = others; Done(urgent) < 58;
       seen = Done(first) + Done(second)) {
    ASSERT_EQ(seen, others);
    absl::SleepFor(absl::Milliseconds(50));
  }
}

TEST_F(ClusterJobs, SlowTasksBehindQuickOnesDoNotHoldADeviceTogether) {
  AddWorker({"--max-sessions", "1"});
  std::vector<v1::Task> tasks = Spins(1000, 0);
  tasks.resize(1200, SpinTask(Cpu(), 2000));
  const std::string mixed = Submit(tasks, "no_cache: true");
  ASSERT_TRUE(Eventually([&] { return Done(mixed) >= 1000; }));
  EXPECT_EQ(Finish(Submit({AffineTask(Cpu(), 1, 1)}, "priority: 1")).size(), 1);
  EXPECT_LT(Done(mixed), 1010);
}

TEST_F(ClusterJobs, ADrainCostsAJobNothing) {
  const std::string first = AddWorker().address();
  const std::string id = Submit(Spins(40, 50), "no_cache: true retries: 0");
  ASSERT_TRUE(Runs(id));
  EXPECT_EQ(Command({"drain", first}).code, 0);
  EXPECT_TRUE(Eventually(
      [&] { return !jobs().Get(id).value().waiting_for().empty(); }));
  AddWorker();
  EXPECT_EQ(jobs().Wait(id).value().succeeded(), 40);
}

TEST_F(ClusterJobs, ATaskGoesWhereItsInputIs) {
  for (int i = 0; i < 3; ++i) AddWorker();
  std::vector<v1::Task> tasks;
  for (int seed = 0; seed < 3; ++seed) {
    const std::string input = RandomBytes(8192, seed);
    v1::Task& task = tasks.emplace_back(AffineTask(Cpu(), 1, 1, input.size()));
    *task.mutable_buffers(0)->mutable_data()->mutable_content() =
        Connect().blobs().Upload(input).value();
  }
  const std::vector<v1::Device> devices = Connect().ListDevices().value();
  for (size_t i = 0; i < 3; ++i) {
    v1::Task there = tasks[i];
    there.mutable_device()->set_id(devices[2 - i].id());
    Finish(Submit({there}, "no_cache: true"));
  }
  for (size_t i = 0; i < 3; ++i) {
    ASSERT_TRUE(Eventually(
        [&] { return Connect().ListSessions().value().sessions().empty(); }));
    EXPECT_EQ(Finish(Submit({tasks[i]}, "no_cache: true")).at(0).device(),
              devices[2 - i].id());
  }
}

TEST_F(ClusterJobs, OutputsAreKeptUntilTheyAreReleased) {
  const std::vector<std::string> small_store = {"--blob-capacity", "8MiB"};
  StartScheduler("127.0.0.1:0", small_store);
  AddWorker();
  const std::vector tasks = {AffineTask(Cpu(), 1, 7, 1 << 20)};
  const std::string id = Submit(tasks);
  const v1::TaskResult result = Finish(id).at(0);
  const auto churn = [&](uint64_t seed) {
    for (int i = 0; i < 10; ++i) {
      const std::string filler = RandomBytes(kMiB, seed + i);
      ASSERT_OK(Connect().blobs().Upload(filler));
    }
  };
  StartScheduler(std::string(address()), small_store);
  churn(100);
  EXPECT_EQ(FirstWord(jobs(), result), 7);
  ASSERT_OK(jobs().Release(id));
  churn(200);
  EXPECT_TRUE(Fails(jobs().Read(result.outputs(0)), kNotFound));
  const v1::TaskResult again = Finish(Submit(tasks)).at(0);
  EXPECT_FALSE(again.cached());
  EXPECT_EQ(FirstWord(jobs(), again), 7);
}

TEST_F(ClusterJobs, ABadSubmitIsRefusedAndAResendIsTheSameJob) {
  AddWorker();
  const struct {
    std::string request;
    absl::StatusCode code;
    std::string_view why;
  } cases[] = {
      {"", kInvalidArgument, "either `tasks`"},
      {"tasks {} retries: 101", kInvalidArgument, "retries"},
      {"tasks {} tasks { steps { run { program: 1 } } }", kInvalidArgument,
       "task 1: step 0: there is no program 1"},
      {"tasks { outputs { buffer: 1 } }", kInvalidArgument, "no buffer 1"},
      {"tasks { buffers { data { outputs {} } } }", kInvalidArgument,
       "no earlier one"},
      {"tasks { buffers { size: 8 } outputs { buffer: 1 } } tasks { buffers { "
       "size: 4 data { outputs {} } } }",
       kInvalidArgument, "smaller than the outputs"},
      {"tasks { buffers { size: 3 } steps { compare { buffer: 1 dtype: "
       "DTYPE_INT16 } } }",
       kInvalidArgument, "no whole number"},
      {absl::StrCat("tasks { buffers { data { content { digest: '",
                    Digest::Of("absent").Hex(), "' } } } }"),
       kNotFound, "there is no blob"},
      {absl::StrCat(
           "stored_tasks { digest: '",
           Connect().blobs().UploadWhole(std::string_view("\xFF")).value(),
           "' }"),
       kInvalidArgument, "no serialised TaskList"},
      {"tasks { device { api: API_CUDA } }", kFailedPrecondition, "api: cuda"}};
  for (const auto& c : cases) {
    EXPECT_TRUE(Fails(jobs().Submit(Parse<v1::SubmitJobRequest>(c.request)),
                      c.code, c.why))
        << c.request;
  }
  EXPECT_THAT(jobs().List().value(), IsEmpty());

  const std::string id = Submit({{}}, "request_id: 'r'");
  StartScheduler(std::string(address()));
  EXPECT_EQ(Submit({{}}, "request_id: 'r'"), id);
  EXPECT_TRUE(Fails(jobs().Submit(Parse<v1::SubmitJobRequest>(
                        "tasks {} tasks {} request_id: 'r'")),
                    kAlreadyExists));
}

TEST_F(Cluster, TwoGangsThatEachNeedMostOfTheClusterBothFinish) {
  for (int i = 0; i < 4; ++i) AddWorker();
  const auto each =
      Parse<v1::OpenSessionRequest>("exclusive: true wait { seconds: 60 }");
  // Passes a word around the gang.
  const auto relay = [&](uint32_t word) {
    std::vector<client::Session> gang = Connect().OpenGang(3, each).value();
    std::set<std::string> workers;
    std::vector<client::Buffer> buffers;
    for (client::Session& session : gang) {
      workers.insert(session.device().worker());
      buffers.push_back(session.Allocate(4));
    }
    EXPECT_EQ(workers.size(), 3);
    EXPECT_OK(gang[0].Write(buffers[0], std::vector{word}));
    for (int i = 1; i < 3; ++i) {
      gang[i].Import(buffers[i], gang[i - 1].Export(buffers[i - 1]).value());
    }
    return gang[2].Read<uint32_t>(buffers[2]).value().at(0);
  };
  std::optional blocker = Connect().OpenGang(2, each).value();
  auto first = std::async(std::launch::async, relay, 1);
  auto second = std::async(std::launch::async, relay, 2);
  ASSERT_TRUE(Eventually(
      [&] { return Connect().ListSessions().value().queued() == 2; }));
  EXPECT_EQ(Connect().ListSessions().value().sessions_size(), 2);
  blocker.reset();
  EXPECT_EQ(first.get(), 1);
  EXPECT_EQ(second.get(), 2);

  EXPECT_TRUE(
      Fails(Connect().OpenGang(5, each), kFailedPrecondition, "only 4 match"));
  const auto named = Parse<v1::OpenSessionRequest>("request_id: 'r'");
  const auto gang = Connect().OpenGang(2, named).value();
  EXPECT_EQ(Connect().OpenGang(2, named).value().at(1).id(), gang[1].id());
}

}  // namespace

}  // namespace farshore
