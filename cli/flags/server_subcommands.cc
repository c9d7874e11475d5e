#include "cli/flags/server_subcommands.h"

#include <cstdlib>

#include "absl/log/globals.h"
#include "common/log.h"

namespace farshore::cli {
namespace {

std::filesystem::path DefaultDataDir(std::string_view role) {
  if (const char* data = std::getenv("XDG_DATA_HOME"); data && *data) {
    return std::filesystem::path(data) / "farshore" / role;
  }
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home ? home : ".") / ".local/share/farshore" /
         role;
}

// A file that a server needs if it has --tls, and only then.
void AddBesideTls(CLI::App& command, const std::string& name,
                  std::filesystem::path& file, const std::string& help) {
  CLI::Option* tls = command.get_option("--tls");
  tls->needs(AddValue(command, name, "FILE", file, help)
                 ->needs(tls)
                 ->check(CLI::ExistingFile.description("")));
}

}  // namespace

void ServerSubcommands::ConfigureLogs() const {
  absl::SetStderrThreshold(server_ && !quiet_
                               ? absl::LogSeverityAtLeast::kInfo
                               : absl::LogSeverityAtLeast::kWarning);
  absl::EnableLogPrefix(server_ && !quiet_);
  if (logs_json()) LogAsJson(quiet_);
}

CLI::App& ServerSubcommands::AddServer(CLI::App& app, const std::string& name,
                                       const std::string& help,
                                       std::function<absl::Status()> action) {
  CLI::App& command = subcommands_.Add(app, name, help, std::move(action));
  command.preparse_callback([this](size_t) { server_ = true; });
  AddValue(command, "--tls", "DIR", exposure_.tls,
           "Use TLS and tokens, with the tls.crt, tls.key and ca.crt "
           "there; see `credentials`")
      ->check(CLI::ExistingDirectory.description(""));
  command.add_flag("--insecure", exposure_.insecure,
                   "Allow an address that is not loopback, without --tls. "
                   "Whoever reaches it can run code here");
  command
      .add_option("--log-format", log_format_, "With json, one object a line")
      ->check(CLI::IsMember({"text", "json"}));
  command.add_flag("--quiet", quiet_, "Log only warnings and errors");
  return command;
}

void ServerSubcommands::AddSchedulerFlags(CLI::App& command) {
  SchedulerServer::Options& options = serve_.scheduler;
  AddValue(command, "--listen", "HOST:PORT", options.listen,
           "Port 0 takes a free one");
  AddValue(command, "--data-dir", "DIR", options.data_dir,
           "Where the catalog, blobs and compiled programs are kept");
  AddSize(command, "--blob-capacity", options.blob_capacity,
          "The blob store's size cap");
  CLI::Option* catalog =
      AddValue(command, "--catalog", "URL", options.catalog,
               "Keep the catalog at postgresql://..., where a further "
               "scheduler stands by");
  AddValue(command, "--advertise", "HOST[:PORT]", options.advertise,
           "Where other schedulers reach this one")
      ->needs(catalog);
  AddValue(command, "--blobs", "URL", options.blobs,
           "Keep blobs at s3://BUCKET[/PREFIX]");
  AddSize(command, "--blob-cache", options.blob_cache,
          "With --blobs, the size cap of their local copies");
  AddSeconds(
      command, "--worker-silence", options.worker_silence,
      "How long a worker may go without a report before it counts as lost")
      ->check(CLI::Range(1, 3600));
  AddBesideTls(command, "--access", serve_.access,
               "The tokens and quotas. Changes take effect within seconds");
  AddValue(command, "--status-listen", "HOST:PORT", serve_.status_listen,
           "Also serve a status page, and metrics at /metrics");
  AddCloudFlags(command);
}

void ServerSubcommands::AddCloudFlags(CLI::App& command) {
  cloud::Gateway::Options& options = serve_.cloud;
  CLI::Option* listen =
      AddValue(command, "--cloud-listen", "HOST:PORT", options.listen,
               "Also serve the CLOUD protocol of tinygrad 0.10 and jsgrad");
  command
      .add_option("--cloud-device", options.device,
                  "Its devices: cuda, vulkan, or a part of their name. "
                  "Default: a GPU, through CUDA")
      ->needs(listen);
  AddValue(command, "--cloud-token-file", "FILE", serve_.cloud_token_file,
           "For clients without TLS: serve them plain HTTP, and act "
           "as this token")
      ->needs(listen)
      ->needs("--tls");
  AddSeconds(command, "--cloud-idle", options.idle,
             "How long its sessions last without a request")
      ->check(CLI::PositiveNumber.description(""))
      ->needs(listen);
  AddValue(command, "--cloud-origin", "ORIGIN", options.origins,
           "Web pages that may call it, such as "
           "http://localhost:5173, or * for any")
      ->default_str("")
      ->allow_extra_args(false)
      ->needs(listen);
}

std::vector<CLI::Option*> ServerSubcommands::AddWorkerFlags(CLI::App& command) {
  Worker::Options& worker = worker_.worker;
  return {
      command
          .add_option("--devices", worker.devices,
                      "cuda, vulkan, cpu, or ids that `doctor` lists. "
                      "One that ends in ? may be missing. "
                      "Default: all GPUs, else lavapipe")
          ->delimiter(',')
          ->default_str(""),
      AddLabels(
          command,
          [&worker](const std::string& key, const std::string& value) {
            worker.labels[key] = value;
          },
          "A label for selectors to match"),
      command
          .add_option("--warm", worker.warm_executors,
                      "Executors kept ready for each device")
          ->check(CLI::Range(0, 64)),
      command
          .add_option("--max-sessions", worker_.max_sessions,
                      "Sessions on one piece of hardware")
          ->check(CLI::Range(1, 4096)),
      command
          .add_option("--compilations", worker.compilations,
                      "Compilations at a time, each of up to 8 GiB. Default: "
                      "one for each core")
          ->default_str("")
          ->check(CLI::Range(1, 1024)),
      command
          .add_flag("--confine,!--no-confine", confine_,
                    "Keep executors and compilers from files, the "
                    "network and other processes. Default: with --tls")
          ->default_str(""),
      AddValue(command, "--readable", "DIR", worker.helpers.readable,
               "A further folder that they may read, and source "
               "may include from")
          ->default_str("")
          ->allow_extra_args(false)
          ->check(CLI::ExistingDirectory.description("")),
      AddValue(command, "--torch", "DIR", worker.torch,
               "The Python environment whose PyTorch sessions can use")
          ->envname("FARSHORE_TORCH"),
      AddSize(command, "--cache-capacity", worker_.cache_capacity,
              "The size cap of a worker's blob cache"),
      AddSize(command, "--executor-memory", worker.executor_memory,
              "Host memory for each session's executor"),
      AddSize(command, "--export-memory", worker.export_memory,
              "Host memory for exports that wait to be imported"),
      command.add_flag("--find-graphs,!--no-find-graphs", worker.find_graphs,
                       "Replay repeated launches as graphs. Default: on"),
      AddSeconds(command, "--exclusive-limit", worker.exclusive_limit,
                 "How long an exclusive batch may keep other sessions waiting"),
      AddSeconds(command, "--drain-timeout", worker_.drain_timeout,
                 "How long a stopping worker waits for its sessions to move")};
}

void ServerSubcommands::AddTo(CLI::App& app) {
  serve_.scheduler.data_dir = DefaultDataDir("scheduler");
  worker_.data_dir = DefaultDataDir("worker");

  CLI::App& serve = AddServer(
      app, "serve", "Run a scheduler and workers on this machine", [this] {
        serve_.scheduler.exposure = exposure_;
        serve_.worker_flags.push_back("--log-format=" + log_format_);
        if (exposure_.insecure) serve_.worker_flags.emplace_back("--insecure");
        if (quiet_) serve_.worker_flags.emplace_back("--quiet");
        for (const CLI::Option* option : passed_to_workers_) {
          for (const std::string& value : option->results())
            serve_.worker_flags.push_back(option->get_name() + "=" + value);
        }
        return Serve(serve_);
      });
  AddSchedulerFlags(serve);
  serve
      .add_flag("--temporary", serve_.temporary,
                "Keep data in a folder that is removed on exit")
      ->excludes("--data-dir");
  serve
      .add_option("--workers", serve_.workers,
                  "Worker processes; each has all the devices")
      ->check(CLI::Range(0, 256));
  passed_to_workers_ = AddWorkerFlags(serve);

  AddSchedulerFlags(AddServer(app, "scheduler",
                              "Run a scheduler, for workers to join", [this] {
                                serve_.scheduler.exposure = exposure_;
                                return RunScheduler(serve_);
                              }));

  CLI::App& worker = AddServer(
      app, "worker", "Offer this machine's devices to a scheduler", [this] {
        worker_.exposure = exposure_;
        worker_.worker.helpers.confine =
            confine_.value_or(!exposure_.tls.empty());
        return RunWorker(worker_);
      });
  AddValue(worker, "--scheduler", "HOST:PORT", worker_.scheduler,
           "The scheduler to join");
  AddValue(worker, "--listen", "HOST:PORT", worker_.listen,
           "Port 0 takes a free one");
  AddValue(worker, "--advertise", "HOST[:PORT]", worker_.advertise,
           "Where others reach this worker");
  AddValue(worker, "--data-dir", "DIR", worker_.data_dir,
           "Where caches are kept");
  AddBesideTls(worker, "--token-file", worker_.token_file,
               "A token with the role worker");
  AddSeconds(worker, "--join-timeout", worker_.join_timeout,
             "How long to wait for the scheduler to come up");
  // For `serve` alone, so the help leaves them out.
  worker.add_flag("--embedded", worker_.embedded)->group("");
  worker.add_flag("--temporary", worker_.temporary)->group("");
  AddWorkerFlags(worker);
}

}  // namespace farshore::cli
