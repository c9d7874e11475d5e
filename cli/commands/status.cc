// The subcommands that show who uses a cluster, and stop them: status and
// sessions.

#include <algorithm>
#include <iostream>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/commands/commands.h"
#include "cli/print/output.h"
#include "cli/print/sessions.h"
#include "client/cpp/client.h"
#include "farshore/internal/v1/reports.pb.h"

namespace farshore::cli {

namespace {

// All that the caller's token may see.
struct ClusterView {
  static absl::StatusOr<ClusterView> Fetch(const ClientFlags& flags) {
    ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
    ClusterView view;
    ABSL_ASSIGN_OR_RETURN(view.workers, client.ListWorkers());
    ABSL_ASSIGN_OR_RETURN(view.sessions,
                          client.ListSessions(view.workers.all_tenants()));
    return view;
  }

  v1::ListWorkersResponse workers;
  v1::ListSessionsResponse sessions;
};

void PrintTotals(const ClusterView& view) {
  const auto draining =
      std::ranges::count_if(view.workers.workers(), &v1::Worker::draining);
  std::cout << "workers: " << view.workers.workers_size() - draining
            << " ready";
  if (draining > 0) std::cout << ", " << draining << " draining";
  if (const int lost = view.workers.lost_size(); lost > 0) {
    std::cout << ", " << lost << " lost";
  }
  std::cout << (view.workers.all_tenants() ? "; " : "; your tenant's ")
            << "sessions: " << view.sessions.sessions_size()
            << ", waiting for a device: " << view.sessions.queued() << "\n";
}

void PrintWorkers(const ClusterView& view) {
  absl::flat_hash_map<std::string_view, int> sessions_on;
  for (const v1::Session& session : view.sessions.sessions()) {
    ++sessions_on[session.worker()];
  }
  std::vector<std::vector<std::string>> rows = {{"WORKER", "ADDRESS", "VERSION",
                                                 "DEVICES", "SESSIONS",
                                                 "COMPILATIONS", "STATE"}};
  for (const v1::Worker& worker : view.workers.workers()) {
    rows.push_back(
        {worker.id(), worker.address().empty() ? "dials out" : worker.address(),
         worker.version(), absl::StrCat(worker.devices_size()),
         absl::StrCat(sessions_on[worker.id()]),
         view.workers.all_tenants() ? absl::StrCat(worker.compilations()) : "-",
         worker.draining() ? "draining" : "ready"});
  }
  for (const v1::LostWorker& lost : view.workers.lost()) {
    rows.push_back({lost.id(), lost.address().empty() ? "-" : lost.address(),
                    "-", "-", "-", "-",
                    absl::StrCat("lost at ", LocalTime(lost.lose_time()), ": ",
                                 lost.reason())});
  }
  if (rows.size() == 1) return;
  std::cout << "\n";
  PrintTable(rows);
}

}  // namespace

absl::Status ShowStatus(const ClientFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const ClusterView view, ClusterView::Fetch(flags));
  if (flags.json) {
    internal::v1::StatusReport report;
    *report.mutable_workers() = view.workers.workers();
    *report.mutable_lost() = view.workers.lost();
    report.set_all_tenants(view.workers.all_tenants());
    *report.mutable_sessions() = view.sessions.sessions();
    report.set_queued(view.sessions.queued());
    PrintJson(report);
    return absl::OkStatus();
  }
  PrintTotals(view);
  PrintWorkers(view);
  if (!view.sessions.sessions().empty()) {
    std::cout << "\n";
    PrintSessions(view.sessions);
  }
  return absl::OkStatus();
}

absl::Status ShowSessions(const ClientFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const ClusterView view, ClusterView::Fetch(flags));
  if (flags.json) {
    PrintJson(view.sessions);
  } else if (view.sessions.sessions().empty()) {
    std::cout << "no sessions\n";
  } else {
    PrintSessions(view.sessions);
  }
  return absl::OkStatus();
}

absl::Status CloseSession(const ClientFlags& flags, const std::string& id,
                          const std::string& reason) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_ASSIGN_OR_RETURN(const v1::TerminateSessionResponse response,
                        client.TerminateSession(id, reason));
  const v1::Session& session = response.session();
  if (flags.json) {
    PrintJson(response);
  } else {
    std::cout << "session " << id << " of tenant " << session.tenant()
              << (response.already_ended() ? " had already" : " has")
              << " ended: " << OnOneLine(session.end_reason()) << "\n";
  }
  if (!response.already_ended() && !session.job_id().empty()) {
    std::cerr << "its job goes on in another session; `farshore jobs cancel "
              << session.job_id() << "` stops the job\n";
  }
  return absl::OkStatus();
}

}  // namespace farshore::cli
