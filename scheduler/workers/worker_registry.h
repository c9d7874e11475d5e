#ifndef FARSHORE_SCHEDULER_WORKERS_WORKER_REGISTRY_H_
#define FARSHORE_SCHEDULER_WORKERS_WORKER_REGISTRY_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "common/clock.h"
#include "scheduler/catalog_queue.h"
#include "scheduler/placement/placement.h"
#include "scheduler/workers/worker_link.h"

namespace farshore {

// Whether the token with which a worker joined has been revoked. It must not
// block. Null: it never is.
using RevocationCheck = std::function<bool()>;

// What the scheduler knows of one worker.
struct WorkerRecord {
  // Applies `info.draining` and `suspect` to placement.
  void UpdatePlacement() const;
  v1::Worker Describe() const;

  v1::Worker info;
  std::shared_ptr<WorkerLink> link;
  RevocationCheck revoked;
  std::vector<std::shared_ptr<Hardware>> hardware;
  absl::Time last_heard;
  // A call to the worker has failed since its last heartbeat.
  bool suspect = false;
  // The worker refused a connection at the last tick. If it also refuses at the
  // next tick, it is dead.
  bool refused = false;
  // The worker asked to be drained, and exits when the drain is done.
  bool stopping = false;
  // How many live replicas the worker last reported.
  size_t replicas = 0;
  google::protobuf::Map<std::string, internal::v1::DeviceActivity> activity;
};

// A device, and the load on its hardware.
struct DeviceOffer {
  std::shared_ptr<const v1::Device> device;
  // Identifies the physical device. `siblings` are all its v1::Devices, one per
  // API, including `device`.
  std::string hardware;
  std::vector<std::shared_ptr<const v1::Device>> siblings;
  uint32_t sessions = 0;
  uint32_t max_sessions = 0;
  // The worker takes no new sessions.
  bool closed = false;
  // A queued open has claimed the hardware.
  bool awaited = false;
  // A new open would have to wait.
  bool full = false;
};

// The workers and their devices, and the failure detector that finds dead ones.
// Not thread-safe.
class WorkerRegistry {
 public:
  // `catalog` must outlive this object. A worker is dead after `silence`
  // without a report.
  WorkerRegistry(Clock clock, absl::Duration silence, CatalogQueue& catalog,
                 const Catalog::Snapshot& snapshot);

  // The CatalogQueue name of the row that records a worker's drain.
  static std::string RowOf(const std::string& id) { return "worker " + id; }

  const absl::btree_map<std::string, WorkerRecord>& all() const {
    return workers_;
  }
  // Both return null if there is no such worker.
  WorkerRecord* Find(const std::string& id);
  const WorkerRecord* AtAddress(const std::string& address) const;
  Placement& placement() { return placement_; }
  std::vector<DeviceOffer> Offers() const;
  // False during the grace period after a restart, in which the previous
  // scheduler's workers may still register again.
  bool settled() const { return clock_() >= settled_at_; }

  void Add(const internal::v1::RegisterRequest& request,
           std::shared_ptr<WorkerLink> link, RevocationCheck revoked);
  void Remove(const std::string& id);
  void SetDraining(WorkerRecord& worker, bool draining);
  // Excludes a worker from placement until its next heartbeat.
  void Suspect(const std::string& id);
  // Returns each dead worker's id, and why it counts as dead. `stall` is how
  // long the scheduler itself was not running, which does not count as a
  // worker's silence.
  std::vector<std::pair<std::string, std::string>> FindDead(
      absl::Duration stall);

 private:
  void StoreDraining(const std::string& id, bool draining);

  const Clock clock_;
  const absl::Duration silence_;
  CatalogQueue& catalog_;
  absl::Time settled_at_;
  Placement placement_;
  absl::btree_map<std::string, WorkerRecord> workers_;
  // Absent workers that were draining when last seen, and when that was.
  absl::flat_hash_map<std::string, absl::Time> were_draining_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_WORKERS_WORKER_REGISTRY_H_
