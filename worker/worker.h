#ifndef FARSHORE_WORKER_WORKER_H_
#define FARSHORE_WORKER_WORKER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/linked_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "common/threads/polling.h"
#include "common/threads/ticker.h"
#include "storage/blobs/retrying_store.h"
#include "storage/program_index.h"
#include "worker/process/executor_pool.h"
#include "worker/session/session.h"

namespace farshore {

// The cluster services that a worker uses. They must outlive the worker.
struct ClusterAccess {
  BlobStore& blobs;
  ProgramIndex& programs;
  Peers& peers;
};

// One machine's devices, and the sessions on them. It loads no driver, so no
// kernel can take it down. Thread-safe.
class Worker {
 public:
  struct Options {
    std::string id;
    // See Inventory::Select.
    std::vector<std::string> devices;
    std::map<std::string, std::string> labels;
    Helpers::Options helpers;
    // The Python environment whose PyTorch sessions can use, if any.
    std::filesystem::path torch;
    // Paths that confined helpers must not be able to read.
    std::vector<std::filesystem::path> secrets;
    // Set when tenants share the worker: sessions then get only zeroed memory.
    bool clear_memory = false;
    // Whether repeated runs of launches are replayed as graphs.
    bool find_graphs = true;
    // How many executors to start ahead of time for each device.
    uint32_t warm_executors = 2;
    // How long an exclusive batch may keep another session waiting.
    absl::Duration exclusive_limit = absl::Seconds(10);
    // The most compilations that run at once.
    int compilations = UsableCores();
    // Host memory for each executor.
    uint64_t executor_memory = 8 * kGiB;
    // Host memory for all exports that wait to be imported.
    uint64_t export_memory = 4 * kGiB;
  };

  // `on_change` is called when the scheduler needs a report without delay.
  static absl::StatusOr<std::unique_ptr<Worker>> Create(
      Options options, ClusterAccess cluster, std::function<void()> on_change);
  ~Worker();

  std::vector<v1::Device> devices() const;
  Exports& exports() { return exports_; }

  // Blocks until the session can take batches. Does nothing if the worker
  // already has the session at that epoch.
  absl::Status StartSession(
      const internal::v1::SessionSpec& spec,
      const internal::v1::Checkpoint* checkpoint = nullptr);

  // Null if the session is unknown. An ended session stays for a while, so that
  // callers can learn why it ended.
  std::shared_ptr<WorkerSession> FindSession(const std::string& id);

  // Finds a replica. Null unless the worker has the session at that epoch.
  std::shared_ptr<WorkerSession> FindReplica(
      const internal::v1::ReplicaId& replica);
  // Ends all sessions, and starts no more. `why` is their `end_reason`.
  void CloseAll(std::string_view why = "its worker shut down");

  // Whether any session is starting, or still holds memory.
  bool HasSessions();
  // The ids of the live sessions that would be lost with this worker. Excludes
  // recoverable sessions and those that run jobs' tasks.
  std::vector<std::string> IrreplaceableSessions();
  // See RegisterRequest.closed.
  std::vector<std::string> ClosedRecoverableSessions();
  // The sessions that the next report will list.
  std::vector<internal::v1::SessionSpec> Sessions();
  internal::v1::HeartbeatRequest Report();
  // Acts on the scheduler's answer to a report.
  void Reported(const internal::v1::HeartbeatRequest& report,
                const internal::v1::HeartbeatResponse& answer);

 private:
  struct DeviceSlot {
    DeviceSlot(LocalDevice local, DeviceLock& lock, const Helpers& helpers,
               size_t warm)
        : device(std::move(local)),
          device_lock(lock),
          pool(helpers, device, device_lock, warm, /*pytorch=*/false),
          torch_pool(helpers, device, device_lock,
                     warm > 0 && !device.info.pytorch().empty() ? 1 : 0,
                     /*pytorch=*/true) {}

    // As ExecutorPool::Refill.
    bool Refill() {
      const bool full = pool.Refill();
      return torch_pool.Refill() && full;
    }

    const LocalDevice device;
    DeviceLock& device_lock;
    ActivityMeter activity;
    ExecutorPool pool;
    // Loading PyTorch takes seconds, and memory that other sessions do not
    // need.
    ExecutorPool torch_pool;
  };

  Worker(Options options, ClusterAccess cluster,
         std::function<void()> on_change,
         const internal::v1::CompilerInfo& compilers);

  std::vector<std::shared_ptr<WorkerSession>> TrackedSessions();
  absl::Status StartReplica(DeviceSlot& slot,
                            const internal::v1::SessionSpec& spec,
                            const internal::v1::Checkpoint* checkpoint);
  void Supervise();

  const Options options_;
  const std::function<void()> on_change_;
  const Helpers helpers_;
  std::atomic<bool> closed_ = false;
  RetryingStore blobs_;
  RetryingStore origin_;
  Compiler compiler_;
  ProgramCache programs_;
  Exports exports_;
  model::LibraryFinder tensorflow_;
  const WorkerResources resources_;
  // Keyed by uuid, since one GPU may be both a CUDA and a Vulkan device.
  std::map<std::string, DeviceLock> device_locks_;
  std::list<DeviceSlot> slots_;

  absl::Mutex mu_;
  absl::flat_hash_set<std::string> starting_ ABSL_GUARDED_BY(mu_);
  // A session stays here until the scheduler knows that it has ended.
  absl::flat_hash_map<std::string, std::shared_ptr<WorkerSession>> sessions_
      ABSL_GUARDED_BY(mu_);
  // The sessions whose end the scheduler has acknowledged, oldest first.
  absl::linked_hash_map<std::string, std::shared_ptr<WorkerSession>> ended_
      ABSL_GUARDED_BY(mu_);

  Ticker supervisor_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_WORKER_H_
