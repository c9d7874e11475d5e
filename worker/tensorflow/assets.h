#ifndef FARSHORE_WORKER_TENSORFLOW_ASSETS_H_
#define FARSHORE_WORKER_TENSORFLOW_ASSETS_H_

// Restricts a model to reading its own assets. An asset's path reaches the node
// that reads it through variables and tensors that users can set, so static
// analysis cannot prove where it points. Instead, a guard node is inserted
// before each reader, and passes only paths in the model's own folder.

#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/tensorflow.pb.h"

namespace farshore::model {

// In the name of every guard. No model may contain it, and no run may feed it.
inline constexpr std::string_view kAssetGuard = "farshore_asset_guard";

// Whether a path in a model's folder is below assets/.
bool IsAssetPath(std::string_view path);

// The assets whose paths TensorFlow feeds as it loads `model`. Fails if one is
// outside assets/.
absl::StatusOr<std::vector<internal::v1::TfAsset>> AssetsOf(
    const internal::v1::TfMetaGraph& model);

// Guards each node that reads a file, for a model that is loaded from `folder`.
absl::Status GuardFileReaders(internal::v1::TfGraph& graph,
                              const std::filesystem::path& folder);

// Whether a node reads a file, and takes the path from a guard.
bool IsGuardedReader(const internal::v1::TfNode& node);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_ASSETS_H_
