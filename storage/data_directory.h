#ifndef FARSHORE_STORAGE_DATA_DIRECTORY_H_
#define FARSHORE_STORAGE_DATA_DIRECTORY_H_

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"
#include "common/os/file.h"

namespace farshore {

// A server's folder, locked against other servers while this object lives.
// docs/architecture.md describes what is in it.
class DataDirectory {
 public:
  // Creates the folder if need be.
  //   FailedPrecondition: another server has it, or a later release wrote it.
  static absl::StatusOr<DataDirectory> Open(const std::filesystem::path& path);

  std::filesystem::path blobs() const { return path_ / "blobs"; }
  // For a scheduler whose blobs are in a bucket.
  std::filesystem::path blob_cache() const { return path_ / "blob-cache"; }
  std::filesystem::path catalog() const { return path_ / "catalog.sqlite"; }
  std::filesystem::path programs() const { return path_ / "programs"; }
  std::filesystem::path driver_cache() const { return path_ / "driver-cache"; }

 private:
  DataDirectory(std::filesystem::path path, UniqueFd lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  UniqueFd lock_;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_DATA_DIRECTORY_H_
