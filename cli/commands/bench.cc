#include <iostream>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "cli/commands/commands.h"
#include "cli/print/output.h"
#include "services/server/server_process.h"

namespace farshore::cli {

namespace {

std::string Figure(bool known, double value) {
  return known ? absl::StrFormat("%.*f",
                                 value < 10    ? 2
                                 : value < 100 ? 1
                                               : 0,
                                 value)
               : "-";
}

}  // namespace

absl::Status Bench(const ClientFlags& flags, bench::Options options) {
  std::optional<ServerProcess> cluster;
  if (flags.address.empty()) {
    ABSL_ASSIGN_OR_RETURN(cluster, StartPrivateCluster({}));
    options.server = cluster->process().pid();
  } else {
    ABSL_ASSIGN_OR_RETURN(options.credentials,
                          Credentials::Load(flags.token_file, flags.ca));
  }
  options.address = cluster ? cluster->address() : flags.address;
  options.device = flags.device;
  ABSL_ASSIGN_OR_RETURN(const internal::v1::BenchReport report,
                        bench::Run(options));
  if (flags.json) {
    PrintJson(report);
    return absl::OkStatus();
  }
  std::cout << report.device() << ", " << report.cores() << " cores\n\n";
  std::vector<std::vector<std::string>> table = {{"ROW", "UNIT", "MEDIAN",
                                                  "P99", "BASELINE", "P99",
                                                  "RATIO", "THE BASELINE IS"}};
  for (const auto& row : report.rows()) {
    const bool compared = row.has_baseline();
    table.push_back({row.name(), row.unit(), Figure(true, row.value()),
                     Figure(true, row.p99()), Figure(compared, row.baseline()),
                     Figure(compared, row.baseline_p99()),
                     Figure(compared, row.value() / row.baseline()),
                     row.baseline_name()});
  }
  PrintTable(table);
  return absl::OkStatus();
}

}  // namespace farshore::cli
