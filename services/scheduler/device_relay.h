#ifndef FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_
#define FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_

#include <memory>
#include <string>

#include "farshore/v1/device_service.grpc.pb.h"
#include "scheduler/scheduler.h"
#include "services/event_loop.h"
#include "services/scheduler/worker_connection.h"

namespace farshore {

// The scheduler's DeviceService: it opens sessions, and passes their calls on
// to their workers.
class DeviceRelay final : public v1::DeviceService::WithRawMethod_Stream<
                              v1::DeviceService::Service> {
 public:
  explicit DeviceRelay(Scheduler& scheduler) : scheduler_(scheduler) {}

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
  class StreamCall;

  using Onward = std::unique_ptr<WorkerConnection::Call>;

  // Prepares the second leg of a call. It ends when the first is cancelled.
  absl::StatusOr<Onward> Follow(const grpc::ServerContext& context,
                                const std::string& session_id);

  template <typename Request, typename Response>
  grpc::Status Relay(grpc::Status (v1::DeviceService::Stub::*method)(
                         grpc::ClientContext*, const Request&, Response*),
                     const grpc::ServerContext& context, const Request& request,
                     Response* response);

  Scheduler& scheduler_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_
