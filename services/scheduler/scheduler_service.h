#ifndef FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVICE_H_
#define FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVICE_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "common/text.h"
#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "protocol/limits.h"
#include "protocol/version.h"
#include "scheduler/scheduler.h"
#include "services/scheduler/tunnel_entrances.h"
#include "services/scheduler/worker_connection.h"
#include "services/security/authenticator.h"
#include "services/server/pieces.h"
#include "services/server/splice.h"
#include "storage/blobs/blob_store.h"
#include "storage/program_index.h"
#include "worker/session/exports.h"

namespace farshore {

// The service that workers call. The constructor's references must outlive it.
class SchedulerService final : public internal::v1::SchedulerService::Service {
 public:
  using HoldStream = grpc::ServerReaderWriter<internal::v1::HoldBlobsResponse,
                                              internal::v1::HoldBlobsRequest>;
  using ClaimStream =
      grpc::ServerReaderWriter<internal::v1::ClaimProgramResponse,
                               internal::v1::ClaimProgramRequest>;

  using TunnelStream = grpc::ServerReaderWriter<internal::v1::TunnelData,
                                                internal::v1::TunnelData>;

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
                        internal::v1::RegisterResponse* response) override {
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
    const absl::Status joined = Join(*caller, *request);
    if (joined.ok() || absl::IsUnavailable(joined) ||
        worker.address().empty()) {
      return ToGrpc(joined);
    }
    response->set_unreachable(joined.message());
    return grpc::Status::OK;
  }

  grpc::Status Listen(
      grpc::ServerContext* context, const internal::v1::ListenRequest* request,
      grpc::ServerWriter<internal::v1::ListenResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    if (request->secret().empty()) {
      return {grpc::StatusCode::INVALID_ARGUMENT, "the secret is missing"};
    }
    return ToGrpc(entrances_.Listen(
        request->secret(),
        [&](const std::string& connection) {
          internal::v1::ListenResponse wanted;
          wanted.set_connection(connection);
          return writer->Write(wanted);
        },
        [&] { return context->IsCancelled(); }));
  }

  grpc::Status Tunnel(grpc::ServerContext* context,
                      TunnelStream* stream) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    internal::v1::TunnelData first;
    stream->Read(&first);
    const UniqueFd socket = entrances_.Take(first.connection());
    if (!socket)
      return {grpc::StatusCode::NOT_FOUND, "no such connection waits"};
    Splice(socket.get(), *context, *stream);
    return grpc::Status::OK;
  }

  grpc::Status Heartbeat(grpc::ServerContext* context,
                         const internal::v1::HeartbeatRequest* request,
                         internal::v1::HeartbeatResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    grpc::Status status =
        Respond(scheduler_.workers().Heartbeat(*request), *response);
    if (request->access_version() != authenticator_.version())
      *response->mutable_access() = authenticator_.Tokens();
    return status;
  }

  grpc::Status HoldBlobs(grpc::ServerContext* context,
                         HoldStream* stream) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    return ToGrpc(Hold(*stream));
  }

  grpc::Status ReadBlob(
      grpc::ServerContext* context,
      const internal::v1::ReadBlobRequest* request,
      grpc::ServerWriter<internal::v1::ReadBlobResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    const absl::StatusOr<Digest> digest =
        ParseDigestOf(request->tenant(), request->read().digest());
    if (!digest.ok()) return ToGrpc(digest.status());
    return ToGrpc(blobs_.Read(request->tenant(), *digest,
                              request->read().offset(), SendPiecesTo(writer)));
  }

  grpc::Status PutBlob(grpc::ServerContext* context,
                       grpc::ServerReader<internal::v1::PutBlobRequest>* reader,
                       internal::v1::PutBlobResponse* response) override {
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

  grpc::Status ClaimProgram(grpc::ServerContext* context,
                            ClaimStream* stream) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    return ToGrpc(Claim(*stream));
  }

  grpc::Status LocateSession(
      grpc::ServerContext* context,
      const internal::v1::LocateSessionRequest* request,
      internal::v1::LocateSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    const absl::StatusOr<Replica> replica =
        scheduler_.sessions().Find(request->tenant(), request->session_id());
    if (replica.ok()) response->set_address(replica->address);
    return ToGrpc(replica.status());
  }

  grpc::Status PullExport(
      grpc::ServerContext* context,
      const internal::v1::PullExportRequest* request,
      grpc::ServerWriter<internal::v1::PullExportResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context, kWorkerRole);
    const absl::StatusOr<Replica> exporter = scheduler_.sessions().Find(
        request->tenant(),
        Ticket::Parse(request->ticket()).value_or(Ticket()).session_id);
    if (!exporter.ok()) {
      return ToGrpc(InContext("the export is gone", exporter.status()));
    }
    const WorkerConnection::Call call(*exporter, *context);
    const auto reader =
        internal::v1::WorkerService::Stub(call.endpoint().NextBulkChannel())
            .PullExport(call.context(), *request);
    return ToGrpc(call.Outcome(
        ToGrpc(ReceivePieces(*call.context(), *reader, SendPiecesTo(writer)))));
  }

 private:
  // Registers the worker if it answers: at its address, or without one through
  // its tunnels.
  absl::Status Join(const Caller& caller,
                    const internal::v1::RegisterRequest& request) {
    std::string address = request.worker().address();
    std::shared_ptr<TunnelEntrances::Entrance> entrance;
    if (address.empty()) {
      ABSL_ASSIGN_OR_RETURN(entrance, entrances_.For(request.secret()));
      address = entrance->listener.address();
    }
    ABSL_RETURN_IF_ERROR(
        scheduler_.workers().CheckAddressFree(request.worker()));
    auto link = std::make_shared<WorkerConnection>(
        address, request.secret(), authorities_, std::move(entrance));
    ABSL_RETURN_IF_ERROR(link->Connect());
    scheduler_.workers().Register(
        request, std::move(link),
        [&known = authenticator_, caller] { return known.IsRevoked(caller); });
    return absl::OkStatus();
  }

  // A tenant's name becomes part of a path.
  static absl::Status CheckTenant(const Tenant& tenant) {
    return IsValidTenant(tenant)
               ? absl::OkStatus()
               : absl::InvalidArgumentError(
                     absl::StrCat(Quoted(tenant), " is not a tenant's name"));
  }

  static absl::StatusOr<Digest> ParseDigestOf(const Tenant& tenant,
                                              std::string_view hex) {
    ABSL_RETURN_IF_ERROR(CheckTenant(tenant));
    return Digest::Parse(hex);
  }

  absl::Status Hold(HoldStream& stream) {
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

  absl::Status Claim(ClaimStream& stream) {
    internal::v1::ClaimProgramRequest request;
    if (!stream.Read(&request)) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Digest key,
                          ParseDigestOf(request.tenant(), request.key()));
    // Wait at most a second. The worker then asks again if it still needs the
    // program.
    const absl::Time deadline = MonotonicNow() + absl::Seconds(1);
    const auto claim = programs_.Claim(
        request.tenant(), key, [&] { return MonotonicNow() > deadline; });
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
    ABSL_ASSIGN_OR_RETURN(const Digest compiled,
                          Digest::Parse(request.digest()));
    return (*claim)->Publish(compiled);
  }

  Authenticator& authenticator_;
  const std::string authorities_;
  Scheduler& scheduler_;
  BlobStore& blobs_;
  ProgramIndex& programs_;
  TunnelEntrances entrances_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVICE_H_
