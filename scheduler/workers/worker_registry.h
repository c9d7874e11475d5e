#ifndef FARSHORE_SCHEDULER_WORKERS_WORKER_REGISTRY_H_
#define FARSHORE_SCHEDULER_WORKERS_WORKER_REGISTRY_H_

#include <memory>
#include <span>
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

// What the scheduler knows of one worker.
struct WorkerRecord {
  // Applies `info.draining` and `suspect` to placement.
  void OpenOrClose() const;
  v1::Worker Describe() const;

  v1::Worker info;
  std::shared_ptr<WorkerLink> link;
  std::vector<std::shared_ptr<Hardware>> hardware;
  absl::Time last_heard;
  // A call to it has failed since it was last heard.
  bool suspect = false;
  // It refused a connection at the last tick. A second attempt comes before the
  // next.
  bool refused = false;
  // It asked for its drain, and exits when that is done.
  bool stopping = false;
  // How many living replicas it last reported.
  size_t replicas = 0;
  google::protobuf::Map<std::string, internal::v1::DeviceActivity> activity;
};

// A device, and the load on its hardware.
struct DeviceOffer {
  std::shared_ptr<const v1::Device> device;
  // The same for all the hardware's devices, one for each API, which are its
  // `siblings`.
  std::string hardware;
  std::vector<std::shared_ptr<const v1::Device>> siblings;
  uint32_t sessions = 0;
  uint32_t max_sessions = 0;
  // Its worker takes no new sessions.
  bool closed = false;
  // An open waits for it.
  bool awaited = false;
  // A new open would have to wait.
  bool full = false;
};

// The workers and their devices, and the failure detector that finds dead ones.
// Not thread-safe.
class WorkerRegistry {
 public:
  // `catalog` must outlive it. A worker is dead after `silence` without a
  // report.
  WorkerRegistry(Clock clock, absl::Duration silence, CatalogQueue& catalog,
                 const Catalog::Snapshot& snapshot);

  // The name in the CatalogQueue of the row that says whether a worker drains.
  static std::string RowOf(const std::string& id) { return "worker " + id; }

  const absl::btree_map<std::string, WorkerRecord>& all() const {
    return workers_;
  }
  // These two are null if there is none.
  WorkerRecord* Find(const std::string& id);
  const WorkerRecord* AtAddress(const std::string& address) const;
  Placement& placement() { return placement_; }
  std::vector<DeviceOffer> Offers() const;
  // False for a while after a restart, when a worker that is not known may yet
  // come back.
  bool settled() const { return clock_() >= settled_at_; }

  WorkerRecord& Add(const internal::v1::RegisterRequest& request,
                    std::shared_ptr<WorkerLink> link);
  void Remove(const std::string& id);
  void SetDraining(WorkerRecord& worker, bool draining);
  // Passes a worker over in placement, until its next report.
  void Suspect(const std::string& id);
  // Returns each dead worker's id, and why it counts as dead. For `stall` the
  // scheduler itself did not run, which is nobody's silence.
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
  // Workers that were draining when they were last known, and when that was.
  absl::flat_hash_map<std::string, absl::Time> were_draining_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_WORKERS_WORKER_REGISTRY_H_
