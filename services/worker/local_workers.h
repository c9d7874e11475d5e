#ifndef FARSHORE_SERVICES_WORKER_LOCAL_WORKERS_H_
#define FARSHORE_SERVICES_WORKER_LOCAL_WORKERS_H_

#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/threads/wait.h"
#include "rpc/address.h"
#include "services/server/server_process.h"

namespace farshore {

// The worker processes of `farshore serve`.
class LocalWorkers {
 public:
  // Each worker gets `flags`, and a folder of its own in `data_dir`.
  LocalWorkers(Address scheduler, std::filesystem::path data_dir,
               std::vector<std::string> flags)
      : scheduler_(std::move(scheduler)),
        data_dir_(std::move(data_dir)),
        flags_(std::move(flags)) {}
  // Signals all workers first, so that they stop in parallel.
  ~LocalWorkers() { Signal(SIGTERM); }

  // Returns when all are ready.
  absl::Status Start(size_t count);
  void ReplaceDead();
  // Drains and stops the workers, which needs the scheduler to be running.
  // `forced()` cuts the drain short. Fails if a worker exits with an error;
  // that worker logs the sessions that it dropped.
  absl::Status Stop(StopCheck forced);

 private:
  void Signal(int signal) const;
  absl::StatusOr<ServerProcess> StartOne(size_t index) const;

  const Address scheduler_;
  const std::filesystem::path data_dir_;
  const std::vector<std::string> flags_;
  std::vector<ServerProcess> workers_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_LOCAL_WORKERS_H_
