#ifndef FARSHORE_BENCH_BASELINES_H_
#define FARSHORE_BENCH_BASELINES_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "bench/sampling.h"
#include "farshore/v1/device.pb.h"

namespace farshore::bench {

// What the same work costs without Farshore.

// A 64-byte message echoed between two threads, through a proxy if `delay` is
// set.
absl::StatusOr<Samples> TcpRoundTrips(
    absl::Duration budget, absl::Duration delay = absl::ZeroDuration());

// Copies `bytes` from one thread's memory to another's, on one connection.
absl::StatusOr<Samples> TcpCopies(absl::Duration budget, uint64_t bytes);

// Runs farshore-baseline on this machine's device of the same API and name. The
// keys are "open", "one", "many" and "graph". Empty if there is no such device.
absl::StatusOr<std::map<std::string, Samples>> InProcess(
    absl::Duration budget, const v1::Device& device);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_BASELINES_H_
