#ifndef FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_

#include "farshore/v1/blob_service.grpc.pb.h"
#include "storage/directory_store.h"
#include "storage/resumable_writes.h"

namespace farshore {

// BlobService over a store, which must outlive it.
class BlobService final : public v1::BlobService::Service {
 public:
  explicit BlobService(DirectoryStore& store) : store_(store), writes_(store) {}

  grpc::Status FindMissing(grpc::ServerContext* context,
                           const v1::FindMissingRequest* request,
                           v1::FindMissingResponse* response) override;
  grpc::Status Put(grpc::ServerContext* context, const v1::PutRequest* request,
                   v1::PutResponse* response) override;
  grpc::Status Write(grpc::ServerContext* context,
                     grpc::ServerReader<v1::WriteRequest>* reader,
                     v1::WriteResponse* response) override;
  grpc::Status Read(grpc::ServerContext* context,
                    const v1::ReadRequest* request,
                    grpc::ServerWriter<v1::ReadResponse>* writer) override;

 private:
  absl::StatusOr<Digest> Store(const v1::PutRequest& request);
  absl::Status Receive(grpc::ServerReader<v1::WriteRequest>& reader,
                       v1::WriteResponse& response);

  DirectoryStore& store_;
  ResumableWrites writes_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_
