#ifndef FARSHORE_WORKER_EXECUTOR_LOWERED_RUNNER_H_
#define FARSHORE_WORKER_EXECUTOR_LOWERED_RUNNER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "farshore/internal/v1/lowered.pb.h"
#include "worker/executor/recorded_graph.h"

namespace farshore {

// Queues the steps that tensor operations were lowered to.
class LoweredRunner {
 public:
  LoweredRunner(Device& device, Timeline& timeline, Objects& objects,
                Graphs& graphs)
      : device_(device),
        timeline_(timeline),
        objects_(objects),
        graphs_(graphs) {}

  // `finish` is called after the launches, and before the frees.
  absl::Status Run(const internal::v1::LoweredStep& step,
                   absl::FunctionRef<absl::Status()> finish);
  // Frees the memory of the last step, if that step failed or was provisional.
  void Abandon();

 private:
  absl::Status Make(const internal::v1::LoweredStep& step);
  absl::Status Compute(const internal::v1::LoweredStep& step);
  // These three are for a launch that a library runs.
  absl::StatusOr<std::array<Range, 3>> TensorsOf(
      const internal::v1::LoweredLaunch& launch) const;
  absl::Status Multiply(const internal::v1::LoweredLaunch& launch);
  // False if the launch's alternatives have to run.
  absl::StatusOr<bool> Convolve(const internal::v1::LoweredLaunch& launch);
  // Waits for the device, if the step has checks.
  absl::Status Check(const internal::v1::LoweredStep& step);

  // See internal::v1::ValueCheck.
  struct Report {
    int64_t failed;
    int64_t value;
  };
  // Memory is pinned by the page.
  static constexpr size_t kPageBytes = 4096;
  struct alignas(kPageBytes) Reports {
    std::array<Report, kPageBytes / sizeof(Report)> each;
  };

  Device& device_;
  Timeline& timeline_;
  Objects& objects_;
  Graphs& graphs_;
  std::vector<uint64_t> unsettled_;
  // Pinned at the first check.
  std::unique_ptr<Reports> reports_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_LOWERED_RUNNER_H_
