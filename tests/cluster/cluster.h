#ifndef FARSHORE_TESTS_CLUSTER_CLUSTER_H_
#define FARSHORE_TESTS_CLUSTER_CLUSTER_H_

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "bench/tcp_proxy.h"
#include "client/cpp/client.h"
#include "services/server_process.h"
#include "tests/support/raw_session.h"

namespace farshore {

// A scheduler and workers on lavapipe, each a process of its own.
class Cluster : public testing::Test {
 protected:
  Cluster() { StartScheduler("127.0.0.1:0"); }

  // In place of the one that is running, on the same data.
  void StartScheduler(const std::string& listen,
                      const std::vector<std::string>& flags = {}) {
    scheduler_.reset();
    scheduler_ = Start({"scheduler", "--listen", listen, "--data-dir",
                        data_.path() / "scheduler"},
                       flags);
  }

  ServerProcess& AddWorker(const std::vector<std::string>& flags = {}) {
    return workers_.emplace_back(
        Start({"worker", "--scheduler", address(), "--data-dir",
               data_.path() / absl::StrCat(workers_.size()), "--devices", "cpu",
               "--warm", "0"},
              flags));
  }

  // A worker that the scheduler and clients reach only through the proxy.
  std::unique_ptr<bench::TcpProxy> AddWorkerBehindProxy() {
    // A port that was free a moment ago.
    const std::string listen = bench::Listener::Open().value().address();
    auto proxy = bench::TcpProxy::Start(listen).value();
    AddWorker({"--listen", listen, "--advertise", proxy->address()});
    return proxy;
  }

  const std::string& address() const { return scheduler_->address(); }
  client::Client Connect(client::Options options = {}) const {
    return client::Client::Connect(address(), options).value();
  }

  const TemporaryDirectory data_ = TemporaryDirectory::Create().value();
  std::optional<ServerProcess> scheduler_;
  std::list<ServerProcess> workers_;

 private:
  static ServerProcess Start(std::vector<std::string> arguments,
                             const std::vector<std::string>& flags) {
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    ServerProcess server = ServerProcess::Start(std::move(arguments)).value();
    EXPECT_OK(server.AwaitReady());
    return server;
  }
};

// A session with a word on its device, which it adds to.
class Tally {
 public:
  explicit Tally(const client::Client& client, std::string_view request = "")
      : session_(client.Open(Parse<v1::OpenSessionRequest>(request)).value()) {}

  client::Session& session() { return session_; }

  void Add(uint32_t launches) {
    for (uint32_t i = 0; i < launches; ++i) {
      session_.Launch(affine_, {}, {word_, 1U, 1U});
    }
  }

  absl::StatusOr<uint32_t> AddAndRead(uint32_t launches = 1) {
    Add(launches);
    const auto words = session_.Read<uint32_t>(word_);
    return words.ok() ? absl::StatusOr<uint32_t>(words->at(0)) : words.status();
  }

 private:
  client::Session session_;
  client::Program affine_ = session_.Compile(kAffine.For(session_.device()));
  client::Buffer word_ = session_.Allocate(4);
};

}  // namespace farshore

#endif  // FARSHORE_TESTS_CLUSTER_CLUSTER_H_
