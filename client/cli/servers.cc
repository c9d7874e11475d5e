#include <algorithm>
#include <csignal>
#include <iostream>
#include <memory>
#include <optional>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/stop_signal.h"
#include "common/clock.h"
#include "common/errors.h"
#include "common/file.h"
#include "common/ticker.h"
#include "services/scheduler/status_server.h"
#include "services/security/access_file.h"
#include "services/server_process.h"

namespace farshore::cli {

namespace {

// Whoever reads a server's output may go first, as when a terminal closes on
// `farshore serve | tee`. Logging must not kill the server then.
StopSignal TakeServerSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  return {};
}

// A scheduler, and what stands around it in its process.
class SchedulerProcess {
 public:
  // `flags` must outlive it.
  explicit SchedulerProcess(const ServeFlags& flags) : flags_(flags) {}

  // Before Start: returns a token that only this process and its cluster know.
  std::string IssueWorkerToken() {
    internal::v1::Token token;
    token.set_role(internal::v1::ROLE_WORKER);
    return IssueToken(token, own_tokens_);
  }

  absl::Status Start() {
    if (gate_.guarded()) {
      ABSL_RETURN_IF_ERROR(LoadAccess());
      reloader_.Start(absl::Seconds(1), [this] {
        const absl::Status status = LoadAccess();
        ABSL_LOG_IF_EVERY_N_SEC(ERROR, !status.ok(), 60)
            << "the earlier tokens and quotas stay in force: "
            << status.message();
      });
    }
    ABSL_ASSIGN_OR_RETURN(scheduler_,
                          SchedulerServer::Start(flags_.scheduler, gate_));
    if (!flags_.cloud.listen.empty()) ABSL_RETURN_IF_ERROR(StartGateway());
    if (!flags_.status_listen.empty()) {
      ABSL_ASSIGN_OR_RETURN(
          status_,
          StatusServer::Start(flags_.status_listen, flags_.scheduler.exposure,
                              gate_, *scheduler_));
    }
    return absl::OkStatus();
  }

  void AnnounceReady() const {
    std::cout << kReadyLine << address().ToString() << "\n";
    if (gateway_)
      std::cout << "CLOUD protocol on " << gateway_->address().ToString()
                << "\n";
    if (status_)
      std::cout << "status page on " << status_->address().ToString() << "\n";
    std::cout << std::flush;
  }

  const Address& address() const { return scheduler_->address(); }
  void StopGateway() { gateway_.reset(); }
  absl::Status Stop() {
    StopGateway();
    return scheduler_->Stop();
  }

 private:
  absl::Status LoadAccess() {
    ABSL_ASSIGN_OR_RETURN(internal::v1::Access access,
                          ReadAccess(flags_.access));
    access.MergeFrom(own_tokens_);
    gate_.Update(access);
    return absl::OkStatus();
  }

  absl::Status StartGateway() {
    cloud::Gateway::Options options = flags_.cloud;
    options.exposure = flags_.scheduler.exposure;
    if (gate_.guarded()) {
      options.credentials.server_name = kServerName;
      ABSL_ASSIGN_OR_RETURN(options.credentials.authorities,
                            ReadAuthorities(options.exposure.authorities()));
    }
    if (!flags_.cloud_token_file.empty()) {
      ABSL_ASSIGN_OR_RETURN(options.credentials.token,
                            ReadToken(flags_.cloud_token_file));
      ABSL_RETURN_IF_ERROR(InContext(
          "--cloud-token-file",
          gate_.Identify(options.credentials.token, kClientRoles).status()));
      options.exposure.tls.clear();
      ABSL_ASSIGN_OR_RETURN(const Address at, Address::Parse(options.listen));
      if (!at.loopback() && !options.exposure.insecure) {
        return absl::FailedPreconditionError(
            "--cloud-token-file lets in anyone who reaches --cloud-listen; use "
            "a loopback address, or --insecure if you trust the whole network");
      }
    } else if (gate_.guarded()) {
      options.log_in =
          [this](std::string_view header) -> absl::StatusOr<std::string> {
        ABSL_RETURN_IF_ERROR(
            gate_.Identify(BearerToken(header), kClientRoles).status());
        return std::string(BearerToken(header));
      };
    }
    ABSL_ASSIGN_OR_RETURN(
        gateway_, cloud::Gateway::Start(std::move(options), address().Local()));
    return absl::OkStatus();
  }

  const ServeFlags& flags_;
  internal::v1::Access own_tokens_;
  Gate gate_{!flags_.scheduler.exposure.tls.empty()};
  Ticker reloader_;
  std::unique_ptr<SchedulerServer> scheduler_;
  std::unique_ptr<cloud::Gateway> gateway_;
  std::unique_ptr<StatusServer> status_;
};

// The worker processes of `farshore serve`.
class LocalWorkers {
 public:
  LocalWorkers(const ServeFlags& flags, Address scheduler)
      : flags_(flags), scheduler_(std::move(scheduler)) {}

  // All stop at once, not one after another.
  ~LocalWorkers() { Signal(SIGTERM); }

  // Lets them drain, which they do while the scheduler still runs. It fails if
  // one does, which then names the sessions that it dropped.
  absl::Status Stop(StopSignal& stop) {
    constexpr absl::Duration kGraceOnceInsisted = absl::Seconds(10);
    Signal(SIGTERM);
    absl::Time deadline = absl::InfiniteFuture();
    absl::Status status;
    for (size_t index = 0; index < workers_.size(); ++index) {
      Subprocess& worker = workers_[index].process();
      while (!worker.WaitFor(kStopCheckPeriod)) {
        if (stop.Insisted()) {
          Signal(SIGINT);
          deadline = std::min(deadline, MonotonicNow() + kGraceOnceInsisted);
        }
        if (MonotonicNow() > deadline) Signal(SIGKILL);
      }
      if (const ExitStatus exit = worker.Wait(); !exit.ok()) {
        status.Update(absl::DataLossError(
            absl::StrCat("worker ", index, " ", exit.ToString(),
                         ", so not every session was kept")));
      }
    }
    return status;
  }

  absl::Status Start() {
    while (workers_.size() < flags_.workers) {
      ABSL_ASSIGN_OR_RETURN(ServerProcess worker, StartOne(workers_.size()));
      workers_.push_back(std::move(worker));
    }
    for (ServerProcess& worker : workers_) {
      if (!worker.AwaitReady().ok()) {
        return absl::UnavailableError("a worker did not start");
      }
    }
    return absl::OkStatus();
  }

  void ReplaceDead() {
    for (size_t index = 0; index < workers_.size(); ++index) {
      const std::optional<ExitStatus> exit =
          workers_[index].process().WaitFor(absl::ZeroDuration());
      if (!exit) continue;
      ABSL_LOG(WARNING) << "worker " << index << " " << exit->ToString()
                        << "; starting another";
      if (absl::StatusOr<ServerProcess> worker = StartOne(index); worker.ok()) {
        workers_[index] = *std::move(worker);
      }
    }
  }

 private:
  void Signal(int signal) const {
    for (const ServerProcess& worker : workers_) {
      worker.process().Signal(signal);
    }
  }

  absl::StatusOr<ServerProcess> StartOne(size_t index) const {
    std::vector<std::string> arguments = {
        "worker",
        "--embedded",
        "--scheduler",
        scheduler_.Local().ToString(),
        "--listen",
        Address{scheduler_.host}.ToString(),
        "--data-dir",
        flags_.scheduler.data_dir / "workers" / absl::StrCat(index)};
    arguments.insert(arguments.end(), flags_.worker_flags.begin(),
                     flags_.worker_flags.end());
    return ServerProcess::Start(std::move(arguments));
  }

  const ServeFlags& flags_;
  const Address scheduler_;
  std::vector<ServerProcess> workers_;
};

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
  LocalWorkers workers(flags, scheduler.address());
  ABSL_RETURN_IF_ERROR(workers.Start());
  scheduler.AnnounceReady();
  while (!stop.WaitFor(absl::Seconds(1))) workers.ReplaceDead();
  // First, since nobody could resume its sessions.
  scheduler.StopGateway();
  absl::Status stopped = workers.Stop(stop);
  stopped.Update(scheduler.Stop());
  return flags.temporary ? absl::OkStatus() : stopped;
}

absl::Status RunScheduler(const ServeFlags& flags) {
  StopSignal stop = TakeServerSignals();
  SchedulerProcess scheduler(flags);
  ABSL_RETURN_IF_ERROR(scheduler.Start());
  scheduler.AnnounceReady();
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
  stop.Wait();
  return worker->Drain([&] { return stop.Insisted(); });
}

}  // namespace farshore::cli
