// The subcommands of `farshore jobs`.

#include <climits>
#include <iostream>

#include "absl/status/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/print/job_report.h"
#include "cli/print/output.h"
#include "cli/print/sessions.h"
#include "client/cpp/client.h"
#include "common/os/file.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

absl::StatusOr<client::Jobs> JobsOf(const ClientFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client,
                        flags.Connect({.patience = kJobPatience}));
  return client.jobs();
}

void PrintJobs(const std::vector<v1::Job>& jobs) {
  std::vector<std::vector<std::string>> rows = {
      {"JOB", "NAME", "STATE", "TASKS", "SUCCEEDED", "FAILED", "CACHED",
       "PRIORITY", "SUBMITTED", "TENANT", "OWNER", "NOTE"}};
  for (const v1::Job& job : jobs) {
    rows.push_back({job.job_id(), job.name(), InWords(job.state()),
                    absl::StrCat(job.tasks()), absl::StrCat(job.succeeded()),
                    absl::StrCat(job.failed()), absl::StrCat(job.cached()),
                    absl::StrCat(job.priority()), LocalTime(job.create_time()),
                    job.tenant(), DescribeOwner(job.owner()),
                    job.waiting_for().empty()
                        ? job.cancel_reason()
                        : "waits for " + job.waiting_for()});
  }
  PrintTable(rows);
}

absl::Status Show(const ClientFlags& flags,
                  const absl::StatusOr<v1::Job>& job) {
  if (job.ok()) flags.json ? PrintJson(*job) : PrintJobs({*job});
  return job.status();
}

// Collects the job's results so far into `report`.
absl::Status Gather(const ClientFlags& flags, const std::string& id,
                    internal::v1::RunReport& report) {
  ABSL_ASSIGN_OR_RETURN(const client::Jobs jobs, JobsOf(flags));
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, jobs.Get(id));
  ABSL_RETURN_IF_ERROR(Collector(jobs, std::nullopt, report).CatchUp(job));
  Rank(report);
  return absl::OkStatus();
}

}  // namespace

absl::Status ListJobs(const ClientFlags& flags, bool all_tenants) {
  ABSL_ASSIGN_OR_RETURN(const client::Jobs jobs, JobsOf(flags));
  ABSL_ASSIGN_OR_RETURN(const v1::ListJobsResponse listed,
                        jobs.ListPages(all_tenants));
  if (flags.json) {
    PrintJson(listed);
    return absl::OkStatus();
  }
  const uint64_t others = listed.jobs_of_other_tenants();
  if (listed.jobs().empty()) {
    std::cout << (others > 0 ? "your tenant has no jobs\n" : "no jobs\n");
  } else {
    PrintJobs({listed.jobs().begin(), listed.jobs().end()});
  }
  if (others > 0) {
    std::cout << "other tenants have " << others
              << (others == 1 ? " job" : " jobs")
              << ", which --all-tenants lists\n";
  }
  return absl::OkStatus();
}

absl::Status WatchJob(const ClientFlags& flags, const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const client::Jobs jobs, JobsOf(flags));
  internal::v1::RunReport report;
  const absl::StatusOr<v1::Job> job =
      Collector(jobs, std::nullopt, report).Follow(id);
  ABSL_RETURN_IF_ERROR(Show(flags, job));
  return OutcomeOf(*job);
}

absl::Status CancelJob(const ClientFlags& flags, const std::string& id,
                       const std::string& reason) {
  ABSL_ASSIGN_OR_RETURN(const client::Jobs jobs, JobsOf(flags));
  const absl::StatusOr<v1::Job> job = jobs.Cancel(id, reason);
  if (job.ok() && job->state() != v1::JOB_STATE_CANCELLED) {
    std::cerr << "the job had already ended, so nothing was cancelled\n";
  }
  return Show(flags, job);
}

absl::Status ReleaseJob(const ClientFlags& flags, const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const client::Jobs jobs, JobsOf(flags));
  return Show(flags, jobs.Release(id));
}

absl::Status ShowFailures(const ClientFlags& flags, const std::string& id) {
  internal::v1::RunReport report;
  ABSL_RETURN_IF_ERROR(Gather(flags, id, report));
  google::protobuf::erase_if(*report.mutable_results(), [](const auto& result) {
    return result.verdict() == v1::VERDICT_SUCCEEDED;
  });
  if (flags.json) {
    PrintJson(report);
  } else {
    std::cout << (report.results().empty() ? "no failures\n"
                                           : DescribeFailures(report, INT_MAX));
  }
  return absl::OkStatus();
}

absl::Status ShowRanking(const ClientFlags& flags, const std::string& id,
                         const std::filesystem::path& csv) {
  internal::v1::RunReport report;
  ABSL_RETURN_IF_ERROR(Gather(flags, id, report));
  flags.json ? PrintJson(report) : PrintRanking(report);
  return csv.empty() ? absl::OkStatus() : WriteFile(csv, RankingAsCsv(report));
}

absl::Status FetchOutputs(const ClientFlags& flags, const std::string& id,
                          const std::filesystem::path& out) {
  internal::v1::RunReport report;
  ABSL_ASSIGN_OR_RETURN(const client::Jobs jobs, JobsOf(flags));
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, jobs.Get(id));
  Collector collector(jobs, out, report);
  ABSL_RETURN_IF_ERROR(collector.SurveyNames(job));
  ABSL_RETURN_IF_ERROR(collector.CatchUp(job));
  Rank(report);
  const absl::Status written = collector.CheckWritten("the job is kept");
  report.set_error(CleanText(written.message(), kMaxErrorBytes));
  if (flags.json) {
    PrintJson(report);
  } else {
    std::cout << Tally(job) << "\nwrote " << report.outputs_size()
              << (report.outputs_size() == 1 ? " file" : " files") << " under "
              << out.native() << "\n";
  }
  return written.ok() ? OutcomeOf(job) : written;
}

}  // namespace farshore::cli
