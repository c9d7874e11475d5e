#ifndef FARSHORE_CLI_FLAGS_SERVER_SUBCOMMANDS_H_
#define FARSHORE_CLI_FLAGS_SERVER_SUBCOMMANDS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/flags/subcommands.h"

namespace farshore::cli {

// The flags and the help of `serve`, `scheduler` and `worker`.
class ServerSubcommands {
 public:
  // `subcommands` must outlive this object.
  explicit ServerSubcommands(Subcommands& subcommands)
      : subcommands_(subcommands) {}

  void AddTo(CLI::App& app);

  // Call after parsing, for clients' subcommands too.
  void ConfigureLogs() const;
  bool logs_json() const { return log_format_ == "json"; }

 private:
  CLI::App& AddServer(CLI::App& app, const std::string& name,
                      const std::string& help,
                      std::function<absl::Status()> action);
  void AddSchedulerFlags(CLI::App& command);
  void AddCloudFlags(CLI::App& command);
  std::vector<CLI::Option*> AddWorkerFlags(CLI::App& command);

  Subcommands& subcommands_;
  bool server_ = false;
  Exposure exposure_;
  std::optional<bool> confine_;
  std::string log_format_ = "text";
  bool quiet_ = false;
  ServeFlags serve_;
  WorkerServer::Options worker_;
  std::vector<CLI::Option*> passed_to_workers_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_FLAGS_SERVER_SUBCOMMANDS_H_
