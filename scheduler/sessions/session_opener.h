#ifndef FARSHORE_SCHEDULER_SESSIONS_SESSION_OPENER_H_
#define FARSHORE_SCHEDULER_SESSIONS_SESSION_OPENER_H_

#include <span>
#include <string>
#include <vector>

#include "common/threads/wait.h"
#include "scheduler/cluster_state.h"

namespace farshore {

// Takes an open through the admission queue, and starts its sessions on their
// workers. Calls block. Thread-safe.
class SessionOpener {
 public:
  // Both must outlive it.
  SessionOpener(ClusterState& state, Checkpoints& checkpoints)
      : state_(state), checkpoints_(checkpoints) {}

  // The errors are those of DeviceService.OpenSession and OpenGang.
  absl::StatusOr<v1::OpenSessionResponse> Open(
      const Tenant& tenant, const v1::OpenSessionRequest& request,
      StopCheck stopped, const std::string& job_id = "");
  absl::StatusOr<v1::OpenGangResponse> OpenGang(
      const Tenant& tenant, const v1::OpenGangRequest& request,
      StopCheck stopped);

 private:
  // All or none.
  absl::StatusOr<std::vector<v1::OpenSessionResponse>> OpenAll(
      const Tenant& tenant, std::span<const v1::OpenSessionRequest> requests,
      StopCheck stopped, const std::string& job_id);
  // Returns the sessions' ids. A resend finds its sessions despite `refusal`.
  absl::StatusOr<std::vector<std::string>> Place(AdmissionQueue::Waiter waiter,
                                                 const absl::Status& refusal,
                                                 StopCheck stopped);
  // Waits until the catalog has the session, if it is new and recoverable.
  absl::Status AwaitStored(const std::string& id);
  absl::Status StartFirstReplica(const std::string& id);
  // Ends sessions that their opener will never learn of.
  void Abandon(std::span<const std::string> ids);
  absl::StatusOr<v1::OpenSessionResponse> ResponseFor(const std::string& id);

  ClusterState& state_;
  Checkpoints& checkpoints_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_SESSION_OPENER_H_
