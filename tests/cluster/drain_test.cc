// Sessions that leave their worker.

#include <atomic>
#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include "absl/strings/match.h"
#include "tests/cluster/cluster.h"
#include "tests/support/raw_session.h"

namespace farshore {

namespace {

using client::Path;

TEST_F(Cluster, BusySessionsFollowEachDrainWithoutAnError) {
  const std::array places = {AddWorker().address(), AddWorker().address()};
  std::atomic<int> rounds = 0;
  std::vector<std::jthread> clients;
  for (const auto& [path, request] : {std::pair(Path::kAuto, ""),
                                      {Path::kDirect, ""},
                                      {Path::kRelay, ""},
                                      {Path::kAuto, "recoverable: true"}}) {
    clients.emplace_back([&, path,
                          tally = Tally(Connect({.path = path}), request)](
                             const std::stop_token& stop) mutable {
      const client::Buffer buffer = tally.session().Allocate(3 * kMiB);
      uint32_t count = 0;
      for (std::string back(buffer.size(), '\0'); !stop.stop_requested();
           ++rounds) {
        const std::string data = RandomBytes(buffer.size(), count);
        ASSERT_OK(tally.session().Write(buffer, data));
        ASSERT_EQ(tally.AddAndRead(50), absl::StatusOr<uint32_t>(count += 50));
        ASSERT_OK(tally.session().Read(buffer, back));
        ASSERT_TRUE(back == data);
      }
      EXPECT_EQ(tally.AddAndRead().value(), count + 1);
      if (path == Path::kDirect) EXPECT_TRUE(tally.session().direct());
    });
  }
  for (size_t turn = 0; turn < 4; ++turn) {
    ASSERT_TRUE(Eventually(
        [&, before = rounds.load()] { return rounds > before + 8; }));
    EXPECT_THAT(Command({"drain", places[turn % 2]}).out,
                HasSubstr("is drained"));
    EXPECT_EQ(
        ExecutorsOf(*std::next(workers_.begin(), static_cast<int>(turn % 2))),
        0);
    EXPECT_THAT(Command({"status"}).out, HasSubstr("draining"));
    EXPECT_EQ(Command({"drain", "--undo", places[turn % 2]}).code, 0);
  }
}

TEST_F(Cluster, AMovedSessionKeepsItsRepliesItsErrorAndItsExports) {
  const ServerProcess& first = AddWorker();
  RawSession session(address(), {});
  const v1::SubmitRequest exporting = session.Next(
      R"(ops { buffer_alloc { buffer: 1 size: 4 } } ops { buffer_fill { buffer: 1 pattern: "\7" } } ops { buffer_export { buffer: 1 } })");
  const std::string ticket = session.Submit(exporting).results(0).ticket();
  EXPECT_TRUE(Fails(StatusOf(session.Submit(
                        "acknowledged: 0 ops { buffer_free { buffer: 2 } }")),
                    v1::ERROR_REASON_UNKNOWN_HANDLE));
  AddWorker();
  first.process().Signal(SIGTERM);
  EXPECT_TRUE(first.process().Wait().ok());

  EXPECT_EQ(session.Submit(exporting).results(0).ticket(), ticket);
  EXPECT_TRUE(Fails(StatusOf(session.Submit("acknowledged: 1")),
                    v1::ERROR_REASON_SKIPPED));
  client::Session other = Connect().Open().value();
  const client::Buffer word = other.Allocate(4);
  other.Import(word, ticket);
  EXPECT_THAT(other.Read<char>(word).value(), ElementsAre(7, 7, 7, 7));
}

TEST_F(Cluster, WithNoRoomSessionsWaitAsCheckpointsEvenThroughARestart) {
  const ServerProcess& worker = AddWorker();
  // Waiting for a worker takes none of a client's patience.
  std::array tallies = {Tally(Connect({.patience = absl::Seconds(20)})),
                        Tally(Connect(), "recoverable: true")};
  const RawSession closed(address(), {});
  const RawSession silent(address(), Parse<v1::OpenSessionRequest>(
                                         "lease { seconds: 3 } park: false"));
  for (Tally& tally : tallies) ASSERT_OK(tally.AddAndRead(5));
  worker.process().Signal(SIGTERM);
  EXPECT_TRUE(worker.process().Wait().ok());
  EXPECT_THAT(closed.Get().value().waiting_for(), HasSubstr("a device"));
  EXPECT_EQ(
      Command({"checkpoint", "save", tallies[0].session().id(), "waiting"})
          .code,
      0);
  EXPECT_OK(closed.Close());
  EXPECT_OK(closed.Close());
  EXPECT_TRUE(Eventually(
      [&] { return Connect().ListSessions().value().sessions_size() == 2; }));
  EXPECT_TRUE(Fails(silent.Get(), kFailedPrecondition, "lease"));

  const std::string listen = address();
  Kill(*scheduler_);
  StartScheduler(listen);
  auto counts = std::async(std::launch::async, [&] {
    return std::array{tallies[0].AddAndRead(), tallies[1].AddAndRead()};
  });
  AddWorker();
  EXPECT_THAT(counts.get(), testing::Each(absl::StatusOr<uint32_t>(6)));
}

TEST_F(Cluster, ASessionThatDoesNotFitOneWorkerIsTriedOnTheNext) {
  const ServerProcess& first = AddWorker();
  RawSession session(address(), {});
  ASSERT_OK(
      session.Submit("ops { buffer_alloc { buffer: 1 size: 2000000 } } ops { "
                     "buffer_export { buffer: 1 } }"));
  AddWorker({"--export-memory", "1MiB"});
  EXPECT_EQ(Command({"drain", first.address()}).code, 0);
  EXPECT_TRUE(Eventually([&] {
    return session.Get().value().waiting_for().find("no room for an export") !=
           std::string::npos;
  }));
  auto reply = std::async(std::launch::async, [&] {
    return session.Submit("ops { copy_out { buffer: 1 size: 4 } }");
  });
  AddWorker();
  EXPECT_OK(reply.get());
}

TEST_F(Cluster, ASessionThatCannotBeStoredStaysUntilAWorkerTakesItOver) {
  StartScheduler("127.0.0.1:0", {"--blob-capacity", "3MiB"});
  const ServerProcess& worker = AddWorker();
  Tally tally(Connect());
  // Several ranges, of which the last is partial.
  const std::string data = RandomBytes((20 * kMiB) + 3);
  const client::Buffer large = tally.session().Allocate(data.size());
  ASSERT_OK(tally.session().Write(large, data));
  const Finished drain = Command({"drain", worker.address(), "--timeout", "2"});
  EXPECT_EQ(drain.code, 1);
  EXPECT_THAT(drain.err, HasSubstr("could not be moved"));
  EXPECT_EQ(tally.AddAndRead().value(), 1);

  AddWorker();
  EXPECT_EQ(Command({"drain", worker.address()}).code, 0);
  EXPECT_EQ(tally.AddAndRead().value(), 2);
  std::string back(data.size(), '\0');
  ASSERT_OK(tally.session().Read(large, back));
  EXPECT_TRUE(back == data);
}

TEST_F(Cluster, AHandOverStoresNothing) {
  const ServerProcess& worker = AddWorker();
  std::array tallies = {
      Tally(Connect()),
      Tally(Connect(), "recoverable: true max_replay { seconds: 3600 }")};
  for (Tally& tally : tallies) ASSERT_OK(tally.AddAndRead());
  const ServerProcess& next = AddWorker();
  const auto blob_files = [&] {
    return std::ranges::count_if(
        std::filesystem::recursive_directory_iterator(data_.path() /
                                                      "scheduler/blobs"),
        [](const auto& entry) { return entry.is_regular_file(); });
  };
  const auto before = blob_files();
  EXPECT_EQ(Command({"drain", worker.address()}).code, 0);
  for (Tally& tally : tallies) EXPECT_EQ(tally.AddAndRead().value(), 2);
  EXPECT_GT(before, 0) << "the program is a blob";
  EXPECT_EQ(blob_files(), before);

  // The log has the batches of both owners.
  AddWorker();
  Kill(next);
  EXPECT_EQ(tallies[1].AddAndRead().value(), 3);
}

TEST_F(Cluster, ARecoverableSessionThatWasHandedOverOutlivesItsScheduler) {
  const ServerProcess& worker = AddWorker();
  Tally tally(Connect(), "recoverable: true max_replay { seconds: 3600 }");
  ASSERT_OK(tally.AddAndRead());
  AddWorker();
  EXPECT_EQ(Command({"drain", worker.address()}).code, 0);
  const std::string listen = address();
  Kill(*scheduler_);
  StartScheduler(listen);
  EXPECT_EQ(tally.AddAndRead().value(), 2);
}

TEST_F(Cluster, AStalledBulkCopyMovesWithItsSession) {
  const ServerProcess& worker = AddWorker();
  RawSession session(address(), {});
  const v1::SubmitRequest batch = session.Next(
      "ops { buffer_alloc { buffer: 1 size: 8 } } "
      "ops { copy_in { buffer: 1 bulk: 1 } } ops { copy_out { buffer: 1 } }");
  auto reply = std::async(std::launch::async, [&] {
    absl::StatusOr<v1::SubmitResponse> answer = session.Call(batch);
    return answer.ok() ? answer : session.Call(batch);
  });
  ASSERT_OK(session.Upload(1, 0, "abcd"));
  AddWorker();
  EXPECT_EQ(Command({"drain", worker.address(), "--timeout", "60"}).code, 0);
  ASSERT_OK(session.Upload(1, 4, "efgh"));
  EXPECT_EQ(reply.get().value().results(0).data(), "abcdefgh");
}

TEST_F(Cluster, ADrainTellsWhetherAWorkerThatLeftTookSessionsAlong) {
  for (const bool killed : {false, true}) {
    const ServerProcess& worker = AddWorker();
    std::optional<Tally> pinned(std::in_place, Connect(), "pinned: true");
    // It has to wait for a worker, as a checkpoint.
    Tally movable(Connect());
    auto drain = std::async(std::launch::async, [&] {
      return Command({"drain", worker.address()});
    });
    ASSERT_TRUE(Eventually(
        [&] { return Listed(movable.session().id()).worker().empty(); }));
    const std::string id = pinned->session().id();
    if (!killed) pinned.reset();
    worker.process().Signal(killed ? SIGKILL : SIGTERM);
    const Finished finished = drain.get();
    EXPECT_EQ(finished.code, killed ? 1 : 0) << finished.err;
    EXPECT_EQ(absl::StrContains(finished.err, "have ended: " + id + "\n"),
              killed)
        << finished.err;
  }
}

TEST_F(Cluster, ADrainWaitsForAPinnedSessionOrEndsIt) {
  const ServerProcess& worker = AddWorker();
  Tally pinned(Connect(), "pinned: true");
  AddWorker();
  EXPECT_TRUE(
      Fails(pinned.session().Save("x", {}), kFailedPrecondition, "pinned"));
  EXPECT_TRUE(Fails(Connect().Open(Parse<v1::OpenSessionRequest>(
                        "pinned: true recoverable: true")),
                    kInvalidArgument));
  const Finished waited =
      Command({"drain", worker.address(), "--timeout", "1"});
  EXPECT_EQ(waited.code, 1);
  EXPECT_THAT(waited.err, HasSubstr("since it is pinned"));
  EXPECT_EQ(pinned.AddAndRead().value(), 1);
  EXPECT_NE(Tally(Connect()).session().device().worker(),
            pinned.session().device().worker());
  EXPECT_EQ(Command({"drain", worker.address(), "--end-pinned"}).code, 0);
  EXPECT_TRUE(Fails(pinned.AddAndRead(), kFailedPrecondition,
                    "pinned to a worker that was drained"));
  EXPECT_THAT(Command({"drain", "nobody"}).err,
              HasSubstr("there is no worker"));
}

TEST_F(Cluster, AServerThatIsStoppedAndStartedKeepsItsSessions) {
  const auto serve = [&](const std::string& listen) {
    ServerProcess server =
        ServerProcess::Start({"serve", "--listen", listen, "--workers", "2",
                              "--devices", "cpu", "--data-dir",
                              data_.path() / "serve"})
            .value();
    EXPECT_OK(server.AwaitReady());
    return server;
  };
  ServerProcess server = serve("127.0.0.1:0");
  const client::Client client =
      client::Client::Connect(server.address()).value();
  std::array tallies = {Tally(client), Tally(client, "recoverable: true")};
  for (Tally& tally : tallies) ASSERT_OK(tally.AddAndRead());
  server.process().Signal(SIGTERM);
  EXPECT_TRUE(server.process().Wait().ok());
  server = serve(server.address());
  for (Tally& tally : tallies) EXPECT_EQ(tally.AddAndRead().value(), 2);
}

}  // namespace

}  // namespace farshore
