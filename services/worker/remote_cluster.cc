#include "services/worker/remote_cluster.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "common/threads/parallel.h"
#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "services/server/pieces.h"

namespace farshore {

namespace {

using SchedulerStub = internal::v1::SchedulerService::Stub;

constexpr absl::Duration kPeerConnectTimeout = absl::Seconds(1);

// Pulls `all` over the bulk channels. Each range has a deadline, since a frozen
// peer would otherwise hold the session up for minutes.
template <typename Stub>
absl::Status PullInRanges(Endpoint& server,
                          const internal::v1::PullExportRequest& all,
                          RangeSink sink) {
  constexpr uint64_t kRangeBytes = 8 * kMiB;
  constexpr absl::Duration kRangeTimeout = absl::Seconds(15);
  const size_t ranges = (all.size() + kRangeBytes - 1) / kRangeBytes;
  std::atomic<size_t> next = 0;
  // One thread for each channel, so that no two calls share a connection.
  const auto pull_ranges = [&](size_t) -> absl::Status {
    Stub stub(server.NextBulkChannel());
    const absl::Cleanup stop_the_others = [&] { next = ranges; };
    for (size_t range = next++; range < ranges; range = next++) {
      uint64_t at = range * kRangeBytes;
      internal::v1::PullExportRequest request = all;
      request.set_offset(at);
      request.set_size(std::min(kRangeBytes, all.size() - at));
      grpc::ClientContext context;
      SetTimeout(context, kRangeTimeout);
      ABSL_RETURN_IF_ERROR(ReceivePieces(
          context, *stub.PullExport(&context, request),
          [&](const absl::Cord& piece) {
            return sink(std::exchange(at, at + piece.size()), piece);
          }));
      if (at != request.offset() + request.size()) {
        return absl::DataLossError("the session's memory ended early");
      }
    }
    return absl::OkStatus();
  };
  const size_t threads = std::min(ranges, Endpoint::kBulkChannels);
  return ParallelFor(threads, threads, pull_ranges);
}

// A streaming call that holds a resource on the scheduler, such as a blob hold
// or a compile claim, until the call ends.
template <typename Request, typename Response>
class SchedulerStream {
 public:
  using Stream = grpc::ClientReaderWriter<Request, Response>;

  explicit SchedulerStream(
      absl::FunctionRef<std::unique_ptr<Stream>(grpc::ClientContext*)> start)
      : stream_(start(&context_)) {}
  ~SchedulerStream() {
    if (!stream_) return;
    context_.TryCancel();
    stream_->Finish();
  }

  absl::StatusOr<Response> Ask(const Request& request) {
    Response response;
    if (stream_->Write(request) && stream_->Read(&response)) return response;
    ABSL_RETURN_IF_ERROR(Finish());
    return absl::UnavailableError("the scheduler ended the call");
  }

  absl::Status Conclude(const Request& request) {
    stream_->WriteLast(request, {});
    return Finish();
  }

 private:
  absl::Status Finish() {
    return FromGrpc(std::exchange(stream_, nullptr)->Finish());
  }

  grpc::ClientContext context_;
  std::unique_ptr<Stream> stream_;
};

class HoldCall : public SchedulerStream<internal::v1::HoldBlobsRequest,
                                        internal::v1::HoldBlobsResponse> {
 public:
  explicit HoldCall(Endpoint& scheduler)
      : SchedulerStream([&](grpc::ClientContext* context) {
          return SchedulerStub(scheduler.control()).HoldBlobs(context);
        }) {}
};

class RemoteClaim final : public ProgramClaim {
 public:
  explicit RemoteClaim(Endpoint& scheduler)
      : call_([&](grpc::ClientContext* context) {
          return SchedulerStub(scheduler.control()).ClaimProgram(context);
        }) {}

  absl::Status Ask(const Tenant& tenant, const Digest& key) {
    internal::v1::ClaimProgramRequest request;
    request.set_tenant(tenant);
    request.set_key(key.Hex());
    ABSL_ASSIGN_OR_RETURN(const internal::v1::ClaimProgramResponse response,
                          call_.Ask(request));
    if (response.digest().empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(found_, Digest::Parse(response.digest()));
    return absl::OkStatus();
  }

  std::optional<Digest> found() const override { return found_; }

  absl::Status Publish(const Digest& digest) override {
    internal::v1::ClaimProgramRequest request;
    request.set_digest(digest.Hex());
    return call_.Conclude(request);
  }

 private:
  SchedulerStream<internal::v1::ClaimProgramRequest,
                  internal::v1::ClaimProgramResponse>
      call_;
  std::optional<Digest> found_;
};

}  // namespace

absl::StatusOr<BlobHold> RemoteCluster::Hold(const Tenant& tenant,
                                             std::span<const Digest> digests) {
  constexpr size_t kDigestsPerMessage = 32768;
  auto call = std::make_unique<HoldCall>(scheduler_);
  std::vector<std::optional<uint64_t>> sizes;
  while (sizes.size() < digests.size()) {
    internal::v1::HoldBlobsRequest request;
    request.set_tenant(tenant);
    const std::span<const Digest> rest = digests.subspan(sizes.size());
    for (const Digest& digest :
         rest.first(std::min(rest.size(), kDigestsPerMessage))) {
      request.add_digests(digest.Hex());
    }
    ABSL_ASSIGN_OR_RETURN(const internal::v1::HoldBlobsResponse response,
                          call->Ask(request));
    if (response.sizes_size() != request.digests_size()) {
      return absl::InternalError("the scheduler answered for other blobs");
    }
    for (const int64_t size : response.sizes()) {
      sizes.push_back(size < 0 ? std::nullopt : std::optional<uint64_t>(size));
    }
  }
  return BlobHold(std::move(sizes), [call = std::move(call)] {});
}

absl::StatusOr<bool> RemoteCluster::IsWhole(const Tenant& tenant,
                                            const Digest& digest) {
  internal::v1::HoldBlobsRequest request;
  request.set_tenant(tenant);
  request.add_digests(digest.Hex());
  request.set_check(true);
  ABSL_ASSIGN_OR_RETURN(const internal::v1::HoldBlobsResponse response,
                        HoldCall(scheduler_).Ask(request));
  return response.sizes_size() == 1 && response.sizes(0) >= 0;
}

absl::Status RemoteCluster::Read(const Tenant& tenant, const Digest& digest,
                                 uint64_t offset, ByteSink sink) {
  internal::v1::ReadBlobRequest request;
  request.set_tenant(tenant);
  request.mutable_read()->set_digest(digest.Hex());
  request.mutable_read()->set_offset(offset);
  grpc::ClientContext context;
  return ReceivePieces(
      context,
      *SchedulerStub(scheduler_.NextBulkChannel()).ReadBlob(&context, request),
      sink);
}

absl::StatusOr<Digest> RemoteCluster::Put(const Tenant& tenant,
                                          const absl::Cord& data) {
  grpc::ClientContext context;
  internal::v1::PutBlobResponse response;
  const auto writer =
      SchedulerStub(scheduler_.NextBulkChannel()).PutBlob(&context, &response);
  internal::v1::PutBlobRequest piece;
  piece.set_tenant(tenant);
  uint64_t offset = 0;
  do {
    piece.set_data(data.Subcord(offset, kPieceBytes));
    offset += kPieceBytes;
  } while (writer->Write(piece) && offset < data.size());
  writer->WritesDone();
  ABSL_RETURN_IF_ERROR(FromGrpc(writer->Finish()));
  return Digest::Parse(response.digest());
}

absl::StatusOr<std::unique_ptr<ProgramClaim>> RemoteCluster::Claim(
    const Tenant& tenant, const Digest& key, StopCheck stopped) {
  while (!stopped()) {
    auto claim = std::make_unique<RemoteClaim>(scheduler_);
    absl::Status status = claim->Ask(tenant, key);
    if (status.ok()) return claim;
    if (!absl::IsAborted(status)) return status;
  }
  return absl::CancelledError("the wait was cancelled");
}

absl::Status RemoteCluster::Pull(const Tenant& tenant,
                                 const std::string& ticket, bool keep,
                                 ByteSink sink) {
  ABSL_ASSIGN_OR_RETURN(const Ticket parsed, Ticket::Parse(ticket));
  const absl::StatusOr<std::string> address = Locate(tenant, parsed.session_id);
  ABSL_RETURN_IF_ERROR(InContext("the export is gone", address.status()));

  internal::v1::PullExportRequest request;
  request.set_tenant(tenant);
  request.set_ticket(ticket);
  request.set_keep(keep);
  if (!address->empty()) {
    const std::shared_ptr<grpc::Channel> peer = ChannelTo(*address);
    if (AwaitConnected(*peer, absl::Now() + kPeerConnectTimeout)) {
      bool any = false;
      grpc::ClientContext direct;
      absl::Status pulled = ReceivePieces(
          direct,
          *internal::v1::WorkerService::Stub(peer).PullExport(&direct, request),
          [&](const absl::Cord& piece) { return any = true, sink(piece); });
      if (pulled.ok() || any) return pulled;
    }
  }
  // From this machine, the address may lead nowhere, or to another server.
  grpc::ClientContext relayed;
  return ReceivePieces(relayed,
                       *SchedulerStub(scheduler_.NextBulkChannel())
                            .PullExport(&relayed, request),
                       sink);
}

absl::Status RemoteCluster::PullMemory(const Tenant& tenant,
                                       const std::string& ticket,
                                       RangeSink sink) {
  ABSL_ASSIGN_OR_RETURN(const Ticket parsed, Ticket::Parse(ticket));
  if (parsed.size == 0) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string address,
                        Locate(tenant, parsed.session_id));
  internal::v1::PullExportRequest all;
  all.set_tenant(tenant);
  all.set_ticket(ticket);
  all.set_size(parsed.size);
  if (!address.empty()) {
    Endpoint peer(address, scheduler_.credentials().ForAnyServer());
    std::atomic<bool> any = false;
    if (AwaitConnected(*peer.NextBulkChannel(),
                       absl::Now() + kPeerConnectTimeout)) {
      absl::Status pulled = PullInRanges<internal::v1::WorkerService::Stub>(
          peer, all, [&](uint64_t offset, const absl::Cord& piece) {
            return any = true, sink(offset, piece);
          });
      if (pulled.ok() || any) return pulled;
    }
  }
  return PullInRanges<SchedulerStub>(scheduler_, all, sink);
}

absl::StatusOr<std::string> RemoteCluster::Locate(
    const Tenant& tenant, const std::string& session_id) {
  internal::v1::LocateSessionRequest request;
  request.set_tenant(tenant);
  request.set_session_id(session_id);
  internal::v1::LocateSessionResponse response;
  grpc::ClientContext context;
  ABSL_RETURN_IF_ERROR(
      FromGrpc(SchedulerStub(scheduler_.control())
                   .LocateSession(&context, request, &response)));
  return response.address();
}

std::shared_ptr<grpc::Channel> RemoteCluster::ChannelTo(
    const std::string& peer) {
  constexpr size_t kMaxPeers = 256;
  const absl::MutexLock lock(mu_);
  if (peers_.size() >= kMaxPeers && !peers_.contains(peer)) {
    peers_.erase(peers_.begin());
  }
  std::shared_ptr<grpc::Channel>& channel = peers_[peer];
  if (!channel)
    channel =
        Dial(peer, scheduler_.credentials().ForAnyServer(), Traffic::kBulk);
  return channel;
}

}  // namespace farshore
