#ifndef FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_
#define FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_

#include <memory>
#include <string>

#include "farshore/v1/device_service.grpc.pb.h"
#include "scheduler/recovery/session_reconciler.h"
#include "scheduler/scheduler.h"
#include "services/security/authenticator.h"
#include "services/server/batch_stream.h"
#include "services/server/event_loop.h"

namespace farshore {

// The scheduler's DeviceService: it opens sessions, and passes their calls on
// to their workers, or to the reconciler if they are recoverable.
class DeviceRelay final : public RawStreamService {
 public:
  DeviceRelay(Authenticator& authenticator, Scheduler& scheduler,
              SessionReconciler& reconciler)
      : authenticator_(authenticator),
        scheduler_(scheduler),
        reconciler_(reconciler) {}

  // Call it once the server runs.
  void AcceptStreams(EventLoop& loop);

  grpc::Status ListDevices(grpc::ServerContext* context,
                           const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override;
  grpc::Status OpenSession(grpc::ServerContext* context,
                           const v1::OpenSessionRequest* request,
                           v1::OpenSessionResponse* response) override;
  grpc::Status OpenGang(grpc::ServerContext* context,
                        const v1::OpenGangRequest* request,
                        v1::OpenGangResponse* response) override;
  grpc::Status GetSession(grpc::ServerContext* context,
                          const v1::GetSessionRequest* request,
                          v1::GetSessionResponse* response) override;
  grpc::Status LocateSession(grpc::ServerContext* context,
                             const v1::LocateSessionRequest* request,
                             v1::LocateSessionResponse* response) override;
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
  // Serves a call that may block. Runs `here` for a recoverable session. For
  // any other, runs `onward` on the owner, and retries while it returns
  // Moved().
  grpc::Status Dispatch(
      const grpc::ServerContext& context, const Tenant& tenant,
      const std::string& id,
      absl::FunctionRef<absl::Status(RecoverableSession&, StopCheck)> here,
      absl::FunctionRef<absl::Status(const Replica&)> onward);

  Authenticator& authenticator_;
  Scheduler& scheduler_;
  SessionReconciler& reconciler_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_
