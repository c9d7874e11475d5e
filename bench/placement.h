#ifndef FARSHORE_BENCH_PLACEMENT_H_
#define FARSHORE_BENCH_PLACEMENT_H_

#include "absl/status/statusor.h"
#include "bench/sampling.h"

namespace farshore::bench {

// Times the placing of sessions, one after another, in a scheduler that has
// `workers` simulated workers with ten sessions each.
absl::StatusOr<Samples> Placements(int workers);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_PLACEMENT_H_
