// The subcommands that change what a cluster holds: drain and checkpoint.

#include <iostream>
#include <map>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "cli/commands/commands.h"
#include "cli/print/output.h"
#include "client/cpp/client.h"
#include "common/clock.h"
#include "common/names.h"
#include "common/text.h"
#include "protocol/end_reasons.h"

namespace farshore::cli {

namespace {

// `name` may be an id or an address, since a worker's id changes on restart.
absl::StatusOr<std::string> WorkerId(const client::Client& client,
                                     const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const v1::ListWorkersResponse listed,
                        client.ListWorkers());
  const auto it =
      std::ranges::find(listed.workers(), name, &v1::Worker::address);
  return it == listed.workers().end() ? name : it->id();
}

void PrintCheckpoints(const std::vector<v1::Checkpoint>& checkpoints) {
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "API", "ARCHITECTURE", "MEMORY", "SAVED"}};
  for (const v1::Checkpoint& saved : checkpoints) {
    rows.push_back({saved.name(), NameOf(saved.api()), saved.architecture(),
                    FormatBytes(saved.memory()),
                    LocalTime(saved.create_time())});
  }
  PrintTable(rows);
}

}  // namespace

namespace {

// The worker has left the cluster since `last`. It counts as drained if those
// sessions live on, or were closed.
absl::StatusOr<v1::DrainWorkerResponse> OutcomeAfterExit(
    const client::Client& client, const std::string& worker,
    const v1::DrainWorkerResponse& last) {
  std::set<std::string> ended;
  for (const v1::Session& session : last.sessions()) {
    if (session.job_id().empty()) ended.insert(session.session_id());
  }
  ABSL_ASSIGN_OR_RETURN(const v1::ListSessionsResponse living,
                        client.ListSessions(/*all_tenants=*/true));
  for (const v1::Session& session : living.sessions()) {
    ended.erase(session.session_id());
  }
  std::erase_if(ended, [&](const std::string& id) {
    return WasClosed(
        client.GetSession(id).value_or(v1::Session()).end_reason());
  });
  if (!ended.empty()) {
    return absl::AbortedError(absl::StrCat(
        "worker ", worker, " left before it was drained, and these sessions ",
        "have ended: ", absl::StrJoin(ended, ", ")));
  }
  v1::DrainWorkerResponse drained;
  drained.set_done(true);
  return drained;
}

}  // namespace

absl::Status Drain(const ClientFlags& flags, v1::DrainWorkerRequest request,
                   absl::Duration timeout) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_ASSIGN_OR_RETURN(*request.mutable_worker(),
                        WorkerId(client, request.worker()));
  const absl::Time deadline = MonotonicNow() + timeout;
  std::map<std::string, std::string> reported;
  v1::DrainWorkerResponse state;
  for (bool first = true;;
       first = false, absl::SleepFor(absl::Milliseconds(50))) {
    absl::StatusOr<v1::DrainWorkerResponse> latest = client.Drain(request);
    if (absl::IsNotFound(latest.status()) && !first) {
      latest = OutcomeAfterExit(client, request.worker(), state);
    }
    ABSL_ASSIGN_OR_RETURN(state, std::move(latest));
    for (const v1::Session& session : state.sessions()) {
      const std::string& reason = session.waiting_for();
      if (!reason.empty() &&
          std::exchange(reported[session.session_id()], reason) != reason) {
        std::cerr << "session " << session.session_id() << " waits for "
                  << reason << "\n";
      }
    }
    if (request.undo() || state.done() || MonotonicNow() >= deadline) break;
  }
  if (flags.json) PrintJson(state);
  if (!request.undo() && !state.done()) {
    return absl::DeadlineExceededError(
        absl::StrCat("worker ", request.worker(), " still has sessions after ",
                     timeout, "; the drain goes on",
                     std::ranges::any_of(state.sessions(), &v1::Session::pinned)
                         ? ", and --end-pinned ends the pinned ones"
                         : ", and each moves once its running batch is done"));
  }
  if (!flags.json) {
    std::cout << "worker " << request.worker()
              << (request.undo() ? " takes sessions again\n" : " is drained\n");
  }
  return absl::OkStatus();
}

absl::Status SaveCheckpoint(const ClientFlags& flags,
                            const v1::SaveCheckpointRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_ASSIGN_OR_RETURN(const v1::Checkpoint saved,
                        client.SaveCheckpoint(request));
  flags.json ? PrintJson(saved) : PrintCheckpoints({saved});
  return absl::OkStatus();
}

absl::Status ShowCheckpoints(const ClientFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Checkpoint> checkpoints,
                        client.ListCheckpoints());
  if (flags.json) {
    v1::ListCheckpointsResponse listed;
    listed.mutable_checkpoints()->Add(checkpoints.begin(), checkpoints.end());
    PrintJson(listed);
  } else if (checkpoints.empty()) {
    std::cout << "no checkpoints\n";
  } else {
    PrintCheckpoints(checkpoints);
  }
  return absl::OkStatus();
}

absl::Status DeleteCheckpoint(const ClientFlags& flags,
                              const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_RETURN_IF_ERROR(client.DeleteCheckpoint(name));
  if (flags.json) PrintJson(v1::DeleteCheckpointResponse());
  return absl::OkStatus();
}

}  // namespace farshore::cli
