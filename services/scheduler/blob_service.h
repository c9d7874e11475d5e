#ifndef FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_BLOB_SERVICE_H_

#include "absl/status/status_macros.h"
#include "farshore/v1/blob_service.grpc.pb.h"
#include "rpc/rpc.h"
#include "services/security/authenticator.h"
#include "services/server/pieces.h"
#include "storage/blobs/bucket_store.h"
#include "storage/blobs/directory_store.h"
#include "storage/blobs/resumable_writes.h"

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
                           v1::FindMissingResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    for (const std::string& hex : request->digests()) {
      const absl::StatusOr<Digest> digest = Digest::Parse(hex);
      if (!digest.ok()) return ToGrpc(digest.status());
      const auto hold = origin().Hold(caller->tenant, {&*digest, 1});
      if (!hold.ok() || !hold->sizes()[0]) response->add_missing(hex);
    }
    return grpc::Status::OK;
  }

  grpc::Status Put(grpc::ServerContext* context, const v1::PutRequest* request,
                   v1::PutResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    absl::StatusOr<Digest> digest = Store(caller->tenant, *request);
    if (absl::IsResourceExhausted(digest.status()) && writes_.DropKept()) {
      digest = Store(caller->tenant, *request);
    }
    if (!digest.ok()) return ToGrpc(digest.status());
    response->set_digest(digest->Hex());
    return ToGrpc(Publish(caller->tenant, *digest));
  }

  grpc::Status Write(grpc::ServerContext* context,
                     grpc::ServerReader<v1::WriteRequest>* reader,
                     v1::WriteResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return ToGrpc(Receive(caller->tenant, *reader, *response));
  }

  grpc::Status Read(grpc::ServerContext* context,
                    const v1::ReadRequest* request,
                    grpc::ServerWriter<v1::ReadResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    const absl::StatusOr<Digest> digest = Digest::Parse(request->digest());
    if (!digest.ok()) return ToGrpc(digest.status());
    return ToGrpc(origin().Read(caller->tenant, *digest, request->offset(),
                                SendPiecesTo(writer)));
  }

 private:
  absl::StatusOr<Digest> Store(const Tenant& tenant,
                               const v1::PutRequest& request) {
    if (request.digest().empty()) {
      return store_.Put(tenant, request.data());
    }
    ABSL_ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(request.digest()));
    ABSL_RETURN_IF_ERROR(store_.PutVerified(tenant, digest, request.data()));
    return digest;
  }

  absl::Status Receive(const Tenant& tenant,
                       grpc::ServerReader<v1::WriteRequest>& reader,
                       v1::WriteResponse& response) {
    v1::WriteRequest piece;
    if (!reader.Read(&piece)) {
      return absl::InvalidArgumentError(
          "the call has no message that names a blob");
    }
    ABSL_ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(piece.digest()));
    ABSL_ASSIGN_OR_RETURN(ResumableWrites::Write write,
                          writes_.Open(tenant, digest, piece.size()));
    do {
      ABSL_RETURN_IF_ERROR(write.Add(piece.offset(), piece.data()));
    } while (!write.complete() && reader.Read(&piece));
    response.set_committed(write.committed());
    response.set_complete(write.complete());
    return write.complete() ? Publish(tenant, digest) : absl::OkStatus();
  }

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
