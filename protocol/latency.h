#ifndef FARSHORE_PROTOCOL_LATENCY_H_
#define FARSHORE_PROTOCOL_LATENCY_H_

#include <algorithm>
#include <array>

#include "absl/time/time.h"
#include "farshore/internal/v1/overview.pb.h"

namespace farshore {

// The upper bounds of a histogram's buckets, in seconds. A last bucket has the
// rest.
inline constexpr std::array kLatencyBounds = {1e-4, 3e-4, 1e-3,  3e-3, 0.01,
                                              0.03, 0.1,  0.3,   1.0,  3.0,
                                              10.0, 30.0, 100.0, 300.0};

inline void Observe(absl::Duration latency,
                    internal::v1::Latencies& histogram) {
  const double seconds = absl::ToDoubleSeconds(latency);
  auto& counts = *histogram.mutable_counts();
  counts.resize(kLatencyBounds.size() + 1, 0);
  ++counts[std::ranges::lower_bound(kLatencyBounds, seconds) -
           kLatencyBounds.begin()];
  histogram.set_total_seconds(histogram.total_seconds() + seconds);
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_LATENCY_H_
