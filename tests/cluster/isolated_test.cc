// Partitions and full disks. These tests need network and mount namespaces of
// their own, which CTest gives them.

#include <fcntl.h>
#include <sys/mount.h>

#include <csignal>
#include <future>

#include "absl/strings/str_split.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/errors.h"
#include "rpc/rpc.h"
#include "tests/cluster/cluster.h"
#include "tests/support/raw_session.h"

namespace farshore {

namespace {

void Shell(const std::string& words) {
  const std::vector<std::string> parts = absl::StrSplit(words, ' ');
  const Finished done = RunProgram(parts[0], {parts.begin() + 1, parts.end()},
                                   {"PATH=/usr/sbin:/usr/bin:/sbin:/bin"});
  ASSERT_EQ(done.code, 0) << words << ": " << done.err;
}

// A worker in a network namespace. One cable leads to the scheduler, and a
// second only to clients. Behind a `firewall`, it can only dial out.
class Island {
 public:
  Island(const std::string& scheduler_port, const std::filesystem::path& data,
         bool firewall) {
    const auto own_network = [&] {
      return std::filesystem::read_symlink(
                 absl::StrCat("/proc/", holder_->pid(), "/ns/net")) !=
             std::filesystem::read_symlink("/proc/self/ns/net");
    };
    EXPECT_TRUE(Eventually(own_network));
    const std::string inside =
        absl::StrCat("nsenter --net --target ", holder_->pid(), " ");
    for (const int cable : {1, 2}) {
      Shell(absl::StrCat("ip link add name ", Cable(cable),
                         " type veth peer name in", cable, " netns ",
                         holder_->pid()));
      Shell(absl::StrCat("ip address add ", Net(cable), "1/24 dev ",
                         Cable(cable)));
      Shell(absl::StrCat(inside, "ip address add ", Net(cable), "2/24 dev in",
                         cable));
      Shell(absl::StrCat(inside, "ip link set in", cable, " up"));
      Shell(absl::StrCat("ip link set ", Cable(cable), " up"));
    }
    Shell(inside + "ip link set lo up");
    if (firewall) {
      Shell(inside +
            "nft table inet f { chain in { type filter hook input priority 0 ; "
            "iifname != lo ct state new drop ; } ; }");
    }
    std::vector<std::string> arguments =
        absl::StrSplit(inside, ' ', absl::SkipEmpty());
    arguments.insert(
        arguments.end(),
        {ExecutablePath().parent_path() / "farshore", "worker", "--insecure",
         "--listen", "0.0.0.0:7000", "--advertise", address(), "--scheduler",
         absl::StrCat(Net(1), "1:", scheduler_port), "--devices", "cpu",
         "--warm", "0", "--data-dir", data / absl::StrCat("island", number_)});
    worker_ =
        Subprocess::Start({.program = "/usr/bin/env", .arguments = arguments})
            .value();
  }

  std::string address() const { return Net(1) + "2:7000"; }
  Subprocess& worker() const { return *worker_; }
  size_t executors() const {
    return bench::ProcessTree(worker_->pid()).size() - 1;
  }

  // Packets vanish, and neither end is told.
  void Partition(bool cut) const {
    Shell(absl::StrCat("tc qdisc ", cut ? "add" : "del", " dev ", Cable(1),
                       " root", cut ? " pfifo limit 0" : ""));
    Shell(absl::StrCat("nsenter --net --target ", holder_->pid(), " tc qdisc ",
                       cut ? "add" : "del", " dev in1 root",
                       cut ? " pfifo limit 0" : ""));
  }

  // An empty batch by the second cable.
  absl::Status Knock(const v1::OpenSessionResponse& session) const {
    v1::SubmitRequest batch;
    batch.set_session_id(session.session_id());
    grpc::ClientContext context;
    context.AddMetadata(kCredentialKey, session.direct_credential());
    v1::SubmitResponse reply;
    const absl::Status status =
        FromGrpc(v1::DeviceService::Stub(Dial(Net(2) + "2:7000"))
                     .Submit(&context, batch, &reply));
    return status.ok() ? StatusOf(reply) : status;
  }

 private:
  std::string Cable(int cable) const {
    return absl::StrCat("out", number_, "-", cable);
  }
  std::string Net(int cable) const {
    return absl::StrCat("10.", number_, ".", cable, ".");
  }

  static inline int islands_ = 0;
  const int number_ = ++islands_;
  const std::unique_ptr<Subprocess> holder_ =
      Subprocess::Start({.program = "/usr/bin/env",
                         .arguments = {"unshare", "--net", "sleep", "300"}})
          .value();
  std::unique_ptr<Subprocess> worker_;
};

class Isolated : public Cluster {
 protected:
  static void SetUpTestSuite() {
    ASSERT_THAT(ReadFile("/proc/net/route").value(),
                testing::Not(HasSubstr("\t00000000\t")))
        << "run this through ctest, which gives it a network of its own";
    Shell("ip link set lo up");
    // Its addresses are no loopback ones, and must not go to a proxy.
    for (const char* name : {"grpc_proxy", "https_proxy", "http_proxy"}) {
      unsetenv(name);
    }
  }

  Island& AddIsland(bool firewall = false) {
    if (islands_.empty()) StartScheduler("0.0.0.0:0", {"--insecure"});
    const auto workers = [&] {
      return Connect().ListWorkers().value().workers_size();
    };
    const int before = workers();
    Island& island = islands_.emplace_back(
        address().substr(address().rfind(':') + 1), data_.path(), firewall);
    EXPECT_TRUE(Eventually([&] { return workers() > before; }));
    EXPECT_EQ(WorkerAt(island.address()).empty(), firewall);
    return island;
  }

  std::list<Island> islands_;
};

TEST_F(Isolated, AWorkerThatWasCutOffNeverOwnsARecoveredSessionAgain) {
  const Island& first = AddIsland();
  Tally recoverable(Connect(), "recoverable: true");
  const RawSession plain(address(), {});
  ASSERT_OK(recoverable.AddAndRead(2));
  const Island& second = AddIsland();

  first.Partition(true);
  EXPECT_EQ(recoverable.AddAndRead(3).value(), 5);
  // It still has both copies, and no other worker gets the plain session.
  EXPECT_EQ(first.executors(), 2);
  EXPECT_EQ(second.executors(), 1);
  EXPECT_TRUE(Fails(plain.Get(), kFailedPrecondition, "was lost"));

  first.Partition(false);
  for (uint32_t count = 6; first.executors() > 0 && count < 6000;
       absl::SleepFor(absl::Milliseconds(10))) {
    ASSERT_EQ(recoverable.AddAndRead().value(), count++);
    ASSERT_EQ(Listed(recoverable.session().id()).worker(),
              WorkerAt(second.address()));
  }
  EXPECT_EQ(first.executors(), 0);
  EXPECT_TRUE(Fails(first.Knock(plain.opened()), v1::ERROR_REASON_SESSION_ENDED,
                    "was lost"));
  EXPECT_EQ(Connect().ListSessions().value().sessions_size(), 1);
}

TEST_F(Isolated, ASourceThatIsCutOffInAMoveNeverTakesABatchAgain) {
  const Island& source = AddIsland();
  constexpr std::string_view kFill =
      R"(ops { buffer_alloc { buffer: 1 size: 4 } } ops { buffer_fill { buffer: 1 pattern: "\1" } })";
  // Its data is in an export, which a move stores. The other's is on the
  // device, so that its move needs the source to the end.
  RawSession session(address(), {});
  ASSERT_OK(session.Submit(kFill));
  const std::string ticket = session
                                 .Submit(
                                     "ops { buffer_export { buffer: 1 } } "
                                     "ops { buffer_free { buffer: 1 } }")
                                 .results(0)
                                 .ticket();
  RawSession on_device(address(), {});
  ASSERT_OK(on_device.Submit(kFill));
  ASSERT_OK(source.Knock(session.opened()));
  const Island& target = AddIsland();

  // The moves stop between the checkpoint and the restore.
  target.worker().Signal(SIGSTOP);
  ASSERT_OK(Connect().Drain(Parse<v1::DrainWorkerRequest>(
      "worker: '" + WorkerAt(source.address()) + "'")));
  ASSERT_TRUE(Eventually([&] {
    return IsMoved(source.Knock(session.opened())) &&
           IsMoved(source.Knock(on_device.opened()));
  }));
  // Nothing shows when the frozen replicas' checkpoints reach the scheduler.
  absl::SleepFor(absl::Seconds(2));
  source.Partition(true);
  target.worker().Signal(SIGCONT);

  ASSERT_TRUE(Eventually([&] {
    return Listed(session.opened().session_id()).worker() ==
           WorkerAt(target.address());
  }));
  ASSERT_OK(
      session.Submit(absl::StrCat("ops { buffer_alloc { buffer: 1 size: 4 } } "
                                  "ops { buffer_import { buffer: 1 ticket: '",
                                  ticket, "' } }")));
  const auto only_the_target_serves = [&] {
    EXPECT_TRUE(IsMoved(source.Knock(session.opened())));
    EXPECT_THAT(session.ReadWords(1), ElementsAre(0x01010101));
  };
  EXPECT_TRUE(Eventually([&] {
    return only_the_target_serves(), WorkerAt(source.address()).empty();
  }));
  EXPECT_TRUE(Eventually(
      [&] { return Fails(on_device.Get(), kFailedPrecondition, "was lost"); }));
  EXPECT_TRUE(IsMoved(source.Knock(on_device.opened())));
  EXPECT_EQ(source.executors(), 2);
  source.Partition(false);
  EXPECT_TRUE(Eventually(
      [&] { return only_the_target_serves(), source.executors() == 0; }));
  only_the_target_serves();
}

TEST_F(Isolated, SessionsDrainToAndFromAWorkerThatOnlyDialsOutAndOutlastACut) {
  const Island& home = AddIsland(/*firewall=*/true);
  std::array tallies = {Tally(Connect()),
                        Tally(Connect(), "recoverable: true")};
  uint32_t count = 0;
  const auto expect_on = [&](const std::string& address) {
    ++count;
    for (Tally& tally : tallies) {
      EXPECT_EQ(tally.AddAndRead().value(), count);
      EXPECT_EQ(Listed(tally.session().id()).worker(), WorkerAt(address));
    }
  };
  expect_on("");

  const uint64_t epoch = Listed(tallies[1].session().id()).epoch();
  home.Partition(true);
  auto during = std::async(std::launch::async, expect_on, "");
  absl::SleepFor(kWorkerSilence / 2);
  home.Partition(false);
  during.get();
  EXPECT_EQ(Listed(tallies[1].session().id()).epoch(), epoch);

  const Island& office = AddIsland();
  EXPECT_EQ(Command({"drain", WorkerAt("")}).code, 0);
  expect_on(office.address());
  EXPECT_EQ(Command({"drain", "--undo", WorkerAt("")}).code, 0);
  EXPECT_EQ(Command({"drain", office.address()}).code, 0);
  expect_on("");
}

TEST_F(Isolated, AWorkerOnLoopbackOpensNoTunnelToAnotherMachineUnasked) {
  const Island& island = AddIsland();
  const std::string scheduler =
      island.address().substr(0, island.address().rfind('.')) + ".1" +
      address().substr(address().rfind(':'));
  const Finished refused = Command(
      {"worker", "--scheduler", scheduler, "--data-dir", data_.path() / "w",
       "--devices=cpu", "--warm=0", "--advertise=127.0.0.1:1"});
  EXPECT_EQ(refused.code, 1);
  EXPECT_THAT(refused.err, HasSubstr("--insecure"));
}

TEST_F(Isolated, AFullDiskIsAnErrorAndDamagesNothing) {
  scheduler_.reset();
  const std::filesystem::path disk = data_.path() / "scheduler";
  ASSERT_EQ(mount("disk", disk.c_str(), "tmpfs", 0, "size=12m"), 0);
  StartScheduler("127.0.0.1:0");
  AddWorker();
  {
    const client::Client client = Connect({.kept_upload_bytes = 0});
    Tally tally(client, "recoverable: true");
    client::Session& session = tally.session();
    const std::string kept = RandomBytes(3 * kMiB);
    const client::Buffer buffer = session.Allocate(kept.size());
    ASSERT_OK(session.Write(buffer, kept));
    ASSERT_OK(session.Save("kept", {{"buffer", &buffer}}));
    ASSERT_OK(tally.AddAndRead());

    const UniqueFd filler =
        OpenFile(disk / "filler", O_WRONLY | O_CREAT).value();
    EXPECT_TRUE(Fails(WriteAll(filler.get(), std::string(12 * kMiB, 'x')),
                      kResourceExhausted));
    const std::string refused = RandomBytes(3 * kMiB, 2);
    EXPECT_TRUE(Fails(client.blobs().Upload(refused), kResourceExhausted,
                      "No space left"));
    EXPECT_TRUE(Fails(client.blobs().UploadWhole(refused), kResourceExhausted,
                      "No space left"));
    EXPECT_TRUE(
        Fails(session.Save("kept", {}, /*replace=*/true), kResourceExhausted));
    EXPECT_EQ(tally.AddAndRead().value(), 2);

    ASSERT_EQ(ftruncate(filler.get(), 0), 0);
    EXPECT_OK(client.blobs().Upload(refused));
    client::Session resumed =
        client.Open(Parse<v1::OpenSessionRequest>("checkpoint: 'kept'"))
            .value();
    EXPECT_TRUE(std::ranges::equal(
        resumed.Read<char>(resumed.TakeBuffer("buffer").value()).value(),
        kept));
  }
  EXPECT_EQ(umount2(disk.c_str(), MNT_DETACH), 0);
}

}  // namespace

}  // namespace farshore
