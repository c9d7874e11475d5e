#include "scheduler/placement/numerics.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace farshore {

std::string NumericsOf(const v1::Device& device) {
  if (device.libraries().empty()) return "no libraries";
  return absl::StrCat(device.libraries(), " on ",
                      device.limits().multiprocessors(), " multiprocessors");
}

bool MayUseLibraries(const v1::SubmitRequest& batch) {
  // A worker passes only matrix products to a library, but TensorFlow may pass
  // anything.
  return std::ranges::any_of(batch.ops(), [](const v1::Op& op) {
    return absl::StrContains(op.tensor_op().name(), "MatMul") ||
           op.tensor_op().on_tensorflow() || op.has_model_run();
  });
}

}  // namespace farshore
