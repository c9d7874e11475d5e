#ifndef FARSHORE_BENCH_GROWTH_H_
#define FARSHORE_BENCH_GROWTH_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "farshore/v1/device.pb.h"

namespace farshore::bench {

enum class Load : uint8_t {
  // One batch of 6,500 fills.
  kBatch,
  // 20,000 buffers, made and saved in a checkpoint.
  kHandles,
  // 2,000 blobs, stored, and copied to a device by one manifest.
  kBlobs,
  // A job of 10,000 tiny tasks.
  kTasks,
};

struct Cost {
  double seconds = 0;
  // How far the servers' resident memory rose, added up.
  double peak_bytes = 0;
};

// Runs `load`, scaled by `times`, on a new cluster with a device like `device`.
absl::StatusOr<Cost> MeasureLoad(const v1::Device& device, Load load,
                                 int times);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_GROWTH_H_
