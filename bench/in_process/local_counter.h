#ifndef FARSHORE_BENCH_IN_PROCESS_LOCAL_COUNTER_H_
#define FARSHORE_BENCH_IN_PROCESS_LOCAL_COUNTER_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/compiler.pb.h"

namespace farshore::bench {

// The benchmark's work as a program with its own GPU would write it, straight
// on the driver. Nothing is freed: the process ends after one measurement.
class LocalCounter {
 public:
  virtual ~LocalCounter() = default;

  // Each returns the count, read back from the device.
  virtual absl::StatusOr<uint32_t> Launch(int launches) = 0;
  // kLaunches launches, recorded on first use.
  virtual absl::StatusOr<uint32_t> Replay() = 0;
};

// NotFound if no device has that name.
absl::StatusOr<std::unique_ptr<LocalCounter>> OpenCudaCounter(
    std::string_view name, const internal::v1::CompiledProgram& kernel);
absl::StatusOr<std::unique_ptr<LocalCounter>> OpenVulkanCounter(
    std::string_view name, const internal::v1::CompiledProgram& kernel);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_IN_PROCESS_LOCAL_COUNTER_H_
