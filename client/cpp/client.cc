#include "client/cpp/client.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/connections.h"
#include "client/cpp/scheduler_calls.h"
#include "common/hash/random.h"
#include "common/text.h"
#include "farshore/v1/checkpoint_service.grpc.pb.h"
#include "farshore/v1/cluster_service.grpc.pb.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "farshore/v1/trace_service.grpc.pb.h"
#include "rpc/address.h"

namespace farshore::client {

absl::StatusOr<Client> Client::Connect(const std::string& address,
                                       Options options) {
  ABSL_RETURN_IF_ERROR(Address::Parse(address).status());
  if (!options.credentials) {
    ABSL_ASSIGN_OR_RETURN(options.credentials, Credentials::Load());
  }
  auto connections = std::make_shared<Connections>(address, std::move(options));
  ABSL_RETURN_IF_ERROR(connections->Connect());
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

absl::StatusOr<v1::TerminateSessionResponse> Client::TerminateSession(
    const std::string& id, const std::string& reason) const {
  v1::TerminateSessionRequest request;
  request.set_session_id(id);
  request.set_reason(CleanText(reason, SIZE_MAX));
  return Ask(*connections_, &v1::ClusterService::Stub::TerminateSession,
             request);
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

absl::StatusOr<v1::Session> Client::GetSession(const std::string& id) const {
  v1::GetSessionRequest request;
  request.set_session_id(id);
  ABSL_ASSIGN_OR_RETURN(
      const v1::GetSessionResponse response,
      Ask(*connections_, &v1::DeviceService::Stub::GetSession, request));
  return response.session();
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

absl::StatusOr<v1::ListSessionsResponse> Client::ListSessions(
    bool all_tenants) const {
  v1::ListSessionsResponse all;
  v1::ListSessionsRequest request;
  request.set_all_tenants(all_tenants);
  do {
    ABSL_ASSIGN_OR_RETURN(
        const v1::ListSessionsResponse page,
        Ask(*connections_, &v1::ClusterService::Stub::ListSessions, request));
    all.mutable_sessions()->MergeFrom(page.sessions());
    all.set_queued(page.queued());
    *all.mutable_list_time() = page.list_time();
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

}  // namespace farshore::client
