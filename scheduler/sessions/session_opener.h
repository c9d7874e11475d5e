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
  // The arguments must outlive this object.
  SessionOpener(ClusterState& state, Checkpoints& checkpoints)
      : state_(state), checkpoints_(checkpoints) {}

  // The errors are those of DeviceService.OpenSession and OpenGang.
  absl::StatusOr<v1::OpenSessionResponse> Open(
      const Tenant& tenant, const v1::OpenSessionRequest& request,
      StopCheck stopped, const Opener& opener = {});
  absl::StatusOr<v1::OpenGangResponse> OpenGang(
      const Tenant& tenant, const v1::OpenGangRequest& request,
      StopCheck stopped, const Opener& opener = {});

 private:
  // Opens all of the sessions, or none.
  absl::StatusOr<std::vector<v1::OpenSessionResponse>> OpenAll(
      const Tenant& tenant, std::span<const v1::OpenSessionRequest> requests,
      StopCheck stopped, const Opener& opener);
  // Waits in the admission queue, and returns the sessions' ids. Fails with
  // `refusal`, if that is an error, unless the request is a resend.
  absl::StatusOr<std::vector<std::string>> Place(AdmissionQueue::Waiter waiter,
                                                 const absl::Status& refusal,
                                                 StopCheck stopped);
  // Waits until the catalog has the session, if it is new and recoverable.
  absl::Status AwaitStored(const std::string& id);
  absl::Status StartFirstReplica(const std::string& id);
  // Ends the sessions of a failed open, whose ids the client never gets.
  void Abandon(std::span<const std::string> ids)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mu);
  absl::StatusOr<v1::OpenSessionResponse> ResponseFor(const std::string& id);

  ClusterState& state_;
  Checkpoints& checkpoints_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_SESSION_OPENER_H_
