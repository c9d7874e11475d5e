#ifndef FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_
#define FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_

#include <memory>
#include <string>
#include <utility>

#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "services/security/authenticator.h"
#include "worker/worker.h"

namespace farshore {

// The service that the scheduler and other workers call. `authenticator` and
// `worker` must outlive this object.
class WorkerService final : public internal::v1::WorkerService::Service {
 public:
  WorkerService(Authenticator& authenticator, Worker& worker,
                std::string secret)
      : authenticator_(authenticator),
        worker_(worker),
        secret_(std::move(secret)) {}

  grpc::Status Ping(grpc::ServerContext* context,
                    const internal::v1::PingRequest* request,
                    internal::v1::PingResponse* response) override;
  grpc::Status StartSession(
      grpc::ServerContext* context,
      const internal::v1::StartSessionRequest* request,
      internal::v1::StartSessionResponse* response) override;
  grpc::Status SaveSession(
      grpc::ServerContext* context,
      const internal::v1::SaveSessionRequest* request,
      internal::v1::SaveSessionResponse* response) override;
  grpc::Status SetSequenceState(
      grpc::ServerContext* context,
      grpc::ServerReader<internal::v1::SetSequenceStateRequest>* reader,
      internal::v1::SetSequenceStateResponse* response) override;
  grpc::Status PullExport(
      grpc::ServerContext* context,
      const internal::v1::PullExportRequest* request,
      grpc::ServerWriter<internal::v1::PullExportResponse>* writer) override;

 private:
  absl::StatusOr<std::shared_ptr<WorkerSession>> ReplicaFor(
      const grpc::ServerContext& context,
      const internal::v1::ReplicaId& replica);

  Authenticator& authenticator_;
  Worker& worker_;
  const std::string secret_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_
