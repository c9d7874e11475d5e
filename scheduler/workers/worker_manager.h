#ifndef FARSHORE_SCHEDULER_WORKERS_WORKER_MANAGER_H_
#define FARSHORE_SCHEDULER_WORKERS_WORKER_MANAGER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/cluster_state.h"

namespace farshore {

// Handles workers' registration, heartbeats, drains and departure, and the
// effects on their sessions. Thread-safe.
class WorkerManager {
 public:
  // `state` must outlive this object.
  explicit WorkerManager(ClusterState& state) : state_(state) {}

  // AlreadyExists if another worker is registered at the same address, and
  // still answers there. Blocks while it pings that worker.
  absl::Status CheckAddressFree(const v1::Worker& joining);
  // Replaces any other worker with the same address.
  void Register(const internal::v1::RegisterRequest& request,
                std::shared_ptr<WorkerLink> link, RevocationCheck revoked = {});
  // NotFound if the worker has to register again.
  absl::StatusOr<internal::v1::HeartbeatResponse> Heartbeat(
      const internal::v1::HeartbeatRequest& request);
  absl::StatusOr<v1::DrainWorkerResponse> Drain(
      const v1::DrainWorkerRequest& request);
  // See WorkerRegistry::FindDead.
  void RemoveDead(absl::Duration stall);
  // For shutdown: cancels all calls to workers, and refuses new workers and
  // opens.
  void Disconnect();

  v1::ListDevicesResponse ListDevices(const v1::DeviceSelector& selector);
  v1::ListWorkersResponse ListWorkers();
  std::vector<DeviceOffer> Offers();
  // Adds the workers and their devices.
  void Survey(internal::v1::Overview& overview);

 private:
  // Matches the replicas of a worker that registers with the sessions' records.
  void Reclaim(const internal::v1::RegisterRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  // Applies a heartbeat's report of one replica. Returns a Discard if it is
  // stale.
  std::optional<internal::v1::Discard> Reconcile(const v1::Session& report)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  absl::StatusOr<v1::DrainWorkerResponse> BeginDrain(
      const v1::DrainWorkerRequest& request) ABSL_LOCKS_EXCLUDED(state_.mu);
  // Like RemoveWorker, for one that did not shut down.
  void LoseWorker(const std::string& id, std::string_view why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  void RemoveWorker(const std::string& id, std::string_view why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);

  ClusterState& state_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_WORKERS_WORKER_MANAGER_H_
