#include "bench/bench.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bench/rows.h"
#include "common/status.h"
#include "common/text.h"
#include "common/threads/polling.h"

namespace farshore::bench {

namespace {

double Quantile(Samples samples, double share) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(
                     std::ceil(share * static_cast<double>(samples.size()))) -
                 1];
}

internal::v1::BenchReport::Row ToRow(std::string_view name,
                                     const Measured& measured) {
  internal::v1::BenchReport::Row row;
  row.set_name(name);
  row.set_unit(measured.unit.name);
  row.set_samples(measured.samples.size());
  row.set_value(measured.unit.of(Quantile(measured.samples, 0.5)));
  row.set_p99(measured.unit.of(Quantile(measured.samples, 0.99)));
  if (measured.baseline.empty()) return row;
  row.set_baseline_name(measured.baseline_name);
  row.set_baseline(measured.unit.of(Quantile(measured.baseline, 0.5)));
  row.set_baseline_p99(measured.unit.of(Quantile(measured.baseline, 0.99)));
  return row;
}

}  // namespace

absl::StatusOr<internal::v1::BenchReport> Run(const Options& options) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, Connect(options));
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::Device> devices,
                        client.ListDevices(options.device));
  if (devices.empty()) {
    return absl::FailedPreconditionError(
        "no device of the cluster matches; `farshore devices` lists them");
  }
  std::ranges::stable_sort(devices, {}, [](const v1::Device& device) {
    return std::pair(device.cpu(), device.api());
  });
  const v1::Device& device = devices[0];

  const std::vector<PlannedRow> plan = PlanRows(options, devices);

  std::vector<std::string_view> names;
  names.reserve(plan.size());
  for (const auto& [name, measure] : plan) names.push_back(name);
  for (const std::string& wanted : options.rows) {
    if (std::ranges::count(names, wanted) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("this run has no row ", Quoted(wanted), ", only ",
                       absl::StrJoin(names, ", "),
                       ". Some rows need a private cluster, so no --address or "
                       "FARSHORE_ADDRESS, some also a run without --quick, and "
                       "those for Vulkan a CUDA device beside it"));
    }
  }

  internal::v1::BenchReport report;
  report.set_device(absl::StrCat(device.name(), " (", device.driver(), ")"));
  report.set_cores(UsableCores());
  for (const auto& [name, measure] : plan) {
    if (!options.rows.empty() && std::ranges::count(options.rows, name) == 0) {
      continue;
    }
    const absl::StatusOr<Measured> measured = measure();
    ABSL_RETURN_IF_ERROR(InContext(name, measured.status()));
    *report.add_rows() = ToRow(name, *measured);
  }
  return report;
}

}  // namespace farshore::bench
