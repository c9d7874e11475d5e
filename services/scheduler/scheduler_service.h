#ifndef FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVICE_H_

#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "scheduler/scheduler.h"
#include "services/security/authenticator.h"
#include "storage/blob_store.h"
#include "storage/program_index.h"

namespace farshore {

// The service that workers call. The constructor's references must outlive it.
class SchedulerService final : public internal::v1::SchedulerService::Service {
 public:
  using HoldStream = grpc::ServerReaderWriter<internal::v1::HoldBlobsResponse,
                                              internal::v1::HoldBlobsRequest>;
  using ClaimStream =
      grpc::ServerReaderWriter<internal::v1::ClaimProgramResponse,
                               internal::v1::ClaimProgramRequest>;

  // `authorities` are the CA certificates that verify workers. Empty: no TLS.
  SchedulerService(Authenticator& authenticator, std::string authorities,
                   Scheduler& scheduler, BlobStore& blobs,
                   ProgramIndex& programs)
      : authenticator_(authenticator),
        authorities_(std::move(authorities)),
        scheduler_(scheduler),
        blobs_(blobs),
        programs_(programs) {}

  grpc::Status Register(grpc::ServerContext* context,
                        const internal::v1::RegisterRequest* request,
                        internal::v1::RegisterResponse* response) override;
  grpc::Status Heartbeat(grpc::ServerContext* context,
                         const internal::v1::HeartbeatRequest* request,
                         internal::v1::HeartbeatResponse* response) override;
  grpc::Status HoldBlobs(grpc::ServerContext* context,
                         HoldStream* stream) override;
  grpc::Status ReadBlob(
      grpc::ServerContext* context,
      const internal::v1::ReadBlobRequest* request,
      grpc::ServerWriter<internal::v1::ReadBlobResponse>* writer) override;
  grpc::Status PutBlob(grpc::ServerContext* context,
                       grpc::ServerReader<internal::v1::PutBlobRequest>* reader,
                       internal::v1::PutBlobResponse* response) override;
  grpc::Status ClaimProgram(grpc::ServerContext* context,
                            ClaimStream* stream) override;
  grpc::Status LocateSession(
      grpc::ServerContext* context,
      const internal::v1::LocateSessionRequest* request,
      internal::v1::LocateSessionResponse* response) override;

 private:
  absl::Status Hold(HoldStream& stream);
  absl::Status Claim(ClaimStream& stream);

  Authenticator& authenticator_;
  const std::string authorities_;
  Scheduler& scheduler_;
  BlobStore& blobs_;
  ProgramIndex& programs_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVICE_H_
