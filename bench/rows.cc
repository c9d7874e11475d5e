#include "bench/rows.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "absl/time/clock.h"
#include "bench/baselines.h"
#include "bench/counter.h"
#include "bench/growth.h"
#include "bench/interruptions.h"
#include "bench/placement.h"
#include "bench/process_tree.h"
#include "bench/tcp_proxy.h"
#include "bench/tiny_tasks.h"
#include "bench/tls_cluster.h"
#include "client/cpp/client.h"
#include "common/hash/checksum.h"
#include "common/hash/digest.h"

namespace farshore::bench {

namespace {

using client::Path;

constexpr absl::Duration kProxyDelay = absl::Milliseconds(10);

Unit Microseconds() {
  return {"us", [](double seconds) { return seconds * 1e6; }};
}
Unit Milliseconds() {
  return {"ms", [](double seconds) { return seconds * 1e3; }};
}
Unit Throughput(uint64_t bytes) {
  return {"GB/s", [bytes](double seconds) {
            return static_cast<double>(bytes) / seconds / 1e9;
          }};
}

// One method for each kind of row.
class Rows {
 public:
  Rows(const Options& options, v1::Device device)
      : options_(options), device_(std::move(device)) {}

  absl::StatusOr<Measured> RoundTrip(Path path) {
    ABSL_ASSIGN_OR_RETURN(Samples tcp, TcpRoundTrips(budget_));
    ABSL_ASSIGN_OR_RETURN(client::Session session, Open(device_, path));
    ABSL_ASSIGN_OR_RETURN(Samples samples,
                          Sample(budget_, [&] { return session.Sync(); }));
    return Measured{Microseconds(), std::move(samples), "raw TCP echo",
                    std::move(tcp)};
  }

  absl::StatusOr<Measured> LaunchAndRead(Path path) {
    ABSL_ASSIGN_OR_RETURN(Samples floor, Local(device_, "one"));
    ABSL_ASSIGN_OR_RETURN(const Samples tcp, TcpRoundTrips(budget_));
    for (size_t i = 0; i < floor.size(); ++i) floor[i] += tcp[i % tcp.size()];
    ABSL_ASSIGN_OR_RETURN(client::Session session, Open(device_, path));
    ABSL_ASSIGN_OR_RETURN(Samples samples,
                          Counter(std::move(session)).Time(budget_, 1));
    return Measured{Microseconds(), std::move(samples),
                    "raw TCP echo plus in process", std::move(floor)};
  }

  // How one round of launches differs from the round before.
  enum class Rounds : uint8_t { kSame, kNewScalar, kNewOrder };

  absl::StatusOr<Measured> Launches(const v1::Device& device, Rounds rounds) {
    ABSL_ASSIGN_OR_RETURN(Samples local, Local(device, "many"));
    ABSL_ASSIGN_OR_RETURN(client::Session session, Open(device, Path::kDirect));
    Counter counter(std::move(session));
    ABSL_ASSIGN_OR_RETURN(
        Samples samples,
        rounds == Rounds::kSame        ? counter.Time(budget_, kLaunches)
        : rounds == Rounds::kNewScalar ? counter.TimeChanging(budget_)
                                       : counter.TimeUnrepeated(budget_));
    return Measured{Milliseconds(), std::move(samples), "in process",
                    std::move(local)};
  }

  absl::StatusOr<Measured> Graph(const v1::Device& device) {
    ABSL_ASSIGN_OR_RETURN(Samples local, Local(device, "graph"));
    ABSL_ASSIGN_OR_RETURN(client::Session session, Open(device, Path::kDirect));
    Counter counter(std::move(session));
    client::GraphBuilder builder = counter.session().NewGraph();
    counter.Launch(builder, kLaunches);
    const client::Graph graph = counter.session().Record(std::move(builder));
    ABSL_RETURN_IF_ERROR(counter.ReadAfter(0));
    ABSL_ASSIGN_OR_RETURN(Samples samples, Sample(budget_, [&] {
                            counter.session().Run(graph);
                            return counter.ReadAfter(kLaunches);
                          }));
    return Measured{Milliseconds(), std::move(samples), "in process",
                    std::move(local)};
  }

  absl::StatusOr<Measured> Copy(bool upload) {
    const uint64_t bytes = options_.quick ? 64 * kMiB : 256 * kMiB;
    ABSL_ASSIGN_OR_RETURN(Samples tcp,
                          TcpRoundTrips(budget_, /*delay=*/{}, bytes));
    ABSL_ASSIGN_OR_RETURN(client::Session session,
                          Open(device_, Path::kDirect));
    const client::Buffer buffer = session.Allocate(bytes);
    std::vector<uint64_t> sent(bytes / sizeof(uint64_t));
    std::vector<uint64_t> received(sent.size());
    FillRandomly(sent);
    ABSL_RETURN_IF_ERROR(session.Write(buffer, sent));
    ABSL_ASSIGN_OR_RETURN(Samples samples, Sample(budget_, [&] {
                            return upload ? session.Write(buffer, sent)
                                          : session.Read(buffer, received);
                          }));
    ABSL_RETURN_IF_ERROR(session.Read(buffer, received));
    if (received != sent) {
      return absl::DataLossError("the buffer came back changed");
    }
    return Measured{Throughput(bytes), std::move(samples),
                    "raw TCP, one connection", std::move(tcp)};
  }

  // Stored blobs, onto a device whose worker has none of them.
  absl::StatusOr<Measured> BlobLoad() {
    const uint64_t bytes = std::min(options_.quick ? 64 * kMiB : 4 * kGiB,
                                    device_.limits().max_buffer_size());
    ABSL_ASSIGN_OR_RETURN(const client::Client client, Connect(options_));
    ABSL_ASSIGN_OR_RETURN(client::Session session,
                          Open(device_, Path::kDirect));
    const client::Buffer buffer = session.Allocate(bytes);
    std::vector<uint64_t> words(bytes / sizeof(uint64_t));
    FillRandomly(words);
    ABSL_ASSIGN_OR_RETURN(Samples bulk, Sample(budget_, [&] {
                            return session.Write(buffer, words);
                          }));
    FillRandomly(words);
    ABSL_ASSIGN_OR_RETURN(const v1::Content content,
                          client.blobs().Upload(words));
    ABSL_ASSIGN_OR_RETURN(const double seconds, SecondsFor([&] {
                            session.Write(buffer, content);
                            return session.Sync();
                          }));
    const uint64_t sent = Checksum::Of(client::Bytes(words).view());
    std::ranges::fill(words, 0);
    ABSL_RETURN_IF_ERROR(session.Read(buffer, words));
    if (Checksum::Of(client::Bytes(words).view()) != sent) {
      return absl::DataLossError("the buffer came back changed");
    }
    return Measured{
        Throughput(bytes), {seconds}, "a bulk upload", std::move(bulk)};
  }

  // `row` on a cluster with TLS, beside the same on this one.
  absl::StatusOr<Measured> WithTls(
      absl::FunctionRef<absl::StatusOr<Measured>(Rows&)> row) {
    ABSL_ASSIGN_OR_RETURN(Measured plain, row(*this));
    ABSL_ASSIGN_OR_RETURN(const TlsCluster cluster, TlsCluster::Start(device_));
    Options options = options_;
    options.address = cluster.server.address();
    options.credentials = cluster.credentials;
    ABSL_ASSIGN_OR_RETURN(const client::Client client, Connect(options));
    ABSL_ASSIGN_OR_RETURN(const auto devices, client.ListDevices());
    Rows secure(options, devices.at(0));
    secure.local_ = local_;
    ABSL_ASSIGN_OR_RETURN(Measured measured, row(secure));
    measured.baseline_name = "the same without TLS";
    measured.baseline = std::move(plain.samples);
    return measured;
  }

  // What being recoverable costs: `launches` and a read, beside a plain session
  // through the relay.
  absl::StatusOr<Measured> RecoverableLaunches(int launches) {
    return BesidePlain(
        launches == 1 ? Microseconds() : Milliseconds(),
        [&](client::Session session) {
          return Counter(std::move(session)).Time(budget_, launches);
        });
  }

  absl::StatusOr<Measured> RecoverableUpload() {
    std::vector<uint64_t> words((options_.quick ? 16 * kMiB : 256 * kMiB) /
                                sizeof(uint64_t));
    const uint64_t bytes = words.size() * sizeof(uint64_t);
    const auto sample =
        [&](client::Session session) -> absl::StatusOr<Samples> {
      const client::Buffer buffer = session.Allocate(bytes);
      const auto write = [&] { return session.Write(buffer, words); };
      Samples samples(3);
      for (double& seconds : samples) {
        FillRandomly(words);
        ABSL_ASSIGN_OR_RETURN(seconds, SecondsFor(write));
      }
      return samples;
    };
    return BesidePlain(Throughput(bytes), sample);
  }

  absl::StatusOr<Measured> TinyTasks() {
    Measured measured{{"1/s", [](double seconds) { return 1 / seconds; }},
                      Samples(options_.quick ? 1 : 3),
                      "launches and reads through the relay"};
    ABSL_ASSIGN_OR_RETURN(client::Session session, Open(device_, Path::kRelay));
    Counter counter(std::move(session));
    ABSL_ASSIGN_OR_RETURN(measured.baseline, counter.Time(budget_, 1));
    ABSL_RETURN_IF_ERROR(counter.session().Close());
    ABSL_ASSIGN_OR_RETURN(const client::Client client, Connect(options_));
    const uint32_t count = options_.quick ? 1000 : 10000;
    for (double& seconds : measured.samples) {
      AwaitWarmPool();
      ABSL_ASSIGN_OR_RETURN(seconds, SecondsFor([&] {
                              return RunTinyTasks(client, device_, count);
                            }));
      seconds /= count;
    }
    return measured;
  }

  absl::StatusOr<Measured> Pause(Interruption interruption) {
    Measured measured{Milliseconds(), {}, "reading and writing its memory"};
    for (int i = 0; i < (options_.quick ? 1 : 3); ++i) {
      ABSL_ASSIGN_OR_RETURN(
          const Interrupted times,
          Interrupt(options_.address, device_,
                    options_.quick ? 16 * kMiB : kGiB, interruption));
      measured.samples.push_back(times.pause);
      measured.baseline.push_back(times.copying);
    }
    return measured;
  }

  absl::StatusOr<Measured> Growth(Load load, bool memory) {
    if (!growth_.contains(load)) {
      ABSL_ASSIGN_OR_RETURN(growth_[load].first, MeasureLoad(device_, load, 1));
      ABSL_ASSIGN_OR_RETURN(growth_[load].second,
                            MeasureLoad(device_, load, 10));
    }
    const auto& [usual, tenfold] = growth_[load];
    if (!memory) {
      return Measured{Milliseconds(),
                      {tenfold.seconds},
                      "a tenth of the size",
                      {usual.seconds}};
    }
    return Measured{{"MiB", [](double bytes) { return bytes / kMiB; }},
                    {tenfold.peak_bytes},
                    "a tenth of the size",
                    {usual.peak_bytes}};
  }

  absl::StatusOr<Measured> BlobUpload() {
    const uint64_t bytes = options_.quick ? 64 * kMiB : kGiB;
    ABSL_ASSIGN_OR_RETURN(const client::Client client, Connect(options_));
    std::vector<uint64_t> words(bytes / sizeof(uint64_t));
    Measured measured{Throughput(bytes), Samples(3), "SHA-256 on one core"};
    for (double& seconds : measured.samples) {
      FillRandomly(words);
      ABSL_ASSIGN_OR_RETURN(seconds, SecondsFor([&] {
                              return client.blobs().Upload(words).status();
                            }));
      ABSL_ASSIGN_OR_RETURN(measured.baseline.emplace_back(), SecondsFor([&] {
                              Digest::Of(client::Bytes(words).view());
                              return absl::OkStatus();
                            }));
    }
    return measured;
  }

  absl::StatusOr<Measured> FirstResult() {
    ABSL_ASSIGN_OR_RETURN(Samples local, Local(device_, "open"));
    ABSL_ASSIGN_OR_RETURN(const client::Client client, Connect(options_));
    Samples samples(options_.quick ? 4 : 10);
    for (double& seconds : samples) {
      AwaitWarmPool();
      std::optional<Counter> counter;
      ABSL_ASSIGN_OR_RETURN(
          seconds, SecondsFor([&]() -> absl::Status {
            ABSL_ASSIGN_OR_RETURN(client::Session session,
                                  client.Open(RequestFor(device_)));
            return counter.emplace(std::move(session)).LaunchAndRead(1);
          }));
    }
    // The first may have compiled the kernel.
    samples.erase(samples.begin());
    return Measured{Milliseconds(), std::move(samples),
                    "in process, from no context", std::move(local)};
  }

  // Over a slow network, times kLaunches launches, or else ListDevices.
  absl::StatusOr<Measured> Delayed(bool launches) {
    ABSL_ASSIGN_OR_RETURN(Samples tcp, TcpRoundTrips(budget_ / 4, kProxyDelay));
    ABSL_ASSIGN_OR_RETURN(const auto proxy,
                          TcpProxy::Start(options_.address, kProxyDelay));
    ABSL_ASSIGN_OR_RETURN(const client::Client client, ConnectThrough(*proxy));
    ABSL_ASSIGN_OR_RETURN(client::Session session,
                          client.Open(RequestFor(device_)));
    Counter counter(std::move(session));
    ABSL_RETURN_IF_ERROR(counter.LaunchAndRead(1));
    ABSL_ASSIGN_OR_RETURN(Samples samples, Sample(budget_ / 2, [&] {
                            return launches ? counter.LaunchAndRead(kLaunches)
                                            : client.ListDevices().status();
                          }));
    return Measured{Milliseconds(), std::move(samples), "raw TCP echo, +10 ms",
                    std::move(tcp)};
  }

  // A bulk copy through the relay, over a link of 80 ms and 1 Gbit/s.
  absl::StatusOr<Measured> LongLink(bool upload) {
    constexpr double kBytesPerSecond = 1e9 / 8;
    const uint64_t bytes = options_.quick ? 64 * kMiB : kGiB;
    ABSL_ASSIGN_OR_RETURN(
        const auto proxy,
        TcpProxy::Start(options_.address, absl::Milliseconds(80),
                        kBytesPerSecond));
    ABSL_ASSIGN_OR_RETURN(const client::Client client, ConnectThrough(*proxy));
    ABSL_ASSIGN_OR_RETURN(client::Session session,
                          client.Open(RequestFor(device_)));
    const client::Buffer buffer = session.Allocate(bytes);
    std::vector<char> host(bytes);
    ABSL_RETURN_IF_ERROR(session.Sync());
    ABSL_ASSIGN_OR_RETURN(const double seconds, SecondsFor([&] {
                            return upload ? session.Write(buffer, host)
                                          : session.Read(buffer, host);
                          }));
    return Measured{Throughput(bytes),
                    {seconds},
                    "the link's rate",
                    {static_cast<double>(bytes) / kBytesPerSecond}};
  }

  static absl::StatusOr<Measured> Placement() {
    ABSL_ASSIGN_OR_RETURN(Samples tenth, Placements(100));
    ABSL_ASSIGN_OR_RETURN(Samples samples, Placements(1000));
    return Measured{Microseconds(), std::move(samples), "a tenth of the size",
                    std::move(tenth)};
  }

  // An idle cluster's CPU use. One session is open, to include an executor's.
  absl::StatusOr<Measured> IdleCpu() {
    ABSL_ASSIGN_OR_RETURN(client::Session session,
                          Open(device_, Path::kDirect));
    Counter counter(std::move(session));
    ABSL_RETURN_IF_ERROR(counter.LaunchAndRead(1));
    AwaitWarmPool();
    const absl::Duration span = absl::Seconds(options_.quick ? 2 : 10);
    const absl::Duration before = CpuTimeOfTree(options_.server);
    absl::SleepFor(span);
    const double share =
        absl::FDivDuration(CpuTimeOfTree(options_.server) - before, span);
    return Measured{{"% of a core", [](double part) { return part * 100; }},
                    {share},
                    "one busy core",
                    {1}};
  }

 private:
  static v1::OpenSessionRequest RequestFor(const v1::Device& device) {
    v1::OpenSessionRequest request;
    request.mutable_device()->set_id(device.id());
    // A short lease, so that an interrupted benchmark's sessions soon expire.
    request.mutable_lease()->set_seconds(30);
    request.set_park(false);
    return request;
  }

  absl::StatusOr<client::Client> ConnectThrough(const TcpProxy& proxy) const {
    return client::Client::Connect(
        proxy.address(), {.path = Path::kRelay,
                          .credentials = options_.credentials.ForAnyServer()});
  }

  absl::StatusOr<Measured> BesidePlain(
      Unit unit,
      absl::FunctionRef<absl::StatusOr<Samples>(client::Session)> sample)
      const {
    Measured measured{std::move(unit), {}, "a plain session, relayed"};
    for (const bool recoverable : {false, true}) {
      ABSL_ASSIGN_OR_RETURN(client::Session session,
                            Open(device_, Path::kRelay, recoverable));
      Samples& samples = recoverable ? measured.samples : measured.baseline;
      ABSL_ASSIGN_OR_RETURN(samples, sample(std::move(session)));
    }
    return measured;
  }

  // Sleeps while the worker replaces a warm executor: creating a context slows
  // other work on the device, and the API does not tell when it is done.
  void AwaitWarmPool() const {
    absl::SleepFor(device_.cpu() ? absl::Milliseconds(300)
                                 : absl::Milliseconds(1200));
  }

  absl::StatusOr<client::Session> Open(const v1::Device& device, Path path,
                                       bool recoverable = false) const {
    ABSL_ASSIGN_OR_RETURN(
        const client::Client client,
        Connect(options_, {.path = path, .patience = absl::Seconds(2)}));
    v1::OpenSessionRequest request = RequestFor(device);
    request.set_recoverable(recoverable);
    absl::StatusOr<client::Session> session = client.Open(request);
    AwaitWarmPool();
    return session;
  }

  absl::StatusOr<Samples> Local(const v1::Device& device,
                                const std::string& workload) {
    if (!local_.contains(device.api())) {
      AwaitWarmPool();
      ABSL_ASSIGN_OR_RETURN(local_[device.api()], InProcess(budget_, device));
    }
    return local_[device.api()][workload];
  }

  const Options& options_;
  const v1::Device device_;
  const absl::Duration budget_ =
      options_.quick ? absl::Milliseconds(250) : absl::Seconds(1);
  std::map<v1::Api, std::map<std::string, Samples>> local_;
  std::map<Load, std::pair<Cost, Cost>> growth_;
};

}  // namespace

absl::StatusOr<client::Client> Connect(const Options& bench,
                                       client::Options options) {
  options.credentials = bench.credentials;
  return client::Client::Connect(bench.address, std::move(options));
}

std::vector<PlannedRow> PlanRows(const Options& options,
                                 std::span<const v1::Device> devices) {
  const v1::Device& device = devices[0];
  const auto rows = std::make_shared<Rows>(options, device);
  std::vector<PlannedRow> plan = {
      {"round_trip", [=] { return rows->RoundTrip(Path::kDirect); }},
      {"round_trip_relay", [=] { return rows->RoundTrip(Path::kRelay); }},
      {"launch_and_read", [=] { return rows->LaunchAndRead(Path::kDirect); }},
      {"launch_and_read_relay",
       [=] { return rows->LaunchAndRead(Path::kRelay); }},
      {"1000_launches",
       [=] { return rows->Launches(device, Rows::Rounds::kSame); }},
      {"1000_launches_changing",
       [=] { return rows->Launches(device, Rows::Rounds::kNewScalar); }},
      {"1000_launches_unrepeated",
       [=] { return rows->Launches(device, Rows::Rounds::kNewOrder); }},
      {"1000_launches_graph", [=] { return rows->Graph(device); }},
      {"upload", [=] { return rows->Copy(/*upload=*/true); }},
      {"download", [=] { return rows->Copy(/*upload=*/false); }},
      {"blob_upload", [=] { return rows->BlobUpload(); }},
      {"blob_load", [=] { return rows->BlobLoad(); }},
      {"first_result", [=] { return rows->FirstResult(); }},
      {"delayed_1000_launches",
       [=] { return rows->Delayed(/*launches=*/true); }},
      {"delayed_properties", [=] { return rows->Delayed(/*launches=*/false); }},
      {"long_link_upload", [=] { return rows->LongLink(/*upload=*/true); }},
      {"long_link_download", [=] { return rows->LongLink(/*upload=*/false); }},
      {"recoverable_launch_and_read",
       [=] { return rows->RecoverableLaunches(1); }},
      {"recoverable_1000_launches",
       [=] { return rows->RecoverableLaunches(kLaunches); }},
      {"recoverable_upload", [=] { return rows->RecoverableUpload(); }},
      {"tiny_tasks", [=] { return rows->TinyTasks(); }},
      {"placement", Rows::Placement}};
  if (const auto it =
          std::ranges::find(devices, v1::API_VULKAN, &v1::Device::api);
      it != devices.end() && it != devices.begin()) {
    const v1::Device& vulkan = *it;
    plan.emplace_back("1000_launches_vulkan", [=] {
      return rows->Launches(vulkan, Rows::Rounds::kSame);
    });
    plan.emplace_back("1000_launches_vulkan_graph",
                      [=] { return rows->Graph(vulkan); });
  }
  if (options.server != 0) {
    plan.emplace_back("idle_cpu", [=] { return rows->IdleCpu(); });
    plan.emplace_back("drain_pause",
                      [=] { return rows->Pause(Interruption::kDrain); });
    plan.emplace_back("drain_pause_recoverable", [=] {
      return rows->Pause(Interruption::kDrainRecoverable);
    });
    plan.emplace_back("recovery", [=] {
      return rows->Pause(Interruption::kDeathAfterCheckpoint);
    });
    plan.emplace_back("recovery_from_log",
                      [=] { return rows->Pause(Interruption::kDeath); });
  }
  if (options.server != 0 && !options.quick) {
    plan.emplace_back("launch_and_read_tls", [=] {
      return rows->WithTls(
          [](Rows& on) { return on.LaunchAndRead(Path::kDirect); });
    });
    for (const bool upload : {true, false}) {
      plan.emplace_back(upload ? "upload_tls" : "download_tls", [=] {
        return rows->WithTls([&](Rows& on) { return on.Copy(upload); });
      });
    }
    for (const auto& [time, memory, load] :
         {std::tuple("growth_batch", "growth_batch_memory", Load::kBatch),
          std::tuple("growth_handles", "growth_handles_memory", Load::kHandles),
          std::tuple("growth_blobs", "growth_blobs_memory", Load::kBlobs),
          std::tuple("growth_tasks", "growth_tasks_memory", Load::kTasks)}) {
      plan.emplace_back(time,
                        [=] { return rows->Growth(load, /*memory=*/false); });
      plan.emplace_back(memory,
                        [=] { return rows->Growth(load, /*memory=*/true); });
    }
  }
  return plan;
}

}  // namespace farshore::bench
