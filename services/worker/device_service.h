#ifndef FARSHORE_SERVICES_WORKER_DEVICE_SERVICE_H_
#define FARSHORE_SERVICES_WORKER_DEVICE_SERVICE_H_

#include <memory>
#include <string>

#include "farshore/v1/device_service.grpc.pb.h"
#include "farshore/v1/trace_service.grpc.pb.h"
#include "rpc/endpoint.h"
#include "services/server/batch_stream.h"
#include "worker/worker.h"

namespace farshore {

// A worker's DeviceService, called directly by clients and by the relay.
class DeviceService final : public RawStreamService {
 public:
  // TraceService, for the same sessions.
  class Traces final : public v1::TraceService::Service {
   public:
    explicit Traces(DeviceService& devices) : devices_(devices) {}

    grpc::Status GetTrace(grpc::ServerContext* context,
                          const v1::GetTraceRequest* request,
                          v1::GetTraceResponse* response) override;

   private:
    DeviceService& devices_;
  };

  // `authenticator` and `worker` must outlive this object.
  DeviceService(Authenticator& authenticator, Worker& worker,
                std::string worker_id, const Endpoint& scheduler)
      : authenticator_(authenticator),
        worker_(worker),
        worker_id_(std::move(worker_id)),
        scheduler_(scheduler.address(),
                   {.authorities = scheduler.credentials().authorities,
                    .server_name = scheduler.credentials().server_name}) {}

  Traces& traces() { return traces_; }

  // Call it once the server runs.
  void AcceptStreams(EventLoop& loop);

  grpc::Status ListDevices(grpc::ServerContext* context,
                           const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override;
  grpc::Status OpenSession(grpc::ServerContext* context,
                           const v1::OpenSessionRequest* request,
                           v1::OpenSessionResponse* response) override;
  grpc::Status GetSession(grpc::ServerContext* context,
                          const v1::GetSessionRequest* request,
                          v1::GetSessionResponse* response) override;
  grpc::Status Submit(grpc::ServerContext* context,
                      const v1::SubmitRequest* request,
                      v1::SubmitResponse* response) override;
  grpc::Status Upload(grpc::ServerContext* context,
                      grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* response) override;
  grpc::Status Download(
      grpc::ServerContext* context, const v1::DownloadRequest* request,
      grpc::ServerWriter<v1::DownloadResponse>* writer) override;
  grpc::Status FinishDownload(grpc::ServerContext* context,
                              const v1::FinishDownloadRequest* request,
                              v1::FinishDownloadResponse* response) override;
  grpc::Status CloseSession(grpc::ServerContext* context,
                            const v1::CloseSessionRequest* request,
                            v1::CloseSessionResponse* response) override;

 private:
  static constexpr Roles kCallerRoles = kClientRoles | kSchedulerRole;

  // Finds the session that a call names, checks its tenant and credential, and
  // renews its lease.
  absl::StatusOr<std::shared_ptr<WorkerSession>> SessionFor(
      const grpc::ServerContext& context, const Caller& caller,
      const std::string& id);
  grpc::Status WithSession(const grpc::ServerContext& context,
                           const Caller& caller, const std::string& id,
                           absl::FunctionRef<absl::Status(WorkerSession&)> use);

  // Like WithSession, for a call that may block. Each session allows only
  // kMaxCallsPerSession of those.
  grpc::Status WaitOnSession(
      const grpc::ServerContext& context, const Caller& caller,
      const std::string& id,
      absl::FunctionRef<absl::Status(WorkerSession&)> use);

  // Narrows a selector that names no worker to this one.
  template <typename Request>
  Request ForThisWorker(Request request) const {
    if (request.device().worker().empty()) {
      request.mutable_device()->set_worker(worker_id_);
    }
    return request;
  }

  Authenticator& authenticator_;
  Worker& worker_;
  const std::string worker_id_;
  // Has no token: forwarded calls carry their caller's token, not the worker's.
  Endpoint scheduler_;
  Traces traces_{*this};
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_DEVICE_SERVICE_H_
