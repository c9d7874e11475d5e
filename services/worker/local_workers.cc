#include "services/worker/local_workers.h"

#include <algorithm>
#include <optional>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"

namespace farshore {

absl::Status LocalWorkers::Start(size_t count) {
  while (workers_.size() < count) {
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

void LocalWorkers::ReplaceDead() {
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

absl::Status LocalWorkers::Stop(StopCheck forced) {
  constexpr absl::Duration kGraceOnceForced = absl::Seconds(10);
  Signal(SIGTERM);
  absl::Time deadline = absl::InfiniteFuture();
  absl::Status status;
  for (size_t index = 0; index < workers_.size(); ++index) {
    Subprocess& worker = workers_[index].process();
    while (!worker.WaitFor(kStopCheckPeriod)) {
      if (forced()) {
        Signal(SIGINT);
        deadline = std::min(deadline, MonotonicNow() + kGraceOnceForced);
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

void LocalWorkers::Signal(int signal) const {
  for (const ServerProcess& worker : workers_) {
    worker.process().Signal(signal);
  }
}

absl::StatusOr<ServerProcess> LocalWorkers::StartOne(size_t index) const {
  std::vector<std::string> arguments = {
      "worker",      "--embedded",
      "--scheduler", scheduler_.Local().ToString(),
      "--listen",    Address{scheduler_.host}.ToString(),
      "--data-dir",  data_dir_ / absl::StrCat(index)};
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  return ServerProcess::Start(std::move(arguments));
}

}  // namespace farshore
