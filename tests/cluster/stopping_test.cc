// The signals that stop a server, and what its exit then says.

#include <array>
#include <csignal>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/cluster/cluster.h"

namespace farshore {

namespace {

// A server whose standard output and error both come here.
class WatchedServer {
 public:
  // `launcher` is what `env` gets before the program.
  explicit WatchedServer(const std::vector<std::string>& arguments,
                         const std::string& launcher = "--default-signal=HUP") {
    auto [ours, theirs] = SocketPair().value();
    output_ = std::move(ours);
    Subprocess::Options options{
        .program = "/usr/bin/env",
        .arguments = {launcher, ExecutablePath().parent_path() / "farshore"},
        .descriptors = {theirs.get(), theirs.get(), theirs.get()}};
    options.arguments.insert(options.arguments.end(), arguments.begin(),
                             arguments.end());
    process_ = Subprocess::Start(options).value();
    theirs = {};
    ReadThrough(kReadyLine);
    address_ = ReadThrough("\n");
    if (!address_.empty()) address_.pop_back();
  }

  const std::string& address() const { return address_; }
  Subprocess& process() const { return *process_; }
  client::Client Connect() const {
    return client::Client::Connect(address_).value();
  }

  // Or to the end of the output.
  std::string ReadThrough(std::string_view end) const {
    std::string text;
    for (char c = 0; !text.ends_with(end) &&
                     ReadUpTo(output_.get(), {&c, 1}).value_or(0) == 1;) {
      text += c;
    }
    return text;
  }

  void CloseOutput() { output_ = {}; }

 private:
  UniqueFd output_;
  std::unique_ptr<Subprocess> process_;
  std::string address_;
};

class Stopping : public Cluster {
 protected:
  std::vector<std::string> Serve(const std::string& listen) const {
    return {"serve",
            "--listen",
            listen,
            "--devices=cpu",
            "--warm=0",
            "--data-dir",
            data_.path() / "serve"};
  }
  std::vector<std::string> Worker() const {
    return {"worker",
            "--scheduler",
            address(),
            "--devices=cpu",
            "--warm=0",
            "--data-dir",
            data_.path() / "worker"};
  }
};

TEST_F(Stopping, ClosingTheTerminalOfServeKeepsItsSessions) {
  WatchedServer server(Serve("127.0.0.1:0"));
  std::array tallies = {Tally(server.Connect()),
                        Tally(server.Connect(), "recoverable: true")};
  for (Tally& tally : tallies) ASSERT_OK(tally.AddAndRead());
  server.CloseOutput();
  // Both the shell and the kernel send it.
  server.process().Signal(SIGHUP);
  server.process().Signal(SIGHUP);
  ASSERT_EQ(server.process().Wait().ToString(), "exited with status 0");
  const WatchedServer again(Serve(server.address()));
  for (Tally& tally : tallies) {
    EXPECT_EQ(tally.AddAndRead().value(), 2);
    EXPECT_OK(tally.session().Close());
  }
}

TEST_F(Stopping, AHangupDrainsAWorkerAndStopsAScheduler) {
  WatchedServer worker(Worker());
  Tally tally(Connect());
  ASSERT_OK(tally.AddAndRead());
  worker.CloseOutput();
  worker.process().Signal(SIGHUP);
  ASSERT_TRUE(worker.process().Wait().ok());
  AddWorker();
  EXPECT_EQ(tally.AddAndRead().value(), 2);

  WatchedServer scheduler({"scheduler", "--listen=127.0.0.1:0", "--data-dir",
                           data_.path() / "other"});
  scheduler.CloseOutput();
  scheduler.process().Signal(SIGHUP);
  EXPECT_TRUE(scheduler.process().Wait().ok());
}

TEST_F(Stopping, NohupIsRespected) {
  const WatchedServer worker(Worker(), "nohup");
  worker.process().Signal(SIGHUP);
  EXPECT_FALSE(worker.process().WaitFor(absl::Milliseconds(300)));
  EXPECT_EQ(Tally(Connect()).AddAndRead().value(), 1);
}

TEST_F(Stopping, AStopThatDropsASessionFailsAndNamesIt) {
  for (std::vector<std::string> arguments : {Serve("127.0.0.1:0"), Worker()}) {
    arguments.emplace_back("--drain-timeout=0");
    const WatchedServer server(arguments);
    const client::Client client =
        arguments[0] == "serve" ? server.Connect() : Connect();
    Tally pinned(client, "pinned: true");
    Tally recoverable(client, "recoverable: true");
    for (Tally* tally : {&pinned, &recoverable}) ASSERT_OK(tally->AddAndRead());
    server.process().Signal(SIGTERM);
    server.ReadThrough("the sessions that had not moved: ");
    EXPECT_EQ(server.ReadThrough("\n"), pinned.session().id() + "\n");
    EXPECT_EQ(server.process().Wait().code, 1) << arguments[0];
  }
}

TEST_F(Stopping, ATemporaryClusterHasNothingToKeep) {
  const WatchedServer server({"serve", "--listen=127.0.0.1:0", "--temporary",
                              "--devices=cpu", "--warm=0"});
  const Tally pinned(server.Connect(), "pinned: true");
  server.process().Signal(SIGTERM);
  EXPECT_TRUE(server.process().Wait().ok());
}

}  // namespace

}  // namespace farshore
