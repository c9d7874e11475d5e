#ifndef FARSHORE_TESTS_UNIT_SIMULATED_CLUSTER_H_
#define FARSHORE_TESTS_UNIT_SIMULATED_CLUSTER_H_

// Workers for the scheduler's simulations. A session's whole state is one
// number, into which each batch mixes its `timeout`.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "scheduler/workers/worker_link.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

inline uint64_t Mixed(uint64_t state, uint64_t input) {
  return (state * 1099511628211) + input;
}

// Thread-safe.
class SimulatedWorker final : public WorkerLink {
 public:
  // Runs before and after each call from the scheduler, without a lock. False
  // loses the request or its answer.
  using Network = std::function<bool()>;

  SimulatedWorker(
      std::string id, BlobStore& blobs, Network network = [] { return true; })
      : id_(std::move(id)), blobs_(blobs), network_(std::move(network)) {}

  absl::Status StartSession(
      const internal::v1::StartSessionRequest& request) override;
  absl::StatusOr<internal::v1::Checkpoint> SaveSession(
      const internal::v1::SaveSessionRequest& request) override;
  absl::Status SetSequenceState(
      const internal::v1::SetSequenceStateRequest& request) override;
  std::unique_ptr<SessionLink> Attach(
      const internal::v1::SessionSpec& spec) override;
  bool Refuses() override;

  internal::v1::RegisterRequest Registration();
  internal::v1::HeartbeatRequest Report();
  void Reported(const internal::v1::HeartbeatResponse& answer);

  // A batch on the direct path. Returns the new state, unless the replica takes
  // no batches.
  absl::StatusOr<uint64_t> Run(const internal::v1::SessionSpec& spec,
                               uint64_t input, uint64_t sequence = 0);
  // Whether Run would succeed.
  bool Serves(const internal::v1::SessionSpec& spec);
  size_t replicas();
  void Kill();

 private:
  struct SimulatedReplica {
    internal::v1::SessionSpec spec;
    uint64_t state = 0;
    uint64_t answered = 0;
    uint64_t frozen_for = 0;
  };

  absl::Status OverNetwork(absl::FunctionRef<absl::Status()> call)
      ABSL_LOCKS_EXCLUDED(mu_);
  SimulatedReplica* Find(const std::string& id, uint64_t epoch)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const std::string id_;
  BlobStore& blobs_;
  const Network network_;
  absl::Mutex mu_;
  bool dead_ ABSL_GUARDED_BY(mu_) = false;
  std::map<std::string, SimulatedReplica> replicas_ ABSL_GUARDED_BY(mu_);
  // As a real worker does, it reports an end even if a scheduler ordered it.
  // That scheduler may have crashed before it stored the end.
  std::vector<v1::Session> unreported_ends_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_TESTS_UNIT_SIMULATED_CLUSTER_H_
