#include "client/cpp/client.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/connections.h"
#include "client/cpp/scheduler_calls.h"
#include "common/hash/random.h"
#include "farshore/v1/checkpoint_service.grpc.pb.h"
#include "farshore/v1/cluster_service.grpc.pb.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "farshore/v1/trace_service.grpc.pb.h"
#include "rpc/address.h"

namespace farshore::client {

namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(10);

// Advice for the user on a server that could not be reached.
std::string ConnectionAdvice(const Endpoint& server) {
  // gRPC reveals why a connection failed only in a call's status.
  grpc::ClientContext context;
  SetTimeout(context, absl::Milliseconds(100));
  v1::GetVersionResponse unused;
  const std::string cause = v1::ClusterService::Stub(server.control())
                                .GetVersion(&context, {}, &unused)
                                .error_message();
  if (absl::StrContains(cause, "Connection refused"))
    return "start one with `farshore serve`, or give another address";
  if (absl::StrContains(cause, "wrong version number")) {
    return "it has no TLS, so unset FARSHORE_TOKEN, FARSHORE_TOKEN_FILE and "
           "FARSHORE_CA";
  }
  return absl::StrCat(server.credentials().tls()
                          ? "it needs TLS, and a certificate for that host "
                            "from the authority in FARSHORE_CA"
                          : "start one with `farshore serve`, or if it has "
                            "TLS, set FARSHORE_TOKEN and FARSHORE_CA",
                      " (", cause, ")");
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& address,
                                       Options options) {
  ABSL_RETURN_IF_ERROR(Address::Parse(address).status());
  if (!options.credentials) {
    ABSL_ASSIGN_OR_RETURN(options.credentials, Credentials::Load());
  }
  auto connections = std::make_shared<Connections>(address, std::move(options));
  if (!AwaitConnected(*connections->scheduler().control(),
                      absl::Now() + kConnectTimeout)) {
    return absl::UnavailableError(
        absl::StrCat("no server answers at ", address, "; ",
                     ConnectionAdvice(connections->scheduler())));
  }
  return Client(std::move(connections));
}

absl::StatusOr<Session> Client::Open(v1::OpenSessionRequest request) const {
  if (request.request_id().empty()) request.set_request_id(NewSecret());
  ABSL_ASSIGN_OR_RETURN(
      v1::OpenSessionResponse opened,
      Ask(*connections_, &v1::DeviceService::Stub::OpenSession, request));
  return Session(connections_, std::move(opened));
}

absl::StatusOr<std::vector<Session>> Client::OpenGang(
    uint32_t count, v1::OpenSessionRequest each) const {
  if (each.request_id().empty()) each.set_request_id(NewSecret());
  v1::OpenGangRequest request;
  *request.mutable_session() = std::move(each);
  request.set_count(count);
  ABSL_ASSIGN_OR_RETURN(
      v1::OpenGangResponse gang,
      Ask(*connections_, &v1::DeviceService::Stub::OpenGang, request));
  std::vector<Session> sessions;
  for (v1::OpenSessionResponse& opened : *gang.mutable_sessions()) {
    sessions.emplace_back(connections_, std::move(opened));
  }
  return sessions;
}

absl::Status Client::CloseSession(const std::string& id) const {
  v1::CloseSessionRequest request;
  request.set_session_id(id);
  return Ask(*connections_, &v1::DeviceService::Stub::CloseSession, request)
      .status();
}

absl::StatusOr<v1::Checkpoint> Client::SaveCheckpoint(
    v1::SaveCheckpointRequest request) const {
  return AskToSave(*connections_, std::move(request));
}

absl::StatusOr<std::vector<v1::Checkpoint>> Client::ListCheckpoints() const {
  std::vector<v1::Checkpoint> all;
  v1::ListCheckpointsRequest request;
  do {
    ABSL_ASSIGN_OR_RETURN(
        const v1::ListCheckpointsResponse page,
        Ask(*connections_, &v1::CheckpointService::Stub::ListCheckpoints,
            request));
    all.insert(all.end(), page.checkpoints().begin(), page.checkpoints().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

absl::Status Client::DeleteCheckpoint(const std::string& name) const {
  v1::DeleteCheckpointRequest request;
  request.set_name(name);
  return Ask(*connections_, &v1::CheckpointService::Stub::DeleteCheckpoint,
             request)
      .status();
}

absl::StatusOr<v1::DrainWorkerResponse> Client::Drain(
    const v1::DrainWorkerRequest& request) const {
  return Ask(*connections_, &v1::ClusterService::Stub::DrainWorker, request);
}

absl::StatusOr<std::vector<v1::Device>> Client::ListDevices(
    const v1::DeviceSelector& selector) const {
  v1::ListDevicesRequest request;
  *request.mutable_device() = selector;
  ABSL_ASSIGN_OR_RETURN(
      const v1::ListDevicesResponse listed,
      Ask(*connections_, &v1::DeviceService::Stub::ListDevices, request));
  return std::vector(listed.devices().begin(), listed.devices().end());
}

absl::StatusOr<v1::GetTraceResponse> Client::GetTrace(
    const std::string& session_id) const {
  v1::GetTraceRequest request;
  request.set_session_id(session_id);
  return Ask(*connections_, &v1::TraceService::Stub::GetTrace, request);
}

absl::StatusOr<v1::ListWorkersResponse> Client::ListWorkers() const {
  return Ask(*connections_, &v1::ClusterService::Stub::ListWorkers,
             v1::ListWorkersRequest());
}

absl::StatusOr<v1::ListSessionsResponse> Client::ListSessions() const {
  v1::ListSessionsResponse all;
  v1::ListSessionsRequest request;
  do {
    ABSL_ASSIGN_OR_RETURN(
        const v1::ListSessionsResponse page,
        Ask(*connections_, &v1::ClusterService::Stub::ListSessions, request));
    all.mutable_sessions()->MergeFrom(page.sessions());
    all.set_queued(page.queued());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

}  // namespace farshore::client
