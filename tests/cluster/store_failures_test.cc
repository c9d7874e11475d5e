// Clusters on PostgreSQL and S3, while those and the leader fail.

#include <csignal>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "common/clock.h"
#include "tests/cluster/cluster.h"
#include "tests/cluster/large_job.h"
#include "tests/support/stores.h"

namespace farshore {

namespace {

// A recoverable session that its checkpoint could bring back, and a database
// that has just gone.
class StoresOutage : public Cluster {
 protected:
  StoresOutage() {
    StartScheduler("127.0.0.1:0", {"--catalog", url_});
    AddWorker();
    session_.emplace(address(),
                     Parse<v1::OpenSessionRequest>("recoverable: true"));
    Postgres().Crash();
  }

  void RestartAndExpectClosed() {
    StartScheduler(std::string(address()), {"--catalog", url_});
    AddWorker();
    EXPECT_TRUE(Eventually([&] {
      return session_->Get().value_or(v1::Session()).end_reason() ==
             "it was closed";
    }));
    EXPECT_THAT(Connect().ListSessions().value().sessions(), IsEmpty());
  }

  const std::string url_ = Postgres().NewUrl();
  std::optional<RawSession> session_;
};

TEST_F(StoresOutage, ACloseIsStoredOnceTheDatabaseIsBack) {
  EXPECT_TRUE(Fails(session_->Close(), kUnavailable, "catalog"));
  EXPECT_EQ(ExecutorsOf(workers_.front()), 0);
  Postgres().Start();
  const std::unique_ptr<SharedDatabase> database = JoinDatabase(url_);
  EXPECT_TRUE(Eventually([&] {
    return database
        ->Read({"SELECT record FROM sessions"},
               [](std::string_view row) {
                 return absl::StrContains(row, "it was closed");
               })
        .ok();
  }));
  Kill(*scheduler_);
  Kill(workers_.front());
  RestartAndExpectClosed();
}

TEST_F(StoresOutage, TheWorkerRemembersACloseThatWasNeverStored) {
  EXPECT_TRUE(Fails(session_->Close(), kUnavailable, "catalog"));
  scheduler_->process().Signal(SIGTERM);
  EXPECT_EQ(scheduler_->process().Wait().code, 1);
  Postgres().Start();
  RestartAndExpectClosed();
  EXPECT_OK(session_->Close());
}

class StoresFrozen : public Cluster {
 protected:
  StoresFrozen() {
    StartScheduler("127.0.0.1:0", {"--catalog", Postgres().NewUrl(),
                                   "--status-listen", status_address_});
  }

  std::string HttpGet(const std::string& path) const {
    return RunProgram("bash", {"-c", R"(exec 3<>"/dev/tcp/${0/://}"
        printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3; cat <&3)",
                               status_address_, path})
        .out;
  }

  const std::string status_address_ = Listener::Open().value().address();
};

TEST_F(StoresFrozen, OnlyCallsThatMustWriteFailAndNoSessionEnds) {
  const ServerProcess& leaving = AddWorker();
  Tally moving(Connect(), "lease { seconds: 10 }");
  ASSERT_EQ(moving.AddAndRead().value_or(0), 1);
  AddWorker({"--label", "stays=yes"});
  const std::string staying =
      "lease { seconds: 10 } device { labels { key: 'stays' value: 'yes' } } ";
  // Without patience, it gives the scheduler's own errors and tries nothing
  // twice.
  const client::Client client =
      Connect({.path = client::Path::kRelay, .patience = absl::ZeroDuration()});
  Tally plain(client, staying);
  Tally recoverable(client, staying + "recoverable: true");
  // Its first batch since a checkpoint is one that needs a write.
  ASSERT_OK(recoverable.AddAndRead(0));
  // Only the renewals of its lease keep this one alive.
  Tally idle(client, staying);
  v1::SubmitJobRequest job;
  *job.add_tasks() = AffineTask(plain.session().device(), 1, 1);
  ASSERT_OK(plain.session().Save("before", {}));
  EXPECT_THAT(HttpGet("/metrics"), HasSubstr("\nfarshore_catalog_up 1\n"));

  Postgres().SignalAll(SIGSTOP);
  absl::Cleanup thaw = [] { Postgres().SignalAll(SIGCONT); };
  // This move begins before the scheduler can know, and waits for the thaw.
  leaving.process().Signal(SIGTERM);
  const absl::Time until = MonotonicNow() + absl::Seconds(40);
  auto writes = std::async(std::launch::async, [&] {
    EXPECT_TRUE(Fails(client.jobs().Submit(job), kUnavailable, "catalog"));
    EXPECT_TRUE(
        Fails(client.DeleteCheckpoint("before"), kUnavailable, "catalog"));
    EXPECT_TRUE(
        Fails(client.Open(Parse<v1::OpenSessionRequest>("recoverable: true")),
              kUnavailable, "catalog"));
  });
  uint32_t rounds = 0;
  for (; MonotonicNow() < until; absl::SleepFor(absl::Seconds(1))) {
    ++rounds;
    ASSERT_EQ(plain.AddAndRead().value_or(0), rounds);
    ASSERT_EQ(recoverable.AddAndRead().value_or(0), rounds);
    ASSERT_OK(client.ListDevices());
    ASSERT_OK(client.ListSessions());
    ASSERT_OK(client.ListCheckpoints());
    ASSERT_OK(client.blobs().UploadWhole(RandomBytes(64, rounds)));
  }
  EXPECT_EQ(writes.wait_for(std::chrono::seconds(0)),
            std::future_status::ready);
  // A plain open needs no write: its worker vouches for it.
  Tally late(client);
  EXPECT_EQ(late.AddAndRead().value_or(0), 1);
  EXPECT_THAT(HttpGet("/metrics"), HasSubstr("\nfarshore_catalog_up 0\n"));
  EXPECT_THAT(HttpGet("/status.json"), HasSubstr("has not answered for 5s"));
  // A refused open leaves no session behind, not even an ended one.
  const auto opens = [&] {
    const std::string metrics = HttpGet("/metrics");
    const size_t at =
        metrics.find("\nfarshore_open_queue_duration_seconds_count");
    return metrics.substr(at, metrics.find('\n', at + 1) - at);
  };
  const std::string before = opens();
  EXPECT_TRUE(
      Fails(client.Open(Parse<v1::OpenSessionRequest>("recoverable: true")),
            kUnavailable, "catalog"));
  EXPECT_EQ(opens(), before);

  std::move(thaw).Invoke();
  EXPECT_TRUE(Eventually([&] {
    const std::string metrics = HttpGet("/metrics");
    return absl::StrContains(metrics, "\nfarshore_catalog_up 1\n") &&
           absl::StrContains(metrics, "\nfarshore_catalog_pending_writes 0\n");
  }));
  EXPECT_EQ(moving.AddAndRead().value_or(0), 2);
  EXPECT_EQ(idle.AddAndRead().value_or(0), 1);
  EXPECT_EQ(late.AddAndRead().value_or(0), 2);
  EXPECT_EQ(recoverable.AddAndRead().value_or(0), rounds + 1);
  EXPECT_OK(client.jobs().Wait(client.jobs().Submit(job).value().job_id()));
}

using StoresBucketOutage = Cluster;

TEST_F(StoresBucketOutage, AnOutageOfTheBucketUsesUpNoRetry) {
  S3Server bucket;
  StartScheduler("127.0.0.1:0", {"--blobs", bucket.NewUrl()});
  const client::Client client = Connect();
  auto request = Parse<v1::SubmitJobRequest>("retries: 0");
  *request.add_tasks() =
      AffineTask(Parse<v1::Device>("api: API_VULKAN"), 1, 7, kMiB);
  const std::string id = client.jobs().Submit(request).value().job_id();
  bucket.Crash();
  AddWorker();
  // The first call of the bucket that fails starts the worker's patience.
  absl::SleepFor(kServerPatience + absl::Seconds(35));
  EXPECT_EQ(client.jobs().Get(id).value().state(), v1::JOB_STATE_RUNNING);
  bucket.Start();
  EXPECT_EQ(client.jobs().Wait(id).value().succeeded(), 1);
}

class StoresCluster : public Cluster {
 protected:
  StoresCluster() {
    StartScheduler("127.0.0.1:0", stores_);
    StartStandby("127.0.0.1:0");
    // Clients and workers know only this address.
    std::swap(scheduler_, other_);
  }

  void StartStandby(const std::string& listen) {
    other_ = Start(
        {"scheduler", "--listen", listen, "--data-dir", data_.path() / "other"},
        stores_);
  }

  const std::vector<std::string> stores_ = {"--catalog", Postgres().NewUrl(),
                                            "--blobs", S3().NewUrl()};
  // At first, the leader.
  std::optional<ServerProcess> other_;
};

TEST_F(StoresCluster,
       TenThousandTasksOutliveTwoWorkersTheLeaderAndBothStoresRestarting) {
  for (int i = 0; i < 4; ++i) AddWorker();
  RunLargeJob(Connect({.patience = absl::Minutes(2)}),
              {[&] { Kill(workers_.front()); }, [&] { Kill(*other_); },
               [&] { Kill(workers_.back()); },
               [&] {
                 Postgres().Crash();
                 Postgres().Start();
               },
               [&] {
                 S3().Crash();
                 S3().Start();
               }});
}

TEST_F(StoresCluster, AFrozenLeaderThatWakesForwardsToItsSuccessor) {
  AddWorker();
  const std::string data = RandomBytes(5 * kMiB);
  const std::string digest = Connect().blobs().UploadWhole(data).value();
  Tally tally(Connect());
  ASSERT_EQ(tally.AddAndRead().value(), 1);
  ASSERT_OK(tally.session().Save("before", {}));
  other_->process().Signal(SIGSTOP);
  ASSERT_OK(tally.session().Save("after", {}));
  other_->process().Signal(SIGCONT);

  EXPECT_EQ(tally.AddAndRead().value(), 2);
  EXPECT_TRUE(Eventually([&] {
    const auto deposed = client::Client::Connect(other_->address());
    return deposed.ok() && deposed->ListCheckpoints().value().size() == 2;
  }));
  EXPECT_TRUE(Command({"blob", "get", digest}).out == data);
}

TEST_F(StoresCluster, AClientThatStartsInAFailoverWaitsAndATunnelComesBack) {
  AddWorker({"--advertise", Listener::Open().value().address()});
  Tally tally(Connect());
  ASSERT_EQ(tally.AddAndRead().value(), 1);
  Kill(*other_);
  EXPECT_EQ(Command({"status"}).code, 0);
  EXPECT_EQ(tally.AddAndRead().value(), 2);
}

TEST_F(StoresCluster, AWrongUrlSaysSoAndShowsNoPassword) {
  const std::string nobody = Listener::Open().value().address();
  for (const auto& [flag, url, why] :
       {std::tuple("--catalog", "postgresql://u:hunter2@" + nobody + "/d",
                   "Connection refused"),
        {"--catalog", "mysql://u:hunter2@host", "postgresql://"},
        {"--catalog", "postgresql://u:%hunter2@" + nobody + "/d", "%25"},
        {"--catalog", stores_[1], "this scheduler's in a data folder"},
        {"--blobs", "s3://absent-bucket", "NoSuchBucket"},
        {"--blobs", "/a/folder", "s3://BUCKET"}}) {
    const Finished run =
        Command({"scheduler", "--listen", "127.0.0.1:0", "--data-dir",
                 data_.path() / "third", flag, url});
    EXPECT_EQ(run.code, 1);
    EXPECT_THAT(run.err, testing::AllOf(HasSubstr(why),
                                        testing::Not(HasSubstr("hunter2"))));
  }
}

}  // namespace

}  // namespace farshore
