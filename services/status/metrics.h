#ifndef FARSHORE_SERVICES_STATUS_METRICS_H_
#define FARSHORE_SERVICES_STATUS_METRICS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "farshore/internal/v1/overview.pb.h"

namespace farshore {

// In Prometheus's text format. docs/monitoring.md lists them.
std::string FormatMetrics(const internal::v1::Overview& overview,
                          uint64_t refused_calls,
                          std::optional<absl::Time> certificate_expiry);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_STATUS_METRICS_H_
