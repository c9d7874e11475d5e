#include "worker/device/cuda/cudnn.h"

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "worker/device/cuda/cuda_memory.h"

namespace farshore {
namespace {

// cuDNN dropped older cards during its version 9.
constexpr int kOldestCudnnArchitecture = 75;
constexpr size_t kMostPlans = 1024;

// No engine needs more than 16. Every allocation has that, so the result does
// not depend on where a replay allocates.
int64_t AlignmentOf(CUdeviceptr address) {
  return int64_t{1} << std::countr_zero(address | 16);
}

// Gives a reason to an error that has none.
absl::Status ConvolutionFailure(const absl::Status& status) {
  const v1::ErrorReason reason = ReasonOf(status);
  return Failure(reason == v1::ERROR_REASON_UNSPECIFIED
                     ? v1::ERROR_REASON_BAD_ARGUMENTS
                     : reason,
                 "convolving: ", status.message());
}

}  // namespace

std::string Cudnn::Version(CudaCard card) {
  if (card.architecture < kOldestCudnnArchitecture) return "";
  const absl::StatusOr<cudnn::Backend> backend = cudnn::Backend::Load(card);
  // Its builds for each CUDA have the same file name.
  if (!backend.ok() ||
      std::ranges::count(ToolkitsFor(card), backend->toolkit()) == 0) {
    return "";
  }
  return "cuDNN " + backend->version();
}

absl::Status Cudnn::Start() {
  ABSL_ASSIGN_OR_RETURN(backend_, cudnn::Backend::Load(card_));
  ABSL_ASSIGN_OR_RETURN(handle_, backend_->NewHandle(stream_));
  return absl::OkStatus();
}

absl::StatusOr<const cudnn::Plan*> Cudnn::FindPlan(
    const internal::v1::Convolution& convolution,
    const cudnn::PerTensor<int64_t>& alignments) {
  Key key(convolution.SerializeAsString(), alignments);
  auto found = plans_.find(key);
  if (found == plans_.end()) {
    if (!handle_) ABSL_RETURN_IF_ERROR(Start());
    absl::StatusOr<cudnn::Plan> plan =
        cudnn::Plan::Choose(*backend_, handle_, convolution, alignments);
    if (!absl::IsUnimplemented(plan.status())) {
      ABSL_RETURN_IF_ERROR(plan.status());
    }
    if (plans_.size() >= kMostPlans) plans_.clear();
    found = plans_.try_emplace(std::move(key)).first;
    if (plan.ok()) found->second = *std::move(plan);
  }
  return found->second ? &*found->second : nullptr;
}

absl::StatusOr<bool> Cudnn::Convolve(
    const internal::v1::Convolution& convolution,
    const std::array<Range, 3>& tensors, Device::Workspace workspace) {
  cudnn::PerTensor<CUdeviceptr> addresses{};
  cudnn::PerTensor<int64_t> alignments{};
  std::ranges::transform(tensors, addresses.begin(), CudaBuffer::AddressOf);
  std::ranges::transform(addresses, alignments.begin(), AlignmentOf);
  const absl::StatusOr<const cudnn::Plan*> plan =
      FindPlan(convolution, alignments);
  if (!plan.ok()) return ConvolutionFailure(plan.status());
  if (*plan == nullptr) return false;
  CUdeviceptr workspace_address = 0;
  if (const uint64_t size = (*plan)->workspace_size(); size > 0) {
    ABSL_ASSIGN_OR_RETURN(const Range range, workspace(size));
    workspace_address = CudaBuffer::AddressOf(range);
  }
  const absl::Status status = (*plan)->Run(addresses, workspace_address);
  if (!status.ok()) return ConvolutionFailure(status);
  return true;
}

}  // namespace farshore
