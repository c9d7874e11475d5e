// The scheduler under seeded orderings of events, with simulated workers and
// time.

#include <atomic>
#include <future>
#include <list>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/log/globals.h"
#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "common/threads/ticker.h"
#include "scheduler/recovery/session_reconciler.h"
#include "storage/blobs/directory_store.h"
#include "storage/catalog/sqlite_catalog.h"
#include "tests/support/testing.h"
#include "tests/unit/simulated_cluster.h"

namespace farshore {

namespace {

std::unique_ptr<DirectoryStore> SimulatedStore(
    const TemporaryDirectory& folder) {
  return DirectoryStore::Open(
             {.path = folder.path(), .capacity = kGiB, .sync = false})
      .value();
}

// Registers if need be, as a real worker does.
internal::v1::HeartbeatResponse Beat(
    Scheduler& scheduler, const std::shared_ptr<SimulatedWorker>& worker) {
  if (auto answer = scheduler.workers().Heartbeat(worker->Report());
      answer.ok()) {
    return *answer;
  }
  scheduler.workers().Register(worker->Registration(), worker);
  return {};
}

// One thread, so a seed gives one history. Events also happen in the middle of
// the scheduler's calls to workers, where a restart leaves the old scheduler to
// run on, cut off from everything.
class World {
 public:
  explicit World(uint64_t seed) : random_(seed) {
    Restart();
    for (int i = 0; i < 3; ++i) AddWorker();
  }

  void Run(int events) {
    for (int i = 0; i < events && !testing::Test::HasFailure(); ++i) Step();
    calm_ = true;
    AddWorkers();
    for (int i = 0; i < 20; ++i) {
      for (Machine& machine : machines_) Deliver(machine, /*all=*/true);
      now_ += absl::Seconds(1);
      Tick();
    }
    CheckSettled();
  }

  int moves() const { return moves_; }

 private:
  struct Machine {
    std::shared_ptr<SimulatedWorker> worker;
    std::string id;
    bool cut_off = false;
    // Answers to its heartbeats that are still on their way.
    std::vector<internal::v1::HeartbeatResponse> answers;
  };

  struct Client {
    uint64_t state = 0;
    // Every place that it was ever sent to, by epoch.
    std::map<uint64_t, std::pair<SimulatedWorker*, internal::v1::SessionSpec>>
        routes;
    // Whether its worker was ever dead or cut off.
    bool at_risk = false;
  };

  // A scheduler's process, whose writes fail once it is dead.
  struct Process final : Catalog {
    explicit Process(Catalog& disk) : disk_(disk) {}
    absl::Status Alive() const {
      return dead ? absl::InternalError("the scheduler is dead")
                  : absl::OkStatus();
    }
    absl::StatusOr<Snapshot> Start() override { return disk_.Start(); }
    absl::Status Ping() override { return Alive(); }
    absl::Status PutSession(const internal::v1::StoredSession& row,
                            Survives survives) override {
      return dead ? Alive() : disk_.PutSession(row, survives);
    }
    absl::Status DeleteSession(const std::string& id) override {
      return dead ? Alive() : disk_.DeleteSession(id);
    }
    absl::Status PutCheckpoint(
        const internal::v1::StoredCheckpoint& row) override {
      return dead ? Alive() : disk_.PutCheckpoint(row);
    }
    absl::Status DeleteCheckpoint(const Tenant& tenant,
                                  const std::string& name) override {
      return dead ? Alive() : disk_.DeleteCheckpoint(tenant, name);
    }
    absl::Status SetDraining(const std::string& worker,
                             bool draining) override {
      return dead ? Alive() : disk_.SetDraining(worker, draining);
    }

    Catalog& disk_;
    bool dead = false;
    std::unique_ptr<Scheduler> scheduler;
    std::unique_ptr<SessionReconciler> reconciler;
  };

  Scheduler& scheduler() { return *process_->scheduler; }
  bool OneIn(uint64_t count) { return !calm_ && random_() % count == 0; }

  void Restart() {
    if (process_) process_->dead = true;
    process_ = std::make_shared<Process>(*catalog_);
    process_->scheduler =
        Scheduler::Create(
            *process_, *blobs_,
            {.clock = [this] { return now_; },
             .new_session_id =
                 [this] {
                   return absl::StrCat(absl::Hex(random_(), absl::kZeroPad16));
                 },
             .catalog_thread = false})
            .value();
    process_->reconciler = std::make_unique<SessionReconciler>(
        scheduler(), SessionReconciler::Moves::kInline);
  }

  void AddWorker() {
    Machine& machine = machines_.emplace_back();
    machine.id = absl::StrCat("w", machines_.size());
    machine.worker = std::make_shared<SimulatedWorker>(
        machine.id, *blobs_, [this, &machine] {
          while (OneIn(2)) Interleave();
          return !machine.cut_off && !OneIn(12) &&
                 !(calling_ && calling_->dead);
        });
  }

  // Enough for every session, whatever is dead or draining.
  void AddWorkers() {
    for (Machine& machine : machines_) machine.cut_off = false;
    for (int i =
             scheduler().sessions().List(kDefaultTenant, {}).sessions_size();
         i > 0; i -= 3) {
      AddWorker();
    }
  }

  void Deliver(Machine& machine, bool all) {
    if (machine.cut_off || machine.worker->Refuses()) return;
    machine.answers.push_back(Beat(scheduler(), machine.worker));
    // Late, and out of order.
    std::ranges::shuffle(machine.answers, random_);
    for (; !machine.answers.empty() && (all || !OneIn(3));
         machine.answers.pop_back()) {
      machine.worker->Reported(machine.answers.back());
    }
  }

  void Tick() {
    calling_ = process_;
    calling_->scheduler->Tick();
    calling_->reconciler->Tick();
    // The catalog lags behind, and a restart loses what it lacks.
    if (!OneIn(2)) calling_->scheduler->catalog().Flush().IgnoreError();
    calling_ = nullptr;
  }

  void Step() {
    if (OneIn(3)) {
      now_ += absl::Milliseconds(random_() % 1000);
      for (Machine& machine : machines_) Deliver(machine, /*all=*/false);
      Tick();
    } else if (OneIn(10) && clients_.size() < 9) {
      calling_ = process_;
      const auto opened = calling_->scheduler->opener().Open(
          kDefaultTenant,
          Parse<v1::OpenSessionRequest>("lease { seconds: 80000 }"), NeverStop);
      if (opened.ok() && calling_->scheduler->catalog().Flush().ok() &&
          !calling_->dead) {
        clients_.emplace_back(opened->session_id(), Client());
      }
      calling_ = nullptr;
    } else {
      Interleave();
    }
  }

  void Interleave() {
    Machine& machine = *std::next(
        machines_.begin(), static_cast<int>(random_() % machines_.size()));
    if (OneIn(8)) {
      scheduler()
          .workers()
          .Drain(Parse<v1::DrainWorkerRequest>(
              absl::StrCat("worker: '", machine.id, "' undo: ", random_() % 2)))
          .IgnoreError();
    } else if (OneIn(40)) {
      Restart();
    } else if (OneIn(150)) {
      machine.worker->Kill();
      AddWorker();
    } else if (OneIn(machine.cut_off ? 5 : 40)) {
      machine.cut_off = !machine.cut_off;
    } else {
      Deliver(machine, /*all=*/false);
    }
    for (auto& [id, client] : clients_) Work(id, client);
  }

  void Work(const std::string& id, Client& client) {
    if (const auto route = scheduler().sessions().Find(kDefaultTenant, id);
        route.ok()) {
      const bool news =
          client.routes
              .try_emplace(route->spec.epoch(),
                           static_cast<SimulatedWorker*>(route->link.get()),
                           route->spec)
              .second;
      moves_ += news && client.routes.size() > 1 ? 1 : 0;
    }
    const std::string host =
        scheduler().sessions().Describe(kDefaultTenant, id).value().worker();
    for (const Machine& machine : machines_) {
      client.at_risk |=
          machine.id == host && (machine.cut_off || machine.worker->Refuses());
    }
    int owners = 0;
    for (const auto& [epoch, route] : client.routes) {
      const auto& [worker, spec] = route;
      if (!worker->Serves(spec)) continue;
      ++owners;
      const uint64_t input = random_();
      ASSERT_EQ(worker->Run(spec, input).value(),
                client.state = Mixed(client.state, input))
          << "a replica has lost a batch";
    }
    ASSERT_LE(owners, 1);
  }

  void CheckSettled() {
    size_t living = 0;
    for (auto& [id, client] : clients_) {
      Work(id, client);
      const v1::Session state =
          scheduler().sessions().Describe(kDefaultTenant, id).value();
      if (!state.end_reason().empty()) {
        EXPECT_TRUE(client.at_risk) << state.end_reason();
        continue;
      }
      ASSERT_FALSE(client.routes.empty());
      const auto& [worker, spec] = client.routes.rbegin()->second;
      EXPECT_TRUE(worker->Serves(spec)) << state.waiting_for();
      ++living;
    }
    // An open whose answer was lost leaves a session too.
    const size_t listed =
        scheduler().sessions().List(kDefaultTenant, {}).sessions_size();
    EXPECT_GE(listed, living);
    size_t replicas = 0;
    size_t booked = 0;
    for (const Machine& machine : machines_)
      replicas += machine.worker->replicas();
    for (const v1::ListWorkersResponse all =
             scheduler().workers().ListWorkers();
         const v1::Worker& worker : all.workers()) {
      booked += worker.sessions();
      EXPECT_LE(worker.sessions(), worker.draining() ? 0 : 3);
    }
    EXPECT_EQ(replicas, booked);
    EXPECT_LE(booked, listed);
  }

  std::mt19937_64 random_;
  absl::Time now_ = absl::UnixEpoch();
  bool calm_ = false;
  int moves_ = 0;
  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::unique_ptr<DirectoryStore> blobs_ = SimulatedStore(folder_);
  const std::unique_ptr<Catalog> catalog_ =
      OpenSqliteCatalog(":memory:").value();
  std::list<Machine> machines_;
  std::vector<std::pair<std::string, Client>> clients_;
  std::shared_ptr<Process> process_;
  // The one that is in a call to a worker.
  std::shared_ptr<Process> calling_;
};

class Simulation : public testing::Test {
 protected:
  // With FARSHORE_SEED, the scheduler's log tells that seed's history.
  Simulation() {
    if (Seeds(2).size() == 1)
      absl::SetStderrThreshold(absl::LogSeverity::kInfo);
  }
};

TEST_F(Simulation, NoOrderOfEventsGivesASessionTwoOwnersOrLosesABatch) {
  int moves = 0;
  for (const uint64_t seed : Seeds(100)) {
    SCOPED_TRACE(absl::StrCat("FARSHORE_SEED=", seed));
    World world(seed);
    world.Run(400);
    moves += world.moves();
    if (HasFailure()) return;
  }
  EXPECT_GT(moves, 0);
}

// A recoverable session has threads, so here the seed fixes the faults but not
// their order.
TEST_F(Simulation, ARecoverableSessionRunsEachBatchOnceOverALossyNetwork) {
  for (const uint64_t seed : Seeds(3)) {
    SCOPED_TRACE(absl::StrCat("FARSHORE_SEED=", seed));
    const TemporaryDirectory folder = TemporaryDirectory::Create().value();
    const auto blobs = SimulatedStore(folder);
    const auto catalog = OpenSqliteCatalog(":memory:").value();
    std::atomic<uint64_t> calls = seed << 32;
    std::atomic<bool> lossy = false;
    // One loss after each reply that the client gets, so that there is always
    // progress.
    const auto network = [&] {
      return std::mt19937_64(++calls)() % 16 != 0 || !lossy.exchange(false);
    };
    const std::array workers = {
        std::make_shared<SimulatedWorker>("a", *blobs, network),
        std::make_shared<SimulatedWorker>("b", *blobs, network)};
    const auto scheduler = Scheduler::Create(*catalog, *blobs, {}).value();
    SessionReconciler reconciler(*scheduler);
    const auto tick = [&] {
      for (const auto& worker : workers) {
        worker->Reported(Beat(*scheduler, worker));
      }
      scheduler->Tick();
      reconciler.Tick();
    };
    tick();
    Ticker ticker;
    ticker.Start(absl::Milliseconds(1), tick);
    const std::string id =
        scheduler->opener()
            .Open(kDefaultTenant,
                  Parse<v1::OpenSessionRequest>(
                      "recoverable: true max_replay { nanos: 2000000 }"),
                  NeverStop)
            .value()
            .session_id();
    const auto session = reconciler.FindRecoverable(kDefaultTenant, id).value();

    std::mt19937_64 random(seed);
    uint64_t state = 0;
    for (uint64_t sequence = 0; sequence < 300;) {
      const uint64_t acknowledged = sequence;
      std::vector<std::pair<std::future<SharedReply>, uint64_t>> expected;
      for (uint64_t burst = 1 + (random() % 8); burst > 0; --burst) {
        v1::SubmitRequest batch;
        const uint64_t input = random();
        batch.add_ops()->mutable_copy_out()->set_offset(input);
        batch.set_acknowledged(acknowledged);
        if (random() % 8 != 0) batch.set_sequence(++sequence);
        state = Mixed(state, input);
        for (uint64_t sends = batch.sequence() == 0 ? 1 : 1 + (random() % 2);
             sends > 0; --sends) {
          std::promise<SharedReply> reply;
          expected.emplace_back(reply.get_future(), state);
          ASSERT_OK(session->Submit(
              batch, [reply = std::move(reply)](SharedReply done) mutable {
                reply.set_value(std::move(done));
              }));
        }
      }
      lossy = true;
      for (auto& [reply, want] : expected) {
        const SharedReply got = reply.get();
        ASSERT_OK(*got);
        ASSERT_EQ(got->results(0).data(), absl::StrCat(want));
      }
      if (random() % 8 == 0) ASSERT_OK(session->Save(NeverStop));
    }
    EXPECT_GT(
        scheduler->sessions().Describe(kDefaultTenant, id).value().epoch(), 10);
  }
}

}  // namespace

}  // namespace farshore
