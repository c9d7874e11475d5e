#include "scheduler/placement/numerics.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace farshore {

std::string NumericsOf(const v1::Device& device,
                       const v1::DeviceSelector& selector) {
  const bool pytorch = !selector.pytorch().empty();
  if (!pytorch && device.libraries().empty()) return "no libraries";
  return absl::StrCat(pytorch ? "PyTorch " + device.pytorch() + ", " : "",
                      device.libraries(), " on ",
                      device.limits().multiprocessors(), " multiprocessors");
}

bool MayUseLibraries(const v1::SubmitRequest& batch) {
  // A worker passes only matrix products to a library, but TensorFlow and
  // PyTorch may pass anything.
  return std::ranges::any_of(batch.ops(), [](const v1::Op& op) {
    return absl::StrContains(op.tensor_op().name(), "MatMul") ||
           op.tensor_op().on_tensorflow() || op.has_model_run() ||
           op.has_torch_call();
  });
}

}  // namespace farshore
