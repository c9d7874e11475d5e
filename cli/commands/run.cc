// `farshore run`.

#include <algorithm>
#include <functional>
#include <iostream>
#include <optional>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "cli/commands/commands.h"
#include "cli/commands/job_upload.h"
#include "cli/commands/stop_signal.h"
#include "cli/jobfile/job.h"
#include "cli/print/job_plan.h"
#include "cli/print/job_report.h"
#include "cli/print/output.h"
#include "client/cpp/client.h"
#include "common/clock.h"
#include "common/hash/random.h"
#include "common/os/file.h"
#include "common/status.h"
#include "common/text.h"
#include "services/scheduler/scheduler_server.h"
#include "services/server/server_process.h"

namespace farshore::cli {

namespace {

// On SIGINT or SIGTERM, cancels the run's job before the process exits, so that
// its kernels stop too. Construct it before starting any other thread.
class InterruptHandler {
 public:
  using Action = std::function<absl::Status(const client::Client&)>;

  void Set(const ClientFlags& cluster, Action stop) {
    const absl::MutexLock lock(mu_);
    cluster_ = cluster;
    stop_ = std::move(stop);
  }

 private:
  void Watch(const std::stop_token& done) {
    while (!signal_.WaitFor(absl::Milliseconds(20))) {
      if (done.stop_requested()) return;
    }
    const absl::MutexLock lock(mu_);
    // A private cluster ends with this process.
    if (!cluster_.address.empty()) {
      const auto client = cluster_.Connect({.patience = absl::ZeroDuration()});
      if (client.ok()) stop_(*client).IgnoreError();
    }
    signal_.Reraise();
  }

  StopSignal signal_;
  absl::Mutex mu_;
  ClientFlags cluster_ ABSL_GUARDED_BY(mu_);
  Action stop_ ABSL_GUARDED_BY(mu_);
  std::jthread watcher_{[this](const std::stop_token& done) { Watch(done); }};
};

// A private cluster's store has to hold the job's inputs and outputs together.
uint64_t StoreCapacityFor(const Job& job) {
  const uint64_t needed = job.inputs.BlobBytes() +
                          std::min<uint64_t>(job.output_bytes, INT64_MAX / 4);
  return std::max(SchedulerServer::Options().blob_capacity, 2 * needed);
}

absl::Status ShowDryRun(const ClientFlags& flags, Job job) {
  internal::v1::DryRunReport& plan = job.plan;
  plan.set_input_bytes(job.inputs.BlobBytes());
  plan.set_output_bytes(job.output_bytes);
  flags.json ? PrintJson(plan) : PrintPlan(plan);
  return OutcomeOf(plan);
}

// Where `path` will lead when its missing folders exist, as in "new/../old".
std::filesystem::path OnceCreated(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path resolved = weakly_canonical(path, error);
  return error ? path : resolved;
}

absl::StatusOr<Job> LoadShowingProgress(const ClientFlags& flags,
                                        const RunFlags& run) {
  StatusLine line;
  return LoadJob(run.file, {.device = flags.device,
                            .files = JobFiles::Real(run.out),
                            .out = OnceCreated(run.out),
                            .ranking = OnceCreated(run.csv),
                            .dry_run = run.dry_run,
                            .progress = [&](size_t done, size_t total) {
                              line.Show(absl::StrCat("reading task ", done,
                                                     " of ", total));
                            }});
}

class JobRun {
 public:
  JobRun(const ClientFlags& flags, const RunFlags& run, Job job)
      : flags_(flags), run_(run), job_(std::move(job)) {}

  absl::Status Execute() {
    if (run_.detach && flags_.address.empty()) {
      return absl::InvalidArgumentError(
          "--detach needs a cluster, at --address or FARSHORE_ADDRESS");
    }
    // Create the folders first, so that a bad path fails before any work is
    // done.
    if (job_.has_outputs && !run_.detach) {
      ABSL_RETURN_IF_ERROR(CreateDirectories(run_.out));
    }
    if (run_.csv.has_parent_path()) {
      ABSL_RETURN_IF_ERROR(CreateDirectories(run_.csv.parent_path()));
    }
    if (flags_.address.empty()) {
      ABSL_ASSIGN_OR_RETURN(
          cluster_,
          StartPrivateCluster({"--warm", "1", "--blob-capacity",
                               absl::StrCat(StoreCapacityFor(job_))}));
    }
    // A private cluster has no TLS, whatever the environment says.
    client::Options options{.kept_upload_bytes = 0,
                            .credentials = Credentials()};
    if (!cluster_) options.patience = kJobPatience;
    ABSL_ASSIGN_OR_RETURN(
        const client::Client client,
        cluster_ ? client::Client::Connect(cluster_->address(), options)
                 : flags_.Connect(options));
    return SubmitAndFollow(client);
  }

  void Report(const absl::Status& status) {
    report_.set_error(CleanText(status.message(), kMaxErrorBytes));
    if (flags_.json) return PrintJson(report_);
    for (const auto& step : report_.steps()) {
      std::cout << absl::StrFormat(
          "%s took %.3f ms\n", step.program(),
          absl::ToDoubleMilliseconds(FromProto(step.device_time())));
    }
    if (report_.outputs_size() > kMostListed) {
      std::cout << "wrote " << report_.outputs_size() << " files under "
                << run_.out.native() << "\n";
      return;
    }
    for (const std::string& path : report_.outputs()) {
      std::cout << "wrote " << path << "\n";
    }
  }

 private:
  static constexpr int kMostListed = 10;

  absl::Status SubmitAndFollow(const client::Client& client) {
    v1::SubmitJobRequest& request = job_.request;
    if (run_.priority) request.set_priority(*run_.priority);
    request.set_no_cache(run_.no_cache);
    ABSL_RETURN_IF_ERROR(UploadInputs(job_, client.blobs()));
    job_.inputs.Clear();
    ABSL_ASSIGN_OR_RETURN(
        *request.mutable_stored_tasks(),
        client.blobs().Upload(job_.tasks, ProgressOf("uploading tasks")));
    std::string().swap(job_.tasks);
    request.set_request_id(NewSecret());
    // Submitting is idempotent, so an interrupt can learn the job's id by
    // resubmitting, even before the first reply has come.
    on_interrupt_.Set(flags_,
                      [request](const client::Client& other) -> absl::Status {
                        ABSL_ASSIGN_OR_RETURN(const v1::Job same,
                                              other.jobs().Submit(request));
                        return other.jobs().Cancel(same.job_id()).status();
                      });
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.jobs().Submit(request));
    const std::string& id = job.job_id();
    report_.set_job_id(id);
    report_.set_tasks(job.tasks());
    if (run_.detach) {
      if (!flags_.json) std::cout << id << "\n";
      return absl::OkStatus();
    }

    if (!flags_.json && !cluster_)
      std::cout << "job " << id << "\n" << std::flush;
    Collector collector(client.jobs(), run_.out, report_);
    const absl::StatusOr<v1::Job> ended = collector.Follow(id);
    on_interrupt_.Set({}, nullptr);
    Rank(report_);
    for (int i = 0; i < report_.steps_size(); ++i) {
      report_.mutable_steps(i)->set_program(job_.timed_programs.at(i));
    }
    if (!ended.ok()) {
      return cluster_ ? ended.status()
                      : InContext(absl::StrCat("stopped following job ", id,
                                               ", which `farshore jobs` has"),
                                  ended.status());
    }
    if (!flags_.json) PrintOutcome(*ended);
    if (!run_.csv.empty()) {
      ABSL_RETURN_IF_ERROR(WriteFile(run_.csv, RankingAsCsv(report_)));
    }
    ABSL_RETURN_IF_ERROR(collector.CheckWritten(
        cluster_ ? "a private cluster keeps nothing, so run the job again"
                 : absl::StrCat("the job is kept for `farshore jobs fetch ", id,
                                "`")));
    // Every output has been downloaded, so the cluster may evict them.
    client.jobs().Release(id).IgnoreError();
    return OutcomeOf(*ended);
  }

  void PrintOutcome(const v1::Job& job) const {
    if (IsEvaluation(report_)) {
      PrintRanking(report_);
    } else {
      std::cerr << DescribeFailures(report_, kMostListed);
    }
    if (job.failed() > (IsEvaluation(report_) ? 0 : kMostListed)) {
      std::cerr << (cluster_ ? "--json"
                             : "`farshore jobs failures " + job.job_id() + "`")
                << " shows every failure in full\n";
    }
    std::cout << Tally(job) << "\n";
  }

  const ClientFlags& flags_;
  const RunFlags& run_;
  Job job_;
  InterruptHandler on_interrupt_;
  std::optional<ServerProcess> cluster_;
  internal::v1::RunReport report_;
};

}  // namespace

absl::Status RunJob(const ClientFlags& flags, const RunFlags& run) {
  absl::StatusOr<Job> job = LoadShowingProgress(flags, run);
  if (!job.ok()) {
    const std::string error = CleanText(job.status().message(), kMaxErrorBytes);
    internal::v1::RunReport refused;
    refused.set_error(error);
    internal::v1::DryRunReport plan;
    plan.add_mistakes(error);
    if (flags.json) run.dry_run ? PrintJson(plan) : PrintJson(refused);
    return job.status();
  }
  if (run.dry_run) return ShowDryRun(flags, *std::move(job));
  JobRun job_run(flags, run, *std::move(job));
  absl::Status status = job_run.Execute();
  job_run.Report(status);
  return status;
}

}  // namespace farshore::cli
