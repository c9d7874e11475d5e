#ifndef FARSHORE_WORKER_WORKER_H_
#define FARSHORE_WORKER_WORKER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/linked_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "common/threads/polling.h"
#include "common/threads/ticker.h"
#include "storage/patient_store.h"
#include "storage/program_index.h"
#include "worker/process/executor_pool.h"
#include "worker/session/session.h"

namespace farshore {

// What a worker needs from the rest of the cluster. It outlives the worker.
struct ClusterAccess {
  BlobStore& blobs;
  ProgramIndex& programs;
  ExportSource& peers;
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
    // What confined helpers must not be able to read.
    std::vector<std::filesystem::path> secrets;
    // Tenants share it, so no memory reaches a session uncleared.
    bool clear_memory = false;
    // For each device.
    uint32_t warm_executors = 2;
    // How long an exclusive batch may keep another session waiting.
    absl::Duration exclusive_limit = absl::Seconds(10);
    // At a time.
    int compilations = UsableCores();
    // Host memory for each executor.
    uint64_t executor_memory = 8 * kGiB;
    // Host memory for all exports that wait to be imported.
    uint64_t export_memory = 4 * kGiB;
  };

  // `on_change` is called when the scheduler should hear of something at once.
  static absl::StatusOr<std::unique_ptr<Worker>> Create(
      Options options, ClusterAccess cluster, std::function<void()> on_change);
  ~Worker();

  std::vector<v1::Device> devices() const;
  Exports& exports() { return exports_; }

  // Blocks until the session can take batches. If that epoch of it exists, that
  // is all.
  absl::Status StartSession(
      const internal::v1::SessionSpec& spec,
      const internal::v1::Checkpoint* checkpoint = nullptr);

  // Null if there is none. Ended sessions stay for a while, to say why they
  // ended.
  std::shared_ptr<WorkerSession> FindSession(const std::string& id);

  // Null unless the worker has that epoch of the session.
  std::shared_ptr<WorkerSession> FindCopy(const internal::v1::ReplicaId& copy);
  // Ends all sessions, and starts no more.
  void CloseAll();

  // Whether any is starting, or has memory.
  bool HasSessions();
  // The ids of the living sessions that would end with this worker, which
  // recoverable ones and jobs' tasks outlive.
  std::vector<std::string> IrreplaceableSessions();
  // See RegisterRequest.closed.
  std::vector<std::string> ClosedRecoverableSessions();
  // Those that the next report will have.
  std::vector<internal::v1::SessionSpec> Sessions();
  internal::v1::HeartbeatRequest Report();
  // Acts on the scheduler's answer to a report.
  void Reported(const internal::v1::HeartbeatRequest& report,
                const internal::v1::HeartbeatResponse& answer);

 private:
  struct DeviceSlot {
    DeviceSlot(LocalDevice local, DeviceGate& its_gate, const Helpers& helpers,
               size_t warm)
        : device(std::move(local)),
          gate(its_gate),
          pool(helpers, device, gate, warm) {}

    const LocalDevice device;
    DeviceGate& gate;
    ActivityMeter activity;
    ExecutorPool pool;
  };

  Worker(Options options, ClusterAccess cluster,
         std::function<void()> on_change,
         const internal::v1::CompilerInfo& compilers);

  std::vector<std::shared_ptr<WorkerSession>> Unreported();
  absl::Status StartCopy(DeviceSlot& slot,
                         const internal::v1::SessionSpec& spec,
                         const internal::v1::Checkpoint* checkpoint);
  void Supervise();

  const Options options_;
  const std::function<void()> on_change_;
  const Helpers helpers_;
  std::atomic<bool> closed_ = false;
  PatientStore blobs_;
  PatientStore origin_;
  Compiler compiler_;
  ProgramCache programs_;
  Exports exports_;
  model::LibraryFinder tensorflow_;
  const WorkerResources resources_;
  // By uuid, since one piece of hardware may be two devices.
  std::map<std::string, DeviceGate> gates_;
  std::list<DeviceSlot> slots_;

  absl::Mutex mu_;
  absl::flat_hash_set<std::string> starting_ ABSL_GUARDED_BY(mu_);
  // Until the scheduler knows that they have ended.
  absl::flat_hash_map<std::string, std::shared_ptr<WorkerSession>> sessions_
      ABSL_GUARDED_BY(mu_);
  // After that, oldest first.
  absl::linked_hash_map<std::string, std::shared_ptr<WorkerSession>> ended_
      ABSL_GUARDED_BY(mu_);

  Ticker supervisor_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_WORKER_H_
