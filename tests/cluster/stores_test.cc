// One set of tests for both catalogs and both blob stores, and what is
// particular to PostgreSQL and S3.

#include "tests/support/stores.h"

#include <csignal>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "common/threads/parallel.h"
#include "storage/blobs/bucket_store.h"
#include "storage/catalog/sqlite_catalog.h"
#include "tests/cluster/cluster.h"

namespace farshore {

namespace {

// The parameter is whether it is a cluster's kind of store.
class StoresCatalog : public testing::TestWithParam<bool> {
 protected:
  std::unique_ptr<SqlCatalog> Open() const {
    if (!GetParam())
      return OpenSqliteCatalog(folder_.path() / "catalog").value();
    std::unique_ptr<SharedDatabase> database = JoinDatabase(url_);
    EXPECT_EQ(database->Campaign("here:1", /*restarted=*/true).value(),
              std::nullopt);
    return std::make_unique<SqlCatalog>(std::move(database));
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::string url_ = GetParam() ? Postgres().NewUrl() : "";
};

INSTANTIATE_TEST_SUITE_P(Stores, StoresCatalog, testing::Bool());

TEST_P(StoresCatalog, EachStartFindsWhatTheLastLeft) {
  const auto session = Parse<internal::v1::StoredSession>(
      "spec { session_id: 's' epoch: 7 } worker: 'w'");
  const std::string name = "it's\"; DROP TABLE sessions; --";
  {
    const auto catalog = Open();
    EXPECT_EQ(catalog->Start().value().generation, 1);
    ASSERT_OK(catalog->PutSession(
        Parse<internal::v1::StoredSession>("spec { session_id: 's' }"),
        Catalog::Survives::kCrash));
    ASSERT_OK(catalog->PutSession(session, Catalog::Survives::kPowerCut));
    internal::v1::StoredCheckpoint checkpoint;
    checkpoint.mutable_info()->set_name(name);
    for (const char* tenant : {"a", "b"}) {
      checkpoint.set_tenant(tenant);
      ASSERT_OK(catalog->PutCheckpoint(checkpoint));
      ASSERT_OK(catalog->SetDraining(tenant, true));
    }
    ASSERT_OK(catalog->DeleteCheckpoint("a", name));
    ASSERT_OK(catalog->SetDraining("b", false));
  }
  const Catalog::Snapshot found = Open()->Start().value();
  EXPECT_EQ(found.generation, 2);
  ASSERT_EQ(found.sessions.size(), 1);
  EXPECT_EQ(found.sessions[0].SerializeAsString(), session.SerializeAsString());
  ASSERT_EQ(found.checkpoints.size(), 1);
  EXPECT_EQ(found.checkpoints[0].tenant(), "b");
  EXPECT_THAT(found.draining_workers, ElementsAre("a"));
}

TEST_P(StoresCatalog, ResultsComeInOrderAndOldOnesGo) {
  const auto catalog = Open();
  std::vector<v1::TaskResult> results(12);
  JobCatalog::Change change{
      .jobs = {Parse<internal::v1::StoredJob>("info { job_id: 'j' }")}};
  for (uint32_t place = 0; place < results.size(); ++place) {
    results[place].set_task(100 - place);
    change.results.push_back({"j", place, &results[place]});
  }
  change.cached.push_back({"a", Digest::Of("key"), &results[3]});
  const absl::Time now = absl::Now();
  for (int i = 0; i < 2; ++i) ASSERT_OK(catalog->Commit(change, now));
  const auto tasks_from = [&](uint32_t first) {
    std::vector<uint32_t> tasks;
    EXPECT_OK(catalog->ReadResults(
        "j", first, 11,
        [&](const v1::TaskResult& result) { tasks.push_back(result.task()); }));
    return tasks;
  };
  EXPECT_THAT(tasks_from(8), ElementsAre(92, 91, 90));
  ASSERT_OK(catalog->DeleteJob("j"));
  EXPECT_THAT(tasks_from(0), IsEmpty());
  EXPECT_THAT(catalog->LoadJobs().value(), IsEmpty());

  ASSERT_OK(catalog->DropCachedBefore(now));
  EXPECT_EQ(catalog->FindCached("a", Digest::Of("key")).value()->task(), 97);
  EXPECT_FALSE(catalog->FindCached("b", Digest::Of("key")).value());
  ASSERT_OK(catalog->DropCachedBefore(now + absl::Seconds(1)));
  EXPECT_FALSE(catalog->FindCached("a", Digest::Of("key")).value());
}

class StoresBlobs : public testing::TestWithParam<bool> {
 protected:
  // As after a restart on another machine.
  BlobStore& Open(uint64_t capacity) {
    store_.reset();
    if (!GetParam()) {
      store_ =
          DirectoryStore::Open({.path = folder_.path(), .capacity = capacity})
              .value();
      return *store_;
    }
    std::filesystem::remove_all(folder_.path() / "local");
    local_ =
        DirectoryStore::Open(
            {.path = folder_.path() / "local", .capacity = kGiB, .sync = false})
            .value();
    store_ = BucketStore::Open(*bucket_, *local_, capacity, [] {
               return true;
             }).value();
    return *store_;
  }

  Digest Put(std::string_view data) {
    return store_->Put("a", absl::Cord(data)).value();
  }

  bool Has(std::string_view data, const Tenant& tenant = "a") {
    return store_->Hold(tenant, {{Digest::Of(data)}}).value().sizes()[0] ==
           data.size();
  }

  absl::StatusOr<std::string> Read(const Digest& digest) {
    return ReadWholeBlob(*store_, "a", digest, kGiB);
  }

  void Overwrite(const Digest& digest, const std::string& bytes) {
    const std::string hex = digest.Hex();
    EXPECT_OK(
        GetParam()
            ? bucket_->Put(
                  "blobs-1/a/" + hex,
                  [&](ByteSink sink) { return sink(absl::Cord(bytes)); })
            : WriteFile(folder_.path() / "a" / hex.substr(0, 2) / hex, bytes));
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::unique_ptr<Bucket> bucket_ =
      GetParam() ? Drivers::Load().value()->open_s3(S3().NewUrl()).value()
                 : nullptr;
  std::unique_ptr<DirectoryStore> local_;
  std::unique_ptr<BlobStore> store_;
};

INSTANTIATE_TEST_SUITE_P(Stores, StoresBlobs, testing::Bool());

TEST_P(StoresBlobs, BlobsOfAnySizeOutliveTheStoreAndBelongToTheirTenant) {
  Open(kGiB);
  const std::vector<std::string> blobs = {"", "small",
                                          RandomBytes((70 * kMiB) + 1)};
  for (const std::string& blob : blobs) Put(blob);
  Open(kGiB);
  for (const std::string& blob : blobs)
    EXPECT_TRUE(Read(Digest::Of(blob)).value() == blob);
  EXPECT_FALSE(Has("small", "b"));
  EXPECT_TRUE(Fails(Read(Digest::Of("absent")), kNotFound));
}

TEST_P(StoresBlobs, MoreBlobsThanAPageOfAListAreFoundAgain) {
  Open(kGiB);
  ASSERT_OK(ParallelFor(1050, 8, [&](size_t n) {
    return store_->Put("a", absl::Cord(absl::StrCat(n))).status();
  }));
  Open(kGiB);
  for (int n = 0; n < 1050; ++n) ASSERT_TRUE(Has(absl::StrCat(n))) << n;
}

TEST_P(StoresBlobs, EvictionTakesTheLeastRecentlyUsedThatNobodyHolds) {
  constexpr uint64_t kBlock = 4 * kKiB;
  const auto block = [](char filling) { return std::string(kBlock, filling); };
  {
    const BlobHold hold =
        Open(3 * kBlock).Hold("a", {{Digest::Of(block('h'))}}).value();
    for (const char filling : {'h', 'u', 'x'}) Put(block(filling));
    EXPECT_TRUE(Has(block('u')));
    Put(block('n'));
    // What cannot fit evicts nothing.
    EXPECT_TRUE(Fails(store_->Put("a", absl::Cord(RandomBytes(3 * kBlock))),
                      kResourceExhausted));
  }
  Open(kGiB);
  EXPECT_FALSE(Has(block('x')));
  EXPECT_TRUE(Has(block('h')) && Has(block('u')) && Has(block('n')));
}

TEST_P(StoresBlobs, ADamagedBlobIsNeverServedAndAnUploadRepairsIt) {
  for (const std::string damage : {"wrong", "cut", "", "right and more"}) {
    Open(kGiB);
    const Digest digest = Put("right");
    Overwrite(digest, damage);
    Open(kGiB);
    EXPECT_TRUE(Fails(Read(digest), kNotFound)) << damage;
    EXPECT_FALSE(Has("right"));
    Put("right");
    Open(kGiB);
    EXPECT_EQ(Read(digest).value(), "right");
  }
}

TEST(Stores, ADeposedLeadersWritesAreRefused) {
  const std::string url = Postgres().NewUrl();
  const std::shared_ptr<SharedDatabase> first = JoinDatabase(url);
  const std::shared_ptr<SharedDatabase> second = JoinDatabase(url);
  ASSERT_EQ(first->Campaign("first:1", false).value(), std::nullopt);
  EXPECT_EQ(second->Campaign("second:1", true).value(), "first:1");
  EXPECT_TRUE(Fails(SqlCatalog(second).SetDraining("early", true), kAborted));
  EXPECT_OK(SqlCatalog(first).SetDraining("kept", true));
  ASSERT_TRUE(
      Eventually([&] { return !second->Campaign("second:1", false).value(); }));
  EXPECT_TRUE(Fails(SqlCatalog(first).SetDraining("late", true), kAborted));
  EXPECT_TRUE(Fails(first->RenewLease(), kAborted));
  first->Resign();
  EXPECT_OK(second->RenewLease());
  EXPECT_THAT(SqlCatalog(second).Start().value().draining_workers,
              ElementsAre("kept"));
}

TEST(Stores, ALeaderGetsAWholeLeaseAfterAStall) {
  const std::string url = Postgres().NewUrl();
  const std::shared_ptr<SharedDatabase> leader = JoinDatabase(url);
  const std::shared_ptr<SharedDatabase> standby = JoinDatabase(url);
  ASSERT_EQ(leader->Campaign("leader:1", false).value(), std::nullopt);
  ASSERT_EQ(standby->Campaign("standby:1", false).value(), "leader:1");
  // The database hears from neither, as when it is frozen.
  absl::SleepFor(SharedDatabase::kLease * 1.1);
  EXPECT_EQ(standby->Campaign("standby:1", false).value(), "leader:1");
  EXPECT_OK(leader->RenewLease());
}

TEST(Stores, ADatabasesOwnSettingsChangeNothing) {
  const std::string url = Postgres().NewUrl();
  const std::string alter = "ALTER DATABASE " + url.substr(url.rfind('/') + 1);
  ASSERT_EQ(
      RunProgram("env", PostgresServer::Psql(
                            url, alter + " SET bytea_output = escape;" + alter +
                                     " SET synchronous_commit = off"))
          .code,
      0);
  const std::shared_ptr<SharedDatabase> database = JoinDatabase(url);
  ASSERT_OK(database->Campaign("here:1", false));
  std::string setting;
  ASSERT_OK(
      database->Read({"SELECT current_setting('synchronous_commit')::bytea"},
                     [&](std::string_view row) {
                       setting = row;
                       return true;
                     }));
  EXPECT_EQ(setting, "on");
}

TEST(Stores, TheWritableHostIsChosenAndTheUsersTimeoutKept) {
  PostgresServer replica;
  const std::string read_only = replica.NewUrl();
  const std::string writable = Postgres().NewUrl();
  const size_t name_at = writable.rfind('/');
  const std::string name = writable.substr(name_at + 1);
  for (const std::string& sql :
       {absl::StrCat("CREATE DATABASE ", name),
        absl::StrCat("ALTER DATABASE ", name,
                     " SET default_transaction_read_only = on")}) {
    RunProgram("env", PostgresServer::Psql(read_only, sql));
  }
  const auto host_of = [](const std::string& url) {
    const size_t start = url.find("127.0.0.1");
    return url.substr(start, url.rfind('/') - start);
  };
  const auto with_host = [&](const std::string& hosts) {
    return absl::StrReplaceAll(writable, {{host_of(writable), hosts}});
  };
  const auto open = Drivers::Load().value()->open_postgres;
  EXPECT_TRUE(
      Fails(open(with_host(host_of(read_only))), kUnavailable, "read-only"));
  EXPECT_OK(open(with_host(host_of(read_only) + "," + host_of(writable))));

  // The handshake takes longer than the default allows.
  const auto proxy = bench::TcpProxy::Start(host_of(writable)).value();
  proxy->Hold(bench::TcpProxy::kToClient, true);
  auto opened = std::async(std::launch::async, [&] {
    return open(with_host(proxy->address()) + "?connect_timeout=60");
  });
  absl::SleepFor(absl::Seconds(4));
  proxy->Hold(bench::TcpProxy::kToClient, false);
  EXPECT_OK(opened.get());
}

TEST(Stores, AWriteDoesNotWaitOutSomebodysLock) {
  const std::string url = Postgres().NewUrl();
  const std::shared_ptr<SharedDatabase> database = JoinDatabase(url);
  ASSERT_OK(database->Campaign("here:1", false));
  const auto holder =
      Subprocess::Start(
          {.program = "/usr/bin/env",
           .arguments = PostgresServer::Psql(
               url, "LOCK TABLE draining_workers; SELECT pg_sleep(60)"),
           .stop_signal = SIGINT})
          .value();
  absl::Status written;
  ASSERT_TRUE(Eventually([&] {
    return !(written = SqlCatalog(database).SetDraining("w", true)).ok();
  }));
  EXPECT_TRUE(Fails(written, kUnavailable, "lock timeout"));
}

TEST(Stores, ABucketIsReachedThroughTheProxyAndTriedOnceIfThatIsSilent) {
  const std::string url = S3().NewUrl();
  const Listener proxy = Listener::Open().value();
  setenv("http_proxy", proxy.address().c_str(), 1);
  setenv("no_proxy", "nothing.invalid", 1);
  const absl::Cleanup restore = [] {
    unsetenv("http_proxy");
    setenv("no_proxy", "*", 1);
  };
  auto connections = std::async(std::launch::async, [&] {
    std::vector<UniqueFd> all;
    while (UniqueFd one = proxy.Accept()) all.push_back(std::move(one));
    return all.size();
  });
  EXPECT_TRUE(
      Fails(Drivers::Load().value()->open_s3(url).value()->Get("key", 0, 1),
            kUnavailable));
  proxy.Shutdown();
  EXPECT_EQ(connections.get(), 1);
}

}  // namespace

}  // namespace farshore
