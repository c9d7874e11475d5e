#ifndef FARSHORE_CLIENT_CPP_MODEL_UPLOAD_H_
#define FARSHORE_CLIENT_CPP_MODEL_UPLOAD_H_

#include <filesystem>

#include "client/cpp/blobs.h"
#include "farshore/v1/ops.pb.h"

namespace farshore::client {

// Uploads the files that a SavedModel's folder needs, and names them in `load`.
absl::Status UploadModel(const Blobs& blobs,
                         const std::filesystem::path& folder,
                         v1::ModelLoad& load);

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_MODEL_UPLOAD_H_
