#ifndef FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_
#define FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_

#include <string>
#include <utility>

#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "services/pieces.h"
#include "services/worker/credential.h"
#include "worker/worker.h"

namespace farshore {

// What the scheduler and other workers call. `worker` must outlive it.
class WorkerService final : public internal::v1::WorkerService::Service {
 public:
  WorkerService(Worker& worker, std::string secret)
      : worker_(worker), secret_(std::move(secret)) {}

  grpc::Status StartSession(grpc::ServerContext* context,
                            const internal::v1::StartSessionRequest* request,
                            internal::v1::StartSessionResponse*) override {
    const absl::Status allowed = CheckCredential(*context, secret_);
    return ToGrpc(allowed.ok() ? worker_.StartSession(request->spec())
                               : allowed);
  }

  grpc::Status PullExport(
      grpc::ServerContext*, const internal::v1::PullExportRequest* request,
      grpc::ServerWriter<internal::v1::PullExportResponse>* writer) override {
    return ToGrpc(worker_.exports().Pull(request->tenant(), request->ticket(),
                                         SendPiecesTo(writer)));
  }

 private:
  Worker& worker_;
  const std::string secret_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_WORKER_SERVICE_H_
