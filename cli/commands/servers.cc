#include <csignal>
#include <iostream>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/commands/stop_signal.h"
#include "common/os/file.h"
#include "services/worker/local_workers.h"

namespace farshore::cli {

namespace {

// Whoever reads a server's output may exit first, as when a terminal closes on
// `farshore serve | tee`. Logging must not kill the server then.
StopSignal TakeServerSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  return {};
}

}  // namespace

absl::Status Serve(ServeFlags flags) {
  StopSignal stop = TakeServerSignals();
  std::optional<TemporaryDirectory> temporary;
  if (flags.temporary) {
    ABSL_ASSIGN_OR_RETURN(TemporaryDirectory folder,
                          TemporaryDirectory::Create());
    flags.scheduler.data_dir = temporary.emplace(std::move(folder)).path();
    flags.worker_flags.emplace_back("--temporary");
  }
  SchedulerProcess scheduler(flags);
  const std::string token = scheduler.IssueWorkerToken();
  ABSL_RETURN_IF_ERROR(scheduler.Start());
  if (const std::filesystem::path& tls = flags.scheduler.exposure.tls;
      !tls.empty()) {
    const std::filesystem::path file =
        flags.scheduler.data_dir / "workers" / "token";
    ABSL_RETURN_IF_ERROR(WriteSecretFile(file, token));
    flags.worker_flags.insert(flags.worker_flags.end(),
                              {"--tls", tls, "--token-file", file});
  }
  LocalWorkers workers(scheduler.address(),
                       flags.scheduler.data_dir / "workers",
                       flags.worker_flags);
  ABSL_RETURN_IF_ERROR(workers.Start(flags.workers));
  std::cout << scheduler.Announcement() << std::flush;
  while (!stop.WaitFor(absl::Seconds(1))) workers.ReplaceDead();
  // Stop the gateway before draining, since nobody could resume its sessions.
  scheduler.StopGateway();
  absl::Status stopped = workers.Stop([&] { return stop.InterruptedAgain(); });
  stopped.Update(scheduler.Stop());
  return flags.temporary ? absl::OkStatus() : stopped;
}

absl::Status RunScheduler(const ServeFlags& flags) {
  StopSignal stop = TakeServerSignals();
  SchedulerProcess scheduler(flags);
  ABSL_RETURN_IF_ERROR(scheduler.Start());
  std::cout << scheduler.Announcement() << std::flush;
  stop.Wait();
  return scheduler.Stop();
}

absl::Status RunWorker(WorkerServer::Options options) {
  StopSignal stop = TakeServerSignals();
  ABSL_ASSIGN_OR_RETURN(const auto worker,
                        WorkerServer::Start(std::move(options), [&] {
                          return stop.WaitFor(absl::ZeroDuration());
                        }));
  std::cout << kReadyLine << worker->address().ToString() << "\n" << std::flush;
  while (!stop.WaitFor(absl::Seconds(1))) {
    ABSL_RETURN_IF_ERROR(worker->CheckNotRevoked());
  }
  return worker->Drain([&] { return stop.InterruptedAgain(); });
}

}  // namespace farshore::cli
