#include "bench/interruptions.h"

#include <algorithm>
#include <csignal>
#include <vector>

#include "absl/status/status_macros.h"
#include "bench/counter.h"
#include "client/cpp/client.h"
#include "common/os/file.h"
#include "services/server/server_process.h"

namespace farshore::bench {

namespace {

absl::StatusOr<double> TimeReadAndWrite(const client::Client& client,
                                        const v1::Device& device,
                                        std::vector<uint64_t>& words) {
  v1::OpenSessionRequest request;
  request.mutable_device()->set_id(device.id());
  ABSL_ASSIGN_OR_RETURN(client::Session session, client.Open(request));
  const client::Buffer buffer =
      session.Allocate(words.size() * sizeof(uint64_t));
  ABSL_RETURN_IF_ERROR(session.Sync());
  return SecondsFor([&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(session.Read(buffer, words));
    return session.Write(buffer, words);
  });
}

absl::StatusOr<std::string> IdOfWorkerAt(const client::Client& client,
                                         const std::string& address) {
  ABSL_ASSIGN_OR_RETURN(const v1::ListWorkersResponse listed,
                        client.ListWorkers());
  const auto it =
      std::ranges::find(listed.workers(), address, &v1::Worker::address);
  if (it == listed.workers().end()) {
    return absl::UnavailableError("the second worker has left");
  }
  return it->id();
}

}  // namespace

absl::StatusOr<Interrupted> Interrupt(const std::string& address,
                                      const v1::Device& device, uint64_t bytes,
                                      Interruption interruption) {
  ABSL_ASSIGN_OR_RETURN(
      const client::Client client,
      client::Client::Connect(address, {.credentials = Credentials()}));
  std::vector<uint64_t> words(bytes / sizeof(uint64_t));
  Interrupted times;
  ABSL_ASSIGN_OR_RETURN(times.copying, TimeReadAndWrite(client, device, words));

  ABSL_ASSIGN_OR_RETURN(const TemporaryDirectory data,
                        TemporaryDirectory::Create());
  ABSL_ASSIGN_OR_RETURN(
      ServerProcess worker,
      ServerProcess::Start({"worker", "--quiet", "--warm", "0", "--scheduler",
                            address, "--data-dir", data.path(), "--devices",
                            device.id().substr(device.worker().size() + 1)}));
  ABSL_RETURN_IF_ERROR(worker.AwaitReady());
  v1::OpenSessionRequest request;
  ABSL_ASSIGN_OR_RETURN(*request.mutable_device()->mutable_worker(),
                        IdOfWorkerAt(client, worker.address()));
  request.set_recoverable(interruption != Interruption::kDrain);
  if (request.recoverable()) request.mutable_max_replay()->set_seconds(3600);
  ABSL_ASSIGN_OR_RETURN(client::Session opened, client.Open(request));
  Counter counter(std::move(opened));
  client::Session& session = counter.session();
  const client::Buffer buffer = session.Allocate(bytes);
  FillRandomly(words);
  ABSL_RETURN_IF_ERROR(session.Write(buffer, words));
  if (interruption == Interruption::kDeathAfterCheckpoint) {
    ABSL_RETURN_IF_ERROR(session.Save(session.id(), {}).status());
    ABSL_RETURN_IF_ERROR(client.DeleteCheckpoint(session.id()));
  }
  ABSL_RETURN_IF_ERROR(counter.LaunchAndRead(kLaunches));

  const bool drain = interruption == Interruption::kDrain ||
                     interruption == Interruption::kDrainRecoverable;
  worker.process().Signal(drain ? SIGTERM : SIGKILL);
  for (bool gone = false; !gone;) {
    gone = worker.process().WaitFor(absl::ZeroDuration()).has_value();
    ABSL_ASSIGN_OR_RETURN(const double seconds,
                          SecondsFor([&] { return counter.LaunchAndRead(1); }));
    times.pause = std::max(times.pause, seconds);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<uint64_t> kept,
                        session.Read<uint64_t>(buffer));
  if (kept != words) return absl::DataLossError("the buffer came back changed");
  return times;
}

}  // namespace farshore::bench
