#ifndef FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_

#include "farshore/v1/blob_service.grpc.pb.h"
#include "services/security/authenticator.h"
#include "storage/bucket_store.h"
#include "storage/directory_store.h"
#include "storage/resumable_writes.h"

namespace farshore {

// BlobService over a store, and over the bucket behind it if there is one. The
// arguments must outlive the service.
class BlobService final : public v1::BlobService::Service {
 public:
  BlobService(Authenticator& authenticator, DirectoryStore& store,
              BucketStore* bucket)
      : authenticator_(authenticator),
        store_(store),
        bucket_(bucket),
        writes_(store) {}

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
  absl::StatusOr<Digest> Store(const Tenant& tenant,
                               const v1::PutRequest& request);
  absl::Status Receive(const Tenant& tenant,
                       grpc::ServerReader<v1::WriteRequest>& reader,
                       v1::WriteResponse& response);

  // The authoritative store: the bucket, if there is one.
  BlobStore& origin() const {
    return bucket_ ? static_cast<BlobStore&>(*bucket_) : store_;
  }
  absl::Status Publish(const Tenant& tenant, const Digest& digest) const {
    return bucket_ ? bucket_->Publish(tenant, digest) : absl::OkStatus();
  }

  Authenticator& authenticator_;
  DirectoryStore& store_;
  BucketStore* const bucket_;
  ResumableWrites writes_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_
