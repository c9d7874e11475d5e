#ifndef FARSHORE_TESTS_CLUSTER_SECURED_H_
#define FARSHORE_TESTS_CLUSTER_SECURED_H_

#include <fcntl.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "common/hash/digest.h"
#include "services/security/access_file.h"
#include "tests/cluster/cluster.h"
#include "tests/support/tasks.h"

namespace farshore {

// A cluster with TLS, tokens and one confined worker, set up as the manual
// says. Its servers log to a file.
class Secured : public Cluster {
 protected:
  Secured() {
    EXPECT_EQ(RunProgram("farshore", {"credentials", keys_}).code, 0);
    alice_ = NewToken("user", "alice");
    bob_ = NewToken("user", "bob");
    revocable_ = NewToken("user", "alice");
    admin_ = ReadToken(keys_ / "admin.token").value();
    worker_ = ReadToken(keys_ / "worker.token").value();
    Logging([&] {
      StartScheduler("127.0.0.1:0", {"--tls", keys_ / "scheduler", "--access",
                                     access_, "--log-format", "json"});
    });
    AddSecuredWorker();
  }

  ~Secured() override {
    const std::string log = Log();
    EXPECT_THAT(log, testing::Not(HasSubstr("fs_"))) << "a token was logged";
    if (HasFailure()) std::cerr << log;
  }

  void AddSecuredWorker() {
    Logging([&] {
      AddWorker({"--tls", keys_ / "worker", "--token-file",
                 keys_ / "worker.token", "--log-format", "json"});
    });
  }

  // A command on the access file, which must succeed.
  std::string Administer(std::vector<std::string> arguments) const {
    arguments.insert(arguments.end(), {"--access", access_});
    const Finished done = RunProgram("farshore", std::move(arguments));
    EXPECT_EQ(done.code, 0) << done.err;
    return done.out;
  }

  std::string NewToken(const std::string& role,
                       const std::string& tenant) const {
    return std::string(absl::StripAsciiWhitespace(
        Administer({"token", "create", "--role", role, "--tenant", tenant})));
  }

  void Revoke(const std::string& token) const {
    const internal::v1::Access access = ReadAccess(access_).value();
    const auto it = std::ranges::find(access.tokens(), Digest::Of(token).Hex(),
                                      &internal::v1::Token::sha256);
    Administer({"token", "revoke", it->id()});
  }

  // Returns once the scheduler has it, which a later token shows.
  void SetQuota(const std::string& flag, const std::string& value) const {
    EXPECT_THAT(Administer({"quota", "alice", flag, value, "--json"}),
                testing::StartsWith("{"));
    const std::string later = NewToken("user", "alice");
    EXPECT_TRUE(
        Eventually([&] { return CommandAs(later, {"status"}).code == 0; }));
  }

  Credentials Showing(const std::string& token) const {
    return {token, ReadAuthorities(keys_ / "ca.crt").value()};
  }

  client::Client As(const std::string& token,
                    client::Path path = client::Path::kAuto) const {
    return Connect({.path = path, .credentials = Showing(token)});
  }

  Finished CommandAs(const std::string& token,
                     std::vector<std::string> arguments) const {
    return RunProgram(
        "farshore", std::move(arguments),
        {"FARSHORE_ADDRESS=" + address(), "FARSHORE_TOKEN=" + token,
         "FARSHORE_CA=" + (keys_ / "ca.crt").native()});
  }

  // Of tasks that each give their own index.
  absl::StatusOr<v1::Job> SubmitAs(const std::string& token, uint32_t tasks,
                                   std::string_view settings = "") const {
    auto request = Parse<v1::SubmitJobRequest>(settings);
    for (uint32_t n = 0; n < tasks; ++n) {
      *request.add_tasks() = AffineTask(lavapipe_, 1, n);
    }
    return As(token).jobs().Submit(request);
  }

  v1::Job RunAs(const std::string& token, uint32_t tasks,
                std::string_view settings = "") const {
    return As(token)
        .jobs()
        .Wait(SubmitAs(token, tasks, settings).value().job_id())
        .value();
  }

  std::string Log() const { return ReadFile(data_.path() / "log").value(); }

  const v1::Device lavapipe_ = Parse<v1::Device>("api: API_VULKAN cpu: true");
  const std::filesystem::path keys_ = data_.path() / "keys";
  const std::filesystem::path access_ = keys_ / "access.json";
  // Tokens. The third is a second one of alice.
  std::string alice_;
  std::string bob_;
  std::string revocable_;
  std::string admin_;
  std::string worker_;

 private:
  // A server inherits this process's standard error.
  void Logging(absl::FunctionRef<void()> start) const {
    const UniqueFd own(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    const absl::Cleanup restore = [&] { dup2(own.get(), STDERR_FILENO); };
    dup2(OpenFile(data_.path() / "log", O_WRONLY | O_CREAT | O_APPEND)
             .value()
             .get(),
         STDERR_FILENO);
    start();
  }
};

}  // namespace farshore

#endif  // FARSHORE_TESTS_CLUSTER_SECURED_H_
