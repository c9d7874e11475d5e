#include "client/cpp/model_upload.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <system_error>
#include <vector>

#include "absl/status/status_macros.h"
#include "common/os/file.h"

namespace farshore::client {

namespace {

namespace fs = std::filesystem;

absl::StatusOr<v1::Content> UploadFile(const Blobs& blobs,
                                       const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY));
  ABSL_ASSIGN_OR_RETURN(const Mapping bytes,
                        Mapping::Create(file.get(), PROT_READ));
  return blobs.Upload(AsText(bytes.bytes()));
}

}  // namespace

absl::Status UploadModel(const Blobs& blobs, const fs::path& folder,
                         v1::ModelLoad& load) {
  std::vector<fs::path> paths = {folder / "saved_model.pb"};
  for (const char* part : {"variables", "assets"}) {
    // A model needs neither folder.
    std::error_code error;
    if (!fs::is_directory(folder / part, error)) continue;
    for (fs::recursive_directory_iterator entry(folder / part, error), end;
         entry != end; entry.increment(error)) {
      if (entry->is_regular_file(error)) paths.push_back(*entry);
    }
    ABSL_RETURN_IF_ERROR(
        absl::ErrnoToStatus(error.value(), (folder / part).native()));
  }
  for (const fs::path& path : paths) {
    ABSL_ASSIGN_OR_RETURN(
        (*load.mutable_files())[path.lexically_relative(folder).native()],
        UploadFile(blobs, path));
  }
  return absl::OkStatus();
}

}  // namespace farshore::client
