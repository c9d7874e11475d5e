#ifndef FARSHORE_SERVICES_WORKER_REMOTE_CLUSTER_H_
#define FARSHORE_SERVICES_WORKER_REMOTE_CLUSTER_H_

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "rpc/endpoint.h"
#include "storage/blobs/blob_store.h"
#include "storage/program_index.h"
#include "worker/session/exports.h"

namespace farshore {

// The scheduler's blobs and programs, and other workers' exports, as a worker
// reaches them over gRPC. `scheduler` must outlive this object.
class RemoteCluster final : public BlobStore,
                            public ProgramIndex,
                            public Peers {
 public:
  explicit RemoteCluster(Endpoint& scheduler) : scheduler_(scheduler) {}

  absl::StatusOr<BlobHold> Hold(const Tenant& tenant,
                                std::span<const Digest> digests) override;
  absl::StatusOr<bool> IsWhole(const Tenant& tenant,
                               const Digest& digest) override;
  absl::Status Read(const Tenant& tenant, const Digest& digest, uint64_t offset,
                    ByteSink sink) override;
  absl::StatusOr<Digest> Put(const Tenant& tenant,
                             const absl::Cord& data) override;

  absl::StatusOr<std::unique_ptr<ProgramClaim>> Claim(
      const Tenant& tenant, const Digest& key, StopCheck stopped) override;

  absl::Status Pull(const Tenant& tenant, const std::string& ticket, bool keep,
                    ByteSink sink) override;
  absl::Status PullMemory(const Tenant& tenant, const std::string& ticket,
                          RangeSink sink) override;

 private:
  // The address of the session's worker. Empty if only the scheduler reaches
  // it.
  absl::StatusOr<std::string> Locate(const Tenant& tenant,
                                     const std::string& session_id);
  std::shared_ptr<grpc::Channel> ChannelTo(const std::string& peer);

  Endpoint& scheduler_;
  absl::Mutex mu_;
  absl::flat_hash_map<std::string, std::shared_ptr<grpc::Channel>> peers_
      ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_REMOTE_CLUSTER_H_
