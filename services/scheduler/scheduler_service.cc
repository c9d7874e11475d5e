#include "services/scheduler/scheduler_service.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "protocol/version.h"
#include "services/scheduler/worker_connection.h"
#include "services/server/pieces.h"

namespace farshore {

namespace {

// A tenant's name becomes part of a path.
absl::Status CheckTenant(const Tenant& tenant) {
  return IsValidTenant(tenant)
             ? absl::OkStatus()
             : absl::InvalidArgumentError(
                   absl::StrCat(Quoted(tenant), " is not a tenant's name"));
}

absl::StatusOr<Digest> ParseDigestOf(const Tenant& tenant,
                                     std::string_view hex) {
  ABSL_RETURN_IF_ERROR(CheckTenant(tenant));
  return Digest::Parse(hex);
}

}  // namespace

grpc::Status SchedulerService::Register(
    grpc::ServerContext* context, const internal::v1::RegisterRequest* request,
    internal::v1::RegisterResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  const v1::Worker& worker = request->worker();
  if (request->protocol() != kClusterProtocol) {
    return {
        grpc::StatusCode::FAILED_PRECONDITION,
        absl::StrCat("a worker of release ", CleanText(worker.version(), 64),
                     " cannot work with a scheduler of release ", Version(),
                     "; upgrade the older one")};
  }
  *response->mutable_heartbeat_period() =
      ToProto(scheduler_.heartbeat_period());
  if (authenticator_.guarded())
    *response->mutable_access() = authenticator_.Tokens();
  for (const v1::Device& device : worker.devices()) {
    if (device.worker() != worker.id()) {
      return {grpc::StatusCode::INVALID_ARGUMENT,
              "a device names another worker"};
    }
  }
  auto link = std::make_shared<WorkerConnection>(
      worker.address(), request->secret(), authorities_);
  absl::Status reached = scheduler_.workers().CheckAddressFree(worker);
  if (reached.ok()) reached = link->Connect();
  if (reached.ok()) scheduler_.workers().Register(*request, std::move(link));
  return ToGrpc(reached);
}

grpc::Status SchedulerService::Heartbeat(
    grpc::ServerContext* context, const internal::v1::HeartbeatRequest* request,
    internal::v1::HeartbeatResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  grpc::Status status =
      Respond(scheduler_.workers().Heartbeat(*request), *response);
  if (request->access_version() != authenticator_.version())
    *response->mutable_access() = authenticator_.Tokens();
  return status;
}

grpc::Status SchedulerService::HoldBlobs(grpc::ServerContext* context,
                                         HoldStream* stream) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  return ToGrpc(Hold(*stream));
}

absl::Status SchedulerService::Hold(HoldStream& stream) {
  std::vector<BlobHold> holds;
  for (internal::v1::HoldBlobsRequest request; stream.Read(&request);) {
    std::vector<Digest> digests;
    for (const std::string& hex : request.digests()) {
      ABSL_ASSIGN_OR_RETURN(digests.emplace_back(),
                            ParseDigestOf(request.tenant(), hex));
      // IsWhole removes a damaged blob, which Hold then reports as missing.
      if (request.check()) {
        ABSL_RETURN_IF_ERROR(
            blobs_.IsWhole(request.tenant(), digests.back()).status());
      }
    }
    ABSL_ASSIGN_OR_RETURN(BlobHold hold,
                          blobs_.Hold(request.tenant(), digests));
    internal::v1::HoldBlobsResponse response;
    for (const std::optional<uint64_t>& size : hold.sizes()) {
      response.add_sizes(size ? static_cast<int64_t>(*size) : -1);
    }
    holds.push_back(std::move(hold));
    stream.Write(response);
  }
  return absl::OkStatus();
}

grpc::Status SchedulerService::ReadBlob(
    grpc::ServerContext* context, const internal::v1::ReadBlobRequest* request,
    grpc::ServerWriter<internal::v1::ReadBlobResponse>* writer) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  const absl::StatusOr<Digest> digest =
      ParseDigestOf(request->tenant(), request->read().digest());
  if (!digest.ok()) return ToGrpc(digest.status());
  return ToGrpc(blobs_.Read(request->tenant(), *digest,
                            request->read().offset(), SendPiecesTo(writer)));
}

grpc::Status SchedulerService::PutBlob(
    grpc::ServerContext* context,
    grpc::ServerReader<internal::v1::PutBlobRequest>* reader,
    internal::v1::PutBlobResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  Tenant tenant;
  absl::Cord data;
  for (internal::v1::PutBlobRequest piece; reader->Read(&piece);) {
    tenant = piece.tenant();
    data.Append(piece.data());
    if (data.size() > kMaxCompiledBytes) {
      return {grpc::StatusCode::INVALID_ARGUMENT,
              "the blob is larger than any that a worker makes"};
    }
  }
  if (context->IsCancelled()) return grpc::Status::CANCELLED;
  const absl::Status valid = CheckTenant(tenant);
  if (!valid.ok()) return ToGrpc(valid);
  const absl::StatusOr<Digest> digest = blobs_.Put(tenant, data);
  if (digest.ok()) response->set_digest(digest->Hex());
  return ToGrpc(digest.status());
}

grpc::Status SchedulerService::ClaimProgram(grpc::ServerContext* context,
                                            ClaimStream* stream) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  return ToGrpc(Claim(*stream));
}

absl::Status SchedulerService::Claim(ClaimStream& stream) {
  internal::v1::ClaimProgramRequest request;
  if (!stream.Read(&request)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Digest key,
                        ParseDigestOf(request.tenant(), request.key()));
  // Wait at most a second. The worker then asks again if it still needs the
  // program.
  const absl::Time deadline = MonotonicNow() + absl::Seconds(1);
  const auto claim = programs_.Claim(request.tenant(), key,
                                     [&] { return MonotonicNow() > deadline; });
  if (absl::IsCancelled(claim.status())) {
    return absl::AbortedError("another worker is compiling the program");
  }
  ABSL_RETURN_IF_ERROR(claim.status());

  internal::v1::ClaimProgramResponse response;
  const std::optional<Digest> found = (*claim)->found();
  if (found) response.set_digest(found->Hex());
  if (!stream.Write(response) || !stream.Read(&request)) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Digest compiled, Digest::Parse(request.digest()));
  return (*claim)->Publish(compiled);
}

grpc::Status SchedulerService::LocateSession(
    grpc::ServerContext* context,
    const internal::v1::LocateSessionRequest* request,
    internal::v1::LocateSessionResponse* response) {
  FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
  const absl::StatusOr<Replica> replica =
      scheduler_.sessions().Find(request->tenant(), request->session_id());
  if (replica.ok()) response->set_address(replica->address);
  return ToGrpc(replica.status());
}

}  // namespace farshore
