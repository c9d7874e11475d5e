#include "scheduler/placement/numerics.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/names.h"
#include "protocol/op_table.h"

namespace farshore {
namespace {

// On CUDA the architecture decides this, and on Vulkan the driver too.
std::string TensorCoresOf(const v1::Device& device) {
  std::set<std::string> dtypes;
  for (const v1::MatrixShape& shape : device.limits().matrix_shapes()) {
    dtypes.insert(NameOf(shape.dtype()));
  }
  if (dtypes.empty() || device.api() == v1::API_CUDA) return "";
  return ", with tensor cores for " + absl::StrJoin(dtypes, " and ");
}

}  // namespace

std::string NumericsOf(const v1::Device& device,
                       const v1::DeviceSelector& selector) {
  const bool pytorch = !selector.pytorch().empty();
  if (!pytorch && device.libraries().empty()) {
    return "no libraries" + TensorCoresOf(device);
  }
  return absl::StrCat(pytorch ? "PyTorch " + device.pytorch() + ", " : "",
                      device.libraries(), " on ",
                      device.limits().multiprocessors(), " multiprocessors",
                      TensorCoresOf(device));
}

bool MayUseLibraries(const v1::SubmitRequest& batch) {
  return std::ranges::any_of(batch.ops(), [](const v1::Op& op) {
    return Describe(op).may_use_libraries;
  });
}

}  // namespace farshore
