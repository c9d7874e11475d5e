// farshore: the flags and the help of the clients' subcommands.

#include <sys/resource.h>

#include <exception>
#include <functional>
#include <iostream>

#include "CLI/CLI.hpp"
#include "absl/log/absl_log.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "cli/commands/commands.h"
#include "cli/flags/server_subcommands.h"
#include "cli/flags/subcommands.h"
#include "common/names.h"
#include "protocol/version.h"
#include "services/rpc.h"

namespace farshore::cli {

namespace {

// Each session takes several descriptors, and each connection one.
void RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

class CommandLine : private Subcommands {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "farshore " + std::string(Version()));
    app_.require_subcommand(0, 1);
    app_.option_defaults()->always_capture_default();
    servers_.AddTo(app_);
    AddClients();
    AddSessionCommands();
    AddJobCommands();
    AddBlobCommands();
    AddDrain();
    AddCheckpointCommands();
    AddAccessCommands();
  }

  int Run(int argc, char** argv) {
    CLI11_PARSE(app_, argc, argv);
    if (!chosen) {
      std::cerr << app_.help();
      return 2;
    }
    servers_.ConfigureLogs();
    absl::Status status = chosen();
    if (!std::cout.flush()) {
      status.Update(absl::DataLossError("cannot write to standard output"));
    }
    if (status.ok()) return 0;
    if (servers_.logs_json()) {
      ABSL_LOG(ERROR) << status.message();
    } else {
      std::cerr << "farshore: " << status.message() << "\n";
    }
    return 1;
  }

 private:
  CLI::App& WithJson(CLI::App& command) {
    command.add_flag("--json", client_.json, "Print JSON, for programs");
    return command;
  }

  CLI::App& WithAddress(CLI::App& command,
                        const std::string& otherwise = kDefaultAddress) {
    AddValue(command, "--address", "HOST:PORT", client_.address,
             "The scheduler. Default: " + otherwise)
        ->envname("FARSHORE_ADDRESS");
    AddValue(command, "--token-file", "FILE", client_.token_file,
             "Default: FARSHORE_TOKEN, or the file in FARSHORE_TOKEN_FILE");
    AddValue(command, "--ca", "FILE", client_.ca,
             "Who vouches for the servers. Default: FARSHORE_CA, or the "
             "system's authorities");
    return command;
  }

  CLI::App& WithSelector(CLI::App& command) {
    v1::DeviceSelector& device = client_.device;
    command
        .add_option_function<std::string>(
            "--api",
            [&device](const std::string& api) {
              device.set_api(*ValueNamed<v1::Api>(api));
            },
            "Only devices of this API")
        ->transform(CLI::IsMember({"cuda", "vulkan"}, CLI::ignore_case));
    command.add_option("--device", *device.mutable_name(),
                       "Only devices whose name has this in it");
    AddLabels(
        command,
        [&device](const std::string& key, const std::string& value) {
          (*device.mutable_labels())[key] = value;
        },
        "Only devices with this label");
    return command;
  }

  void AddClients() {
    const std::string private_cluster = "a private cluster on this machine";
    CLI::App& run = Add(app_, "run", "Run a job file",
                        [this] { return RunJob(client_, run_); });
    AddValue(run, "job", "FILE", run_.file, "A YAML or JSON file")->required();
    AddOut(run);
    run.add_flag("--detach", run_.detach,
                 "Print the job's id and leave it to the cluster; see `jobs`")
        ->excludes(AddCsv(run));
    run.add_flag("--dry-run", run_.dry_run,
                 "List the tasks and every mistake, and run nothing");
    run.add_flag("--no-cache", run_.no_cache,
                 "Run every task, and add nothing to the result cache");
    run.add_option(
        "--priority", run_.priority,
        "Jobs with a higher one go first. Default: the file's, or 0");
    WithJson(WithSelector(WithAddress(run, private_cluster)));

    WithJson(WithSelector(
        WithAddress(Add(app_, "devices", "List a cluster's devices",
                        [this] { return ShowDevices(client_); }))));
    WithJson(
        WithAddress(Add(app_, "status", "List a cluster's workers and sessions",
                        [this] { return ShowStatus(client_); })));
    WithJson(
        Add(app_, "doctor",
            "Show which drivers this machine has, and why one is not usable",
            [this] { return Doctor(client_); }));

    WithAddress(Add(app_, "health",
                    "Succeed if a scheduler or a worker is ready",
                    [this] { return CheckHealth(client_); }))
        .get_option("--address")
        ->description(absl::StrCat("That server. Default: ", kDefaultAddress));

    CLI::App& trace = WithAddress(
        Add(app_, "trace",
            "Write a session's latest batches as a timeline for Perfetto",
            [this] { return WriteTrace(client_, session_id_, file_); }));
    trace.add_option("session", session_id_, "Its id, as `status` lists it")
        ->required();
    AddValue(trace, "-o,--out", "FILE", file_, "Default: standard output");

    CLI::App& bench =
        Add(app_, "bench", "Measure a cluster's overhead beside baselines",
            [this] { return Bench(client_, bench_); });
    bench.add_flag("--quick", bench_.quick, "Fewer samples and smaller copies");
    bench.add_option("--rows", bench_.rows, "Only these rows")
        ->delimiter(',')
        ->default_str("");
    WithJson(WithSelector(WithAddress(bench, private_cluster)));
  }

  void AddOut(CLI::App& command) {
    AddValue(command, "-o,--out", "DIR", run_.out, "Where outputs go");
  }

  CLI::Option* AddCsv(CLI::App& command) {
    return AddValue(command, "--csv", "FILE", run_.csv,
                    "Also write the ranking there");
  }

  void AddReason(CLI::App& command) {
    command.add_option("--reason", reason_, "What its clients are told");
  }

  void AddSessionCommands() {
    const auto list = [this] { return ShowSessions(client_); };
    // This callback runs after any subcommand's, and makes `list` the default.
    CLI::App& sessions =
        *app_.add_subcommand("sessions",
                             "List a cluster's sessions, or close one")
             ->require_subcommand(0, 1)
             ->callback([this, list] {
               if (!chosen) chosen = list;
             });
    WithJson(WithAddress(sessions)).fallthrough();
    Add(sessions, "list",
        "List the sessions, largest first. An admin sees every tenant's", list);
    CLI::App& close =
        Add(sessions, "close",
            "End a session, and free its memory. An admin can end any",
            [this] { return CloseSession(client_, session_id_, reason_); });
    close.add_option("session", session_id_, "Its id")->required();
    AddReason(close);
  }

  void AddJobCommands() {
    const auto list = [this] { return ListJobs(client_, all_tenants_); };
    // This callback runs after any subcommand's, and makes `list` the default.
    CLI::App& jobs =
        *app_.add_subcommand("jobs", "List a cluster's jobs, or deal with one")
             ->require_subcommand(0, 1)
             ->callback([this, list] {
               if (!chosen) chosen = list;
             });
    jobs.add_flag("--all-tenants", all_tenants_,
                  "List every tenant's jobs. For an admin");
    WithJson(WithAddress(jobs)).fallthrough();
    Add(jobs, "list", "List the jobs, newest first", list);
    const auto add = [&](const std::string& name, const std::string& help,
                         std::function<absl::Status()> action) -> CLI::App& {
      CLI::App& command = Add(jobs, name, help, std::move(action));
      command.add_option("job", job_id_, "Its id")->required();
      return command;
    };
    add("watch", "Show a job's progress until it ends",
        [this] { return WatchJob(client_, job_id_); });
    AddReason(add("cancel",
                  "Stop a job. Its results stay. An admin can stop any",
                  [this] { return CancelJob(client_, job_id_, reason_); }));
    add("failures", "Show why tasks failed, with their logs",
        [this] { return ShowFailures(client_, job_id_); });
    AddCsv(add("report", "Rank the tasks that compared or timed",
               [this] { return ShowRanking(client_, job_id_, run_.csv); }));
    AddOut(add("fetch", "Write the outputs that a job has so far",
               [this] { return FetchOutputs(client_, job_id_, run_.out); }));
    add("release", "Let the cluster evict an ended job's outputs",
        [this] { return ReleaseJob(client_, job_id_); });
  }

  void AddBlobCommands() {
    CLI::App& blob =
        *app_.add_subcommand("blob", "Store and fetch bytes by their SHA-256")
             ->require_subcommand(1);
    WithJson(WithAddress(blob)).fallthrough();

    CLI::App& put = Add(blob, "put", "Store a file, and print its digest",
                        [this] { return PutBlob(client_, file_, chunked_); });
    put.add_option("file", file_)->required()->type_name("FILE");
    put.add_flag("--chunked", chunked_,
                 "Send only missing chunks, in parallel. Over 2 MiB, prints "
                 "manifest:DIGEST");

    CLI::App& get = Add(blob, "get", "Fetch a blob", [this] {
      return GetBlob(client_, digests_[0], file_);
    });
    get.add_option("digest", digests_, "DIGEST or manifest:DIGEST")
        ->required()
        ->expected(1)
        ->default_str("");
    AddValue(get, "-o,--out", "FILE", file_, "Default: standard output");

    Add(blob, "missing", "Print those of the digests that the cluster lacks",
        [this] { return ShowMissingBlobs(client_, digests_); })
        .add_option("digests", digests_)
        ->required()
        ->default_str("");
  }

  void AddDrain() {
    CLI::App& drain =
        Add(app_, "drain",
            "Move a worker's sessions to other workers, and give it no more",
            [this] { return Drain(client_, drain_, drain_timeout_); });
    drain
        .add_option("worker", *drain_.mutable_worker(),
                    "Its id or address, as `status` lists them")
        ->required();
    drain.add_flag_callback(
        "--end-pinned", [this] { drain_.set_end_pinned(true); },
        "End pinned sessions with an error, instead of waiting for them");
    drain
        .add_flag_callback(
            "--undo", [this] { drain_.set_undo(true); },
            "Let the worker take sessions again")
        ->excludes("--end-pinned");
    AddSeconds(drain, "--timeout", drain_timeout_,
               "Stop waiting after this long. The drain goes on");
    WithJson(WithAddress(drain));
  }

  void AddCheckpointCommands() {
    CLI::App& checkpoint =
        *app_.add_subcommand("checkpoint", "Save sessions under a name")
             ->require_subcommand(1);
    WithJson(WithAddress(checkpoint)).fallthrough();
    CLI::App& save = Add(checkpoint, "save", "Save a session, which goes on",
                         [this] { return SaveCheckpoint(client_, save_); });
    save.add_option("session", *save_.mutable_session_id(),
                    "Its id, as `status` lists it")
        ->required();
    save.add_option("name", *save_.mutable_name())->required();
    save.add_flag_callback(
        "--replace", [this] { save_.set_replace(true); },
        "Replace a checkpoint of that name");
    Add(checkpoint, "list", "List the checkpoints",
        [this] { return ShowCheckpoints(client_); });
    Add(checkpoint, "delete", "Delete a checkpoint",
        [this] { return DeleteCheckpoint(client_, save_.name()); })
        .add_option("name", *save_.mutable_name())
        ->required();
  }

  void AddAccessCommands() {
    CLI::App& credentials =
        Add(app_, "credentials",
            "Make or renew a cluster's certificates, with its first tokens",
            [this] { return MakeCredentials(access_); });
    AddValue(credentials, "folder", "DIR", access_.folder, "Where they go")
        ->required();
    credentials
        .add_option("--host", access_.hosts,
                    "A name or IP address at which others reach the scheduler. "
                    "Default: those that its certificate has")
        ->default_str("")
        ->allow_extra_args(false);
    credentials
        .add_option("--days", access_.days, "How long the certificates last")
        ->check(CLI::Range(1, 3650));

    const auto add = [&](CLI::App& parent, const std::string& name,
                         const std::string& help,
                         std::function<absl::Status()> action) -> CLI::App& {
      CLI::App& command = Add(parent, name, help, std::move(action));
      AddValue(command, "--access", "FILE", access_.file,
               "The scheduler's file of tokens and quotas")
          ->required();
      return command;
    };
    CLI::App& token =
        *app_.add_subcommand("token", "Make, list and revoke tokens")
             ->require_subcommand(1);
    CLI::App& create =
        add(token, "create", "Print a new token. Only its hash is kept",
            [this] { return CreateToken(access_); });
    create
        .add_option_function<std::string>(
            "--role",
            [this](const std::string& role) {
              access_.token.set_role(*ValueNamed<internal::v1::Role>(role));
            })
        ->required()
        ->check(CLI::IsMember({"user", "worker", "admin"}));
    create.add_option(
        "--tenant", *access_.token.mutable_tenant(),
        "Whose sessions, jobs and blobs it shares. Default: default");
    create.add_option(
        "--note", *access_.token.mutable_note(),
        "Shown in the list, and as the owner of its sessions and jobs");
    WithJson(add(token, "list", "List the tokens",
                 [this] { return ListTokens(access_, client_.json); }));
    add(token, "revoke",
        "Revoke a token, and cut its running calls. A worker with it stops",
        [this] { return RevokeToken(access_); })
        .add_option("id", *access_.token.mutable_id(),
                    "As `token list` shows it")
        ->required();

    CLI::App& quota =
        add(app_, "quota", "Show or set a tenant's limits. 0 lifts one",
            [this] { return SetQuota(access_, client_.json); });
    quota.add_option("tenant", *access_.token.mutable_tenant())->required();
    quota
        .add_option("--sessions", access_.sessions,
                    "Open at once, its jobs' included")
        ->check(CLI::NonNegativeNumber.description(""));
    quota
        .add_option("--queued-tasks", access_.queued_tasks,
                    "In its running jobs, without a result")
        ->check(CLI::NonNegativeNumber.description(""));
    AsSize(quota.add_option("--device-memory", access_.device_memory,
                            "The sum of its sessions' budgets"));
    AsSize(quota.add_option("--stored-bytes", access_.stored_bytes,
                            "In blobs and checkpoints"));
    WithJson(quota);
  }

  CLI::App app_{"Farshore turns the GPUs of many machines into one service.",
                "farshore"};
  ServerSubcommands servers_{*this};

  ClientFlags client_;
  bench::Options bench_;
  std::filesystem::path file_;
  RunFlags run_;
  std::string job_id_;
  std::string session_id_;
  std::string reason_;
  bool all_tenants_ = false;
  AccessFlags access_;
  std::vector<std::string> digests_;
  bool chunked_ = false;
  v1::DrainWorkerRequest drain_;
  absl::Duration drain_timeout_ = absl::InfiniteDuration();
  v1::SaveCheckpointRequest save_;
};

}  // namespace

}  // namespace farshore::cli

int main(int argc, char** argv) try {
  absl::InitializeLog();
  farshore::ConfigureGrpc();
  farshore::cli::RaiseFileLimit();
  return farshore::cli::CommandLine().Run(argc, argv);
} catch (const std::exception& error) {
  // Such as a job whose files do not fit in memory.
  std::cerr << "farshore: " << error.what() << "\n";
  return 1;
}
