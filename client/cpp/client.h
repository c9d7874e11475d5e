#ifndef FARSHORE_CLIENT_CPP_CLIENT_H_
#define FARSHORE_CLIENT_CPP_CLIENT_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/blobs.h"
#include "client/cpp/jobs.h"
#include "client/cpp/options.h"
#include "client/cpp/session.h"
#include "farshore/v1/cluster_service.pb.h"
#include "farshore/v1/device_service.pb.h"
#include "farshore/v1/trace_service.pb.h"
#include "rpc/rpc.h"

namespace farshore::client {

// A connection to a cluster. Copies share it, and its sessions may outlive it.
// Thread-safe.
class Client {
 public:
  // `address` is the scheduler's HOST:PORT. Unavailable if nothing answers
  // there.
  static absl::StatusOr<Client> Connect(const std::string& address,
                                        Options options = {});

  // The errors are those of DeviceService.OpenSession.
  absl::StatusOr<Session> Open(v1::OpenSessionRequest request = {}) const;

  // Opens `count` sessions, all or none, each on different hardware. The errors
  // are those of DeviceService.OpenGang.
  absl::StatusOr<std::vector<Session>> OpenGang(
      uint32_t count, v1::OpenSessionRequest each = {}) const;

  // Ends a session, even while another thread waits on it.
  absl::Status CloseSession(const std::string& id) const;
  // Ends another client's session, and tells that client the `reason`. The
  // errors are those of ClusterService.TerminateSession.
  absl::StatusOr<v1::TerminateSessionResponse> TerminateSession(
      const std::string& id, const std::string& reason = "") const;

  // The errors are those of CheckpointService. Session::Save names objects too,
  // and `checkpoint` in Open's request resumes.
  absl::StatusOr<v1::Checkpoint> SaveCheckpoint(
      v1::SaveCheckpointRequest request) const;
  absl::StatusOr<std::vector<v1::Checkpoint>> ListCheckpoints() const;
  absl::Status DeleteCheckpoint(const std::string& name) const;

  // Returns at once; call it again until the drain is done.
  absl::StatusOr<v1::DrainWorkerResponse> Drain(
      const v1::DrainWorkerRequest& request) const;

  Blobs blobs() const { return Blobs(connections_); }
  Jobs jobs() const { return Jobs(connections_); }

  absl::StatusOr<std::vector<v1::Device>> ListDevices(
      const v1::DeviceSelector& selector = {}) const;
  absl::StatusOr<v1::ListWorkersResponse> ListWorkers() const;
  // Fetches every page. `all_tenants` needs an admin's token.
  absl::StatusOr<v1::ListSessionsResponse> ListSessions(
      bool all_tenants = false) const;
  // A session that has ended is known for a while, with its `end_reason`.
  absl::StatusOr<v1::Session> GetSession(const std::string& id) const;
  // A session's latest batches. As JSON, Perfetto opens it.
  absl::StatusOr<v1::GetTraceResponse> GetTrace(
      const std::string& session_id) const;

 private:
  explicit Client(std::shared_ptr<Connections> connections)
      : connections_(std::move(connections)) {}

  std::shared_ptr<Connections> connections_;
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_CLIENT_H_
