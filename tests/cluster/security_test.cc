// TLS and tokens as an operator and a user meet them, and what the servers tell
// of their work.

#include <openssl/crypto.h>

#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "farshore/internal/v1/reports.pb.h"
#include "rpc/rpc.h"
#include "services/security/certificates.h"
#include "services/security/key_pair.h"
#include "tests/cluster/secured.h"

namespace farshore {
namespace {

using testing::Not;

TEST_F(Secured, ASessionWorksByEachPathAndMoves) {
  Tally direct(As(alice_, client::Path::kDirect));
  Tally relayed(As(alice_, client::Path::kRelay));
  Tally recoverable(As(bob_), "recoverable: true");
  for (Tally* tally : {&direct, &relayed, &recoverable}) {
    EXPECT_EQ(tally->AddAndRead().value(), 1);
  }
  AddSecuredWorker();
  const std::vector<std::string> drain = {"drain", workers_.front().address()};
  EXPECT_THAT(CommandAs(alice_, drain).err, HasSubstr("for an admin"));
  EXPECT_EQ(CommandAs(admin_, drain).code, 0);
  Kill(workers_.front());
  for (Tally* tally : {&direct, &relayed, &recoverable}) {
    EXPECT_EQ(tally->AddAndRead().value(), 2);
  }
}

TEST_F(Cluster, AClientWithATokenIsToldThatTheServerHasNoTls) {
  EXPECT_THAT(RunProgram("farshore", {"status", "--address", address()},
                         {"FARSHORE_TOKEN=stale"})
                  .err,
              HasSubstr("it has no TLS, so unset"));
}

TEST_F(Secured, AClientIsToldWhatItLacks) {
  EXPECT_THAT(CommandAs("", {"status"}).err, HasSubstr("set FARSHORE_TOKEN"));
  EXPECT_THAT(CommandAs("wrong", {"status"}).err, HasSubstr("is unknown"));
  EXPECT_THAT(Command({"status"}).err, HasSubstr("FARSHORE_CA"));

  const std::filesystem::path strangers = data_.path() / "strangers";
  ASSERT_EQ(RunProgram("farshore", {"credentials", strangers}).code, 0);
  EXPECT_THAT(CommandAs(alice_, {"status", "--ca", strangers / "ca.crt"}).err,
              HasSubstr("certificate"));
  for (const std::string& server : {address(), workers_.front().address()}) {
    EXPECT_EQ(CommandAs("", {"health", "--address", server}).code, 0);
  }
}

TEST_F(Secured, RevokingATokenCutsItsOpenStreams) {
  for (const client::Path path :
       {client::Path::kDirect, client::Path::kRelay}) {
    const std::string token = NewToken("user", "alice");
    ASSERT_TRUE(
        Eventually([&] { return CommandAs(token, {"status"}).code == 0; }));
    Tally tally(As(token, path));
    Tally kept(As(alice_, path));
    ASSERT_OK(tally.AddAndRead());
    Revoke(token);
    absl::Status status;
    EXPECT_TRUE(Eventually([&] {
      status = tally.AddAndRead().status();
      return !status.ok();
    }));
    EXPECT_TRUE(Fails(status, kUnauthenticated, "revoked"));
    EXPECT_OK(kept.AddAndRead());
  }
}

TEST_F(Secured, ADamagedAccessFileLeavesTheTokensInForce) {
  ASSERT_OK(WriteFile(access_, "{"));
  EXPECT_TRUE(
      Eventually([&] { return absl::StrContains(Log(), "stay in force"); }));
  EXPECT_OK(As(alice_).Open());
  EXPECT_THAT(CommandAs("wrong", {"status"}).err, HasSubstr("is unknown"));
}

TEST_F(Secured, ARenewedCertificateIsUsedWithoutARestart) {
  Tally tally(As(alice_, client::Path::kRelay));
  Credentials by_new_name = Showing(alice_);
  by_new_name.server_name = "renewed.test";
  const auto answers = [&] {
    return AwaitConnected(*Dial(address(), by_new_name),
                          absl::Now() + absl::Seconds(10));
  };
  EXPECT_FALSE(answers());
  ASSERT_EQ(
      RunProgram("farshore", {"credentials", keys_, "--host", "renewed.test"})
          .code,
      0);
  EXPECT_TRUE(Eventually(answers));
  EXPECT_OK(tally.AddAndRead());
}

TEST_F(Secured, UnusableCertificateFilesLeaveTheEarlierOnesInUse) {
  const Exposure files{.tls = keys_ / "scheduler"};
  const KeyPair good = KeyPair::Read(files).value();
  const KeyPair other = KeyPair::Read({.tls = keys_ / "worker"}).value();
  for (const auto& [bad, why] :
       {std::pair(KeyPair{"junk", good.key}, "cannot read tls.crt"),
        {{good.chain + other.chain.substr(0, 200), good.key}, "the chain"},
        {{good.chain, other.key}, "is not the key"}}) {
    ASSERT_OK(WriteFile(files.certificate(), bad.chain));
    ASSERT_OK(WriteFile(files.key(), bad.key));
    EXPECT_TRUE(Eventually([&] { return absl::StrContains(Log(), why); }));
    EXPECT_EQ(CommandAs(alice_, {"status"}).code, 0) << why;
  }
}

TEST_F(Secured, AnEpochSaysNothingOfOtherTenantsSessions) {
  const auto epoch_of_new_session = [&](const std::string& token) {
    const client::Session session = As(token).Open({}).value();
    return As(token).ListSessions().value().sessions(0).epoch();
  };
  EXPECT_EQ(epoch_of_new_session(alice_), epoch_of_new_session(bob_));
}

TEST_F(Secured, ATenantThatIsLeftOutOrUnknownIsPointedOut) {
  EXPECT_THAT(RunProgram("farshore", {"token", "create", "--role=user",
                                      "--access", access_})
                  .err,
              HasSubstr("--tenant"));
  const auto warning_for = [&](const std::string& tenant) {
    return RunProgram("farshore", {"quota", tenant, "--access", access_}).err;
  };
  EXPECT_THAT(warning_for("alcie"), HasSubstr("no token"));
  EXPECT_THAT(warning_for("alice"), IsEmpty());
}

TEST(Exit, LeavesOpenSslToTheThreadsThatRemain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto hash_and_exit = [] {
    // It would run after a handler that the hash registered.
    std::ignore = std::atexit(
        [] { std::_Exit(OPENSSL_init_crypto(0, nullptr) == 1 ? 0 : 1); });
    Digest::Of("anything");
    std::exit(2);
  };
  EXPECT_EXIT(hash_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(Secured, RenewalKeepsTheHostsUnlessOthersAreNamed) {
  const auto hosts_after = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"credentials", keys_});
    EXPECT_EQ(RunProgram("farshore", flags).code, 0);
    return CertifiedHosts({.tls = keys_ / "scheduler"}).value();
  };
  const auto named = hosts_after({"--host=gpu.test", "--host=192.0.2.1"});
  EXPECT_THAT(named,
              testing::IsSupersetOf({"gpu.test", "192.0.2.1", "localhost"}));
  EXPECT_EQ(hosts_after({}), named);
  EXPECT_THAT(hosts_after({"--host=other.test"}),
              Not(testing::Contains("gpu.test")));
}

TEST_F(Secured, AnEditKeepsTheAccessFilesModeAndStartsNoOther) {
  namespace fs = std::filesystem;
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(access_, own);
  NewToken("user", "alice");
  EXPECT_EQ(fs::status(access_).permissions(), own);
  const Finished mistyped = RunProgram(
      "farshore",
      {"token", "create", "--role=user", "--access", keys_ / "acess.json"});
  EXPECT_THAT(mistyped.out, IsEmpty());
  EXPECT_THAT(mistyped.err, HasSubstr("acess.json"));
}

TEST_F(Secured, NoTokenIsKeptOrListed) {
  Tally tally(As(alice_));
  RunAs(alice_, 1);
  const std::string listed = Administer({"token", "list"});
  EXPECT_THAT(listed, HasSubstr("alice"));
  for (const std::string& text :
       {listed, Administer({"token", "list", "--json"}),
        ReadFile(access_).value(), CommandAs(alice_, {"status", "--json"}).out,
        CommandAs(alice_, {"jobs", "--json"}).out}) {
    EXPECT_THAT(text, Not(IsEmpty()));
    EXPECT_THAT(text, Not(HasSubstr("fs_")));
  }
  for (const std::filesystem::path& file :
       std::filesystem::recursive_directory_iterator(data_.path() /
                                                     "scheduler")) {
    const std::string bytes = ReadFile(file).value_or("");
    for (const std::string& token : {alice_, worker_})
      EXPECT_FALSE(absl::StrContains(bytes, token)) << file;
  }
}

TEST_F(Secured, AWorkerWithAUsersTokenDoesNotJoin) {
  const Finished refused = RunProgram(
      "farshore", {"worker", "--scheduler", address(), "--devices", "cpu",
                   "--data-dir", data_.path() / "other", "--tls",
                   keys_ / "worker", "--token-file", keys_ / "admin.token"});
  EXPECT_EQ(refused.code, 1);
  EXPECT_THAT(refused.err, HasSubstr("this is for a worker"));
}

TEST_F(Secured, LogLinesAreJsonWithTheirSessionAndJob) {
  const std::string session = As(bob_).Open().value().id();
  const std::string job = RunAs(alice_, 1).job_id();
  std::vector<std::string> events;
  const std::string log = Log();
  for (const std::string_view text :
       absl::StrSplit(log.substr(0, log.rfind('\n')), '\n')) {
    internal::v1::LogLine line;
    ASSERT_OK(google::protobuf::json::JsonStringToMessage(text, &line)) << text;
    if (line.session() == session || line.job() == job)
      events.push_back(absl::StrCat(line.tenant(), ": ", line.message()));
  }
  EXPECT_THAT(events, testing::IsSupersetOf(
                          {"bob: a session opened", "alice: a session opened",
                           "alice: a job of 1 tasks was submitted"}));
}

TEST_F(Secured, ATraceHasASessionsBatchesInOrder) {
  Tally tally(As(alice_));
  for (int i = 0; i < 3; ++i) ASSERT_OK(tally.AddAndRead());
  const auto trace = JsonOf<v1::GetTraceResponse>(
      CommandAs(alice_, {"trace", tally.session().id()}));
  std::vector<double> starts;
  for (const v1::TraceEvent& event : trace.trace_events()) {
    if (event.ph() != "X") continue;
    EXPECT_GT(event.dur(), 0);
    starts.push_back(event.ts());
  }
  EXPECT_GE(starts.size(), 3);
  EXPECT_TRUE(std::ranges::is_sorted(starts));
}

}  // namespace
}  // namespace farshore
