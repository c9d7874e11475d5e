#ifndef FARSHORE_WORKER_TENSORFLOW_MODEL_FILES_H_
#define FARSHORE_WORKER_TENSORFLOW_MODEL_FILES_H_

#include <filesystem>
#include <string_view>

#include "common/os/file.h"
#include "farshore/v1/ops.pb.h"
#include "storage/blobs/contents.h"

namespace farshore::model {

// A SavedModel's files, and how they pass between a folder and the blob store.

inline constexpr std::string_view kGraphFile = "saved_model.pb";
// What the names of the variables' files start with.
inline constexpr std::string_view kVariables = "variables/variables";
// Only checkpoints have the run log and the initial variables. See TfRunLog.
inline constexpr std::string_view kRunLogFile = "runs";
inline constexpr std::string_view kInitialFolder = "initial/";

using ContentReader =
    absl::FunctionRef<absl::Status(const v1::Content&, ByteSink)>;
using PathFilter = bool (*)(std::string_view);

bool IsVariablesFile(std::string_view path);
bool IsModelFile(std::string_view path);

// The checks that need only the request, and not the files' contents.
absl::Status CheckLoad(const v1::ModelLoad& op);

absl::Status WriteFiles(const v1::ModelLoad& op, PathFilter wanted,
                        ContentReader read,
                        const std::filesystem::path& folder);
absl::StatusOr<v1::Content> StoreFile(const Contents& contents,
                                      const UniqueFd& file);
// Adds the files below `folder` to `saved`, with `prefix` before their paths.
absl::Status StoreFiles(const Contents& contents,
                        const std::filesystem::path& folder, PathFilter wanted,
                        std::string_view prefix, v1::ModelLoad& saved);
// Returns `saved` with its variables replaced by the initial ones, from which
// its run log is replayed.
v1::ModelLoad WithInitialVariables(const v1::ModelLoad& saved);

// Strips `folder` from the paths in an error, since users know a model's files
// by their relative paths.
absl::Status WithoutFolder(const absl::Status& status,
                           const std::filesystem::path& folder);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_MODEL_FILES_H_
