#ifndef FARSHORE_SERVICES_WORKER_WORKER_SERVER_H_
#define FARSHORE_SERVICES_WORKER_WORKER_SERVER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/threads/wait.h"
#include "protocol/limits.h"
#include "rpc/address.h"
#include "worker/worker.h"

namespace farshore {

// A running worker, with its cache and its services. When destroyed, it ends
// its sessions and leaves the cluster.
class WorkerServer {
 public:
  struct Options {
    std::string scheduler = kDefaultAddress;
    std::string listen = "127.0.0.1:0";
    // HOST or HOST:PORT, where others reach it. Empty: where it listens.
    std::string advertise;
    Exposure exposure;
    // With TLS: the token that the worker sends to the scheduler and other
    // workers.
    std::filesystem::path token_file;
    std::filesystem::path data_dir;
    uint64_t cache_capacity = 16 * kGiB;
    // Per physical device.
    uint32_t max_sessions = 32;
    // How long to wait for a scheduler that is not up yet.
    absl::Duration join_timeout = absl::Seconds(30);
    // How long Drain may take. Kubernetes waits 30 seconds by default.
    absl::Duration drain_timeout = absl::Seconds(25);
    // The scheduler is this worker's parent process, so once gone it never
    // returns.
    bool embedded = false;
    // The scheduler deletes its data when it stops, so a drain would save
    // nothing.
    bool temporary = false;
    // Start fills in the `id`, the driver cache, and the settings that TLS
    // implies.
    Worker::Options worker;
  };

  // Returns once the scheduler has registered the worker.
  static absl::StatusOr<std::unique_ptr<WorkerServer>> Start(Options options,
                                                             StopCheck stopped);
  virtual ~WorkerServer() = default;

  virtual const Address& address() const = 0;

  // Unauthenticated once the scheduler has refused the worker's token. The
  // worker has then ended its sessions, and takes no more.
  virtual absl::Status CheckNotRevoked() const = 0;

  // Asks the scheduler to move the worker's sessions, and returns when they are
  // gone or time is up. DataLoss names the sessions that end with the worker.
  virtual absl::Status Drain(StopCheck stopped) = 0;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_WORKER_SERVER_H_
