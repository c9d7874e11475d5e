#include "worker/executor/lowered_runner.h"

#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/clock.h"
#include "protocol/errors.h"

namespace farshore {

absl::Status LoweredRunner::Run(const internal::v1::LoweredStep& step,
                                absl::FunctionRef<absl::Status()> finish) {
  unsettled_.clear();
  absl::Status status = Make(step);
  if (status.ok()) status = Compute(step);
  if (status.ok()) status = Check(step);
  if (status.ok()) status = finish();
  if (!status.ok()) {
    Abandon();
    return status;
  }
  for (const uint64_t key : step.frees()) objects_.FreeBuffer(key);
  if (!step.provisional()) unsettled_.clear();
  return absl::OkStatus();
}

void LoweredRunner::Abandon() {
  for (const uint64_t key : std::exchange(unsettled_, {})) {
    objects_.FreeBuffer(key);
  }
}

absl::Status LoweredRunner::Make(const internal::v1::LoweredStep& step) {
  for (const auto& allocation : step.allocations()) {
    ABSL_RETURN_IF_ERROR(objects_.Allocate(allocation.key(), allocation.size(),
                                           MemoryKind::kDevice,
                                           allocation.zeroed()));
    unsettled_.push_back(allocation.key());
    if (allocation.data().empty()) continue;
    ABSL_ASSIGN_OR_RETURN(const Range to,
                          objects_.ToRange(allocation.key(), 0, std::nullopt));
    ABSL_RETURN_IF_ERROR(device_.Write(to, allocation.data().data()));
  }
  for (const auto& alias : step.aliases()) {
    ABSL_RETURN_IF_ERROR(objects_.AddView(alias.key(), alias.place().key(),
                                          alias.place().offset(),
                                          alias.place().size()));
    unsettled_.push_back(alias.key());
  }
  return absl::OkStatus();
}

absl::Status LoweredRunner::Compute(const internal::v1::LoweredStep& step) {
  if (step.has_record()) {
    ABSL_ASSIGN_OR_RETURN(
        graphs_[step.record().graph()],
        RecordedGraph::Record(device_, timeline_, objects_, step.record(),
                              step.launches()));
    return absl::OkStatus();
  }
  for (int i = 0; i < step.launches_size(); ++i) {
    const internal::v1::LoweredLaunch& launch = step.launches(i);
    if (launch.has_product()) {
      ABSL_RETURN_IF_ERROR(Multiply(launch));
    } else if (launch.has_convolution()) {
      ABSL_ASSIGN_OR_RETURN(const bool queued, Convolve(launch));
      if (queued) i += static_cast<int>(launch.alternatives());
    } else {
      ABSL_ASSIGN_OR_RETURN(const Work work, objects_.ToLaunch(launch));
      ABSL_RETURN_IF_ERROR(device_.Run(work));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::array<Range, 3>> LoweredRunner::TensorsOf(
    const internal::v1::LoweredLaunch& launch) const {
  std::array<Range, 3> tensors;
  for (int i = 0; Range& tensor : tensors) {
    ABSL_ASSIGN_OR_RETURN(
        tensor, objects_.ToRange(launch.places(i++).key(), 0, std::nullopt));
  }
  return tensors;
}

absl::Status LoweredRunner::Multiply(
    const internal::v1::LoweredLaunch& launch) {
  ABSL_ASSIGN_OR_RETURN(const auto matrices, TensorsOf(launch));
  return device_.Multiply(launch.product(), matrices[0], matrices[1],
                          matrices[2]);
}

absl::StatusOr<bool> LoweredRunner::Convolve(
    const internal::v1::LoweredLaunch& launch) {
  ABSL_ASSIGN_OR_RETURN(const auto tensors, TensorsOf(launch));
  Objects::View workspace;
  return device_.Convolve(launch.convolution(), tensors,
                          [&](uint64_t size) -> absl::StatusOr<Range> {
                            auto memory = objects_.NewMemory(
                                {.size = size, .purpose = Purpose::kInternal});
                            ABSL_RETURN_IF_ERROR(InContext(
                                "a convolution's workspace", memory.status()));
                            workspace = *std::move(memory);
                            return workspace.range;
                          });
}

absl::Status LoweredRunner::Check(const internal::v1::LoweredStep& step) {
  if (step.checks().empty()) return absl::OkStatus();
  if (!reports_) {
    auto reports = std::make_unique<Reports>();
    ABSL_RETURN_IF_ERROR(
        device_.Pin({reinterpret_cast<char*>(reports.get()), sizeof(Reports)}));
    reports_ = std::move(reports);
  }
  for (size_t i = 0; const internal::v1::ValueCheck& check : step.checks()) {
    ABSL_ASSIGN_OR_RETURN(const Range from,
                          objects_.ToRange(check.key(), 0, sizeof(Report)));
    ABSL_RETURN_IF_ERROR(
        device_.Read(from, reinterpret_cast<char*>(&reports_->each.at(i++))));
  }
  // Most such kernels take less time than one sleep of Wait.
  const uint64_t fence_value = timeline_.SignalFence();
  for (const absl::Time end = MonotonicNow() + absl::Microseconds(100);
       !device_.Reached(fence_value) && MonotonicNow() < end;) {
  }
  ABSL_RETURN_IF_ERROR(device_.Wait(fence_value));
  for (size_t i = 0; const internal::v1::ValueCheck& check : step.checks()) {
    const Report& report = reports_->each[i++];
    if (report.failed == 0) continue;
    return Failure(v1::ERROR_REASON_OUT_OF_RANGE,
                   absl::StrReplaceAll(check.message(),
                                       {{"{}", absl::StrCat(report.value)}}));
  }
  return absl::OkStatus();
}

}  // namespace farshore
