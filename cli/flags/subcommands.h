#ifndef FARSHORE_CLI_FLAGS_SUBCOMMANDS_H_
#define FARSHORE_CLI_FLAGS_SUBCOMMANDS_H_

// What the definitions of all subcommands use.

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "protocol/limits.h"

namespace farshore::cli {

struct Subcommands {
  CLI::App& Add(CLI::App& parent, const std::string& name,
                const std::string& help, std::function<absl::Status()> action) {
    return *parent.add_subcommand(name, help)
                ->callback(
                    [this, action = std::move(action)] { chosen = action; });
  }

  // After parsing: the action of the subcommand that was given, if any.
  std::function<absl::Status()> chosen;
};

// Adds an option whose value the help shows as `type`, such as FILE.
CLI::Option* AddValue(CLI::App& command, const std::string& name,
                      const std::string& type, auto& value,
                      const std::string& help) {
  return command.add_option(name, value, help)->type_name(type);
}

inline CLI::Option* AsSize(CLI::Option* option) {
  return option
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
}

inline CLI::Option* AddSize(CLI::App& command, const std::string& name,
                            uint64_t& size, const std::string& help) {
  return AsSize(command.add_option(name, size, help))
      ->default_str(std::to_string(size / kGiB) + "GiB");
}

inline CLI::Option* AddSeconds(CLI::App& command, const std::string& name,
                               absl::Duration& time, const std::string& help) {
  return command
      .add_option_function<uint32_t>(
          name, [&time](uint32_t seconds) { time = absl::Seconds(seconds); },
          help)
      ->type_name("SECONDS")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->default_str(time == absl::InfiniteDuration()
                        ? ""
                        : std::to_string(absl::ToInt64Seconds(time)));
}

inline CLI::Option* AddLabels(
    CLI::App& command,
    std::function<void(const std::string&, const std::string&)> add,
    const std::string& help) {
  const auto take =
      [add = std::move(add)](const std::vector<std::string>& labels) {
        for (const std::string& label : labels) {
          const size_t equals = label.find('=');
          if (equals == 0 || equals == std::string::npos) {
            throw CLI::ValidationError("--label", "write KEY=VALUE");
          }
          add(label.substr(0, equals), label.substr(equals + 1));
        }
      };
  return command
      .add_option_function<std::vector<std::string>>("--label", take, help)
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_FLAGS_SUBCOMMANDS_H_
