#include "client/cpp/client.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/connections.h"
#include "common/errors.h"
#include "common/random.h"
#include "farshore/v1/cluster_service.grpc.pb.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "services/address.h"

namespace farshore::client {

namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(10);

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Ask(Connections& connections,
                             grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                          const Request&,
                                                          Response*),
                             const Request& request) {
  Stub stub(connections.scheduler().control());
  for (Backoff backoff(connections.options().patience);;) {
    grpc::ClientContext context;
    Response response;
    const absl::Status status =
        FromGrpc((stub.*method)(&context, request, &response));
    if (status.ok()) return response;
    if (backoff.WaitOut(status)) continue;
    if (absl::IsUnimplemented(status)) {
      return absl::UnimplementedError(
          absl::StrCat("the server at ", connections.scheduler().address(),
                       " is not a Farshore scheduler"));
    }
    return absl::IsUnavailable(status)
               ? InContext(absl::StrCat("lost the server at ",
                                        connections.scheduler().address()),
                           status)
               : status;
  }
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& address,
                                       Options options) {
  ABSL_RETURN_IF_ERROR(Address::Parse(address).status());
  auto connections = std::make_shared<Connections>(address, options);
  if (!AwaitConnected(*connections->scheduler().control(),
                      absl::Now() + kConnectTimeout)) {
    return absl::UnavailableError(absl::StrCat(
        "no server answers at ", address, "; start one with `farshore serve`"));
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

absl::Status Client::CloseSession(const std::string& id) const {
  v1::CloseSessionRequest request;
  request.set_session_id(id);
  return Ask(*connections_, &v1::DeviceService::Stub::CloseSession, request)
      .status();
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
