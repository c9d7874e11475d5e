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

// Times sending `request_bytes` to another thread on one connection, until its
// 64-byte answer has come back. With `delay`, the connection has a slow proxy.
absl::StatusOr<Samples> TcpRoundTrips(
    absl::Duration budget, absl::Duration delay = absl::ZeroDuration(),
    uint64_t request_bytes = 64);

// Runs farshore-baseline on this machine's device of the same API and name. The
// keys are "open", "one", "many" and "graph". Empty if there is no such device.
absl::StatusOr<std::map<std::string, Samples>> InProcess(
    absl::Duration budget, const v1::Device& device);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_BASELINES_H_
