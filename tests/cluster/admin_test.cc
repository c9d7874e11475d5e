// What an admin sees and stops across tenants. See also every_call_test.cc.

#include <future>

#include "absl/strings/match.h"
#include "common/clock.h"
#include "rpc/address.h"
#include "tests/cluster/secured.h"

namespace farshore {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Not;

class Admin : public Secured {
 protected:
  // A job that waits, since it finds the only device taken.
  std::string WaitingJob(const std::string& token, std::string_view name) {
    if (!blocker_) blocker_.emplace(As(admin_), "exclusive: true");
    return SubmitAs(token, 1, absl::StrCat("name: '", name, "'"))
        .value()
        .job_id();
  }

  std::optional<Tally> blocker_;
};

TEST_F(Admin, SeesEveryTenantsSessionsWithTheirOwnersLargestFirst) {
  const std::string noted(absl::StripAsciiWhitespace(Administer(
      {"token", "create", "--role=user", "--tenant=bob", "--note=nightly"})));
  ASSERT_TRUE(
      Eventually([&] { return CommandAs(noted, {"status"}).code == 0; }));
  const absl::Time before = absl::Now();
  Tally small(As(alice_), "memory: 1048576");
  Tally large(As(noted), "memory: 268435456");
  Tally unsized(As(alice_));

  const std::string all = CommandAs(admin_, {"status"}).out;
  EXPECT_THAT(all, HasSubstr("workers: 1 ready; sessions: 3,"));
  EXPECT_THAT(
      all, ContainsRegex(absl::StrCat(
               large.session().id(), " +bob +nightly on ", HostName(),
               " +[0-9ms]+ +[^ ]+ +256 MiB [^\n]*\n", small.session().id(),
               " +alice +token [^\n]*\n", unsized.session().id(), " +alice ")));
  const auto listed = JsonOf<v1::ListSessionsResponse>(
      CommandAs(noted, {"sessions", "--json"}));
  ASSERT_EQ(listed.sessions_size(), 1);
  const v1::Session& session = listed.sessions(0);
  EXPECT_EQ(session.memory_reserved(), 256 * kMiB);
  EXPECT_EQ(session.owner().address(), "127.0.0.1");
  EXPECT_GE(FromTimestamp(session.create_time()), before);
  EXPECT_LE(FromTimestamp(session.create_time()),
            FromTimestamp(listed.list_time()));

  // Her own worker's row counts her sessions, and not 0 or all three.
  EXPECT_THAT(CommandAs(alice_, {"status"}).out,
              AllOf(HasSubstr("your tenant's sessions: 2,"),
                    ContainsRegex(" 1 +2 +- +ready"), Not(HasSubstr("bob")),
                    Not(HasSubstr(large.session().id()))));
}

TEST_F(Admin, ClosesAnySessionAndItsClientIsToldWhy) {
  Tally direct(As(alice_, client::Path::kDirect));
  Tally relayed(As(alice_, client::Path::kRelay));
  Tally recoverable(As(bob_), "recoverable: true");
  Tally kept(As(alice_));
  for (Tally* tally : {&direct, &relayed, &recoverable}) {
    ASSERT_OK(tally->AddAndRead());
    const std::string id = tally->session().id();
    EXPECT_THAT(
        CommandAs(admin_, {"sessions", "close", id, "--reason", "a hog"}).out,
        HasSubstr("has ended: it was closed by an admin: a hog"));
    EXPECT_TRUE(Fails(tally->AddAndRead(), kFailedPrecondition,
                      "it was closed by an admin: a hog"));
    EXPECT_THAT(
        CommandAs(admin_, {"sessions", "close", id, "--reason", "b"}).out,
        HasSubstr("already ended: it was closed by an admin: a hog"));
    EXPECT_OK(tally->session().Close());
  }
  EXPECT_EQ(ExecutorsOf(workers_.front()), 1);
  EXPECT_THAT(Log(), HasSubstr("a session's end was asked for by token "));

  const std::string id = kept.session().id();
  EXPECT_THAT(CommandAs(bob_, {"sessions", "close", id}).err,
              HasSubstr("there is no session"));
  EXPECT_TRUE(Fails(As(admin_).TerminateSession(id, std::string(kKiB + 1, 'x')),
                    kInvalidArgument, "reason is longer"));
  EXPECT_OK(kept.AddAndRead());
  ASSERT_OK(As(revocable_).TerminateSession(id));
  EXPECT_TRUE(Fails(kept.AddAndRead(), kFailedPrecondition,
                    "closed by a user of its tenant"));
}

TEST_F(Admin, StopsAnEndlessKernelOfASessionAndOfAJob) {
  client::Session session = As(alice_).Open().value();
  const std::string session_id = session.id();
  session.Launch(session.Compile(kSpin.For(lavapipe_)), {SpinGroups(lavapipe_)},
                 {session.Allocate(8), kEndlessMilliseconds});
  auto waited = std::async(std::launch::async, [&] { return session.Sync(); });
  v1::SubmitJobRequest request;
  *request.add_tasks() = SpinTask(lavapipe_, kEndlessMilliseconds);
  const std::string job = As(bob_).jobs().Submit(request).value().job_id();
  // The job's session, once it differs from `other`.
  const auto await_session = [&](const std::string& other) {
    v1::Session found;
    EXPECT_TRUE(Eventually([&] {
      const v1::ListSessionsResponse all = As(bob_).ListSessions().value();
      if (all.sessions_size() == 1) found = all.sessions(0);
      return found.job_id() == job && found.session_id() != other;
    }));
    return found;
  };
  const v1::Session first = await_session("");
  EXPECT_EQ(first.owner().host(), HostName());

  ASSERT_OK(As(admin_).TerminateSession(session_id, "runaway"));
  EXPECT_TRUE(Fails(waited.get(), kFailedPrecondition, "an admin: runaway"));
  EXPECT_THAT(CommandAs(admin_, {"sessions", "close", first.session_id()}).err,
              HasSubstr("farshore jobs cancel " + job));
  await_session(first.session_id());
  ASSERT_OK(As(admin_).jobs().Cancel(job));
  EXPECT_TRUE(Eventually([&] { return ExecutorsOf(workers_.front()) == 0; }));
}

TEST_F(Admin, ListsAndCancelsAnyJobAndItsClientIsToldWhy) {
  const std::string of_alice = WaitingJob(alice_, "first");
  const std::string of_bob = WaitingJob(bob_, "second");
  EXPECT_EQ(CommandAs(admin_, {"jobs"}).out,
            "your tenant has no jobs\n"
            "other tenants have 2 jobs, which --all-tenants lists\n");
  EXPECT_THAT(CommandAs(admin_, {"jobs", "--all-tenants"}).out,
              ContainsRegex(absl::StrCat(of_bob, " +second [^\n]* bob [^\n]*\n",
                                         of_alice, " +first [^\n]* alice ")));
  EXPECT_THAT(CommandAs(bob_, {"jobs"}).out,
              AllOf(HasSubstr(of_bob), Not(HasSubstr(of_alice)),
                    Not(HasSubstr("other tenants"))));
  EXPECT_THAT(CommandAs(bob_, {"jobs", "list", "--all-tenants"}).err,
              HasSubstr("for an admin"));
  EXPECT_THAT(CommandAs(admin_, {"jobs", "failures", of_bob}).err,
              HasSubstr("belongs to tenant bob"));

  EXPECT_TRUE(
      Fails(As(admin_).jobs().Cancel(of_bob, std::string(kKiB + 1, 'x')),
            kInvalidArgument, "reason is longer"));
  ASSERT_EQ(
      CommandAs(admin_, {"jobs", "cancel", of_alice, "--reason", "a hog"}).code,
      0);
  EXPECT_THAT(CommandAs(alice_, {"jobs", "watch", of_alice}).err,
              HasSubstr("an admin cancelled it: a hog"));
  EXPECT_EQ(As(bob_).jobs().Get(of_bob).value().state(), v1::JOB_STATE_RUNNING);
}

TEST_F(Admin, ATenantsTextCannotCommandTheTerminal) {
  WaitingJob(alice_, R"(a\033[2J\nforged\302\233 é)");
  EXPECT_THAT(CommandAs(admin_, {"jobs", "--all-tenants"}).out,
              HasSubstr(R"(a\x1b[2J\nforged\xc2\x9b é)"));
}

TEST_F(Admin, AWorkerWhoseTokenIsRevokedStopsServing) {
  Tally direct(As(alice_));
  Tally relayed(As(alice_, client::Path::kRelay));
  Tally recoverable(As(bob_), "recoverable: true");
  for (Tally* tally : {&direct, &relayed, &recoverable}) {
    ASSERT_OK(tally->AddAndRead());
  }
  const std::string revoked = direct.session().device().worker();
  const std::string other = Administer({"token", "create", "--role", "worker"});
  ASSERT_TRUE(Eventually([&] {
    return absl::StrContains(CommandAs(other, {"status"}).err, "a worker");
  }));
  ASSERT_OK(WriteFile(keys_ / "worker.token", other));
  AddSecuredWorker();

  Revoke(worker_);
  EXPECT_EQ(workers_.front().process().Wait().code, 1);
  EXPECT_THAT(Log(), HasSubstr("refuses its token"));
  for (Tally* tally : {&direct, &relayed}) {
    EXPECT_TRUE(
        Fails(tally->AddAndRead(), kFailedPrecondition, "token was revoked"));
  }
  EXPECT_EQ(recoverable.AddAndRead().value(), 2);
  EXPECT_THAT(CommandAs(admin_, {"status"}).out,
              AllOf(HasSubstr("workers: 1 ready, 1 lost;"),
                    ContainsRegex(revoked + "[^\n]* its token was revoked")));
}

}  // namespace
}  // namespace farshore
