#ifndef FARSHORE_CLI_JOBFILE_JOB_INPUTS_H_
#define FARSHORE_CLI_JOBFILE_JOB_INPUTS_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"
#include "farshore/v1/ops.pb.h"

namespace farshore::cli {

// The file system calls that reading a job needs, so that tests can fake them.
struct JobFiles {
  static JobFiles Real();

  std::function<absl::StatusOr<std::string>(const std::filesystem::path&)> read;
  // The sorted files that match. A relative pattern and its results are
  // relative to `folder`.
  std::function<std::vector<std::string>(const std::filesystem::path& folder,
                                         const std::string& pattern)>
      glob;
};

// A file's extension in lower case, such as ".npy".
std::string Extension(const std::filesystem::path& path);

// The files that a job names. Each is read and hashed once, however many tasks
// take it.
class JobInputs {
 public:
  struct Input {
    // Relative to the job's folder.
    std::string name;
    // The input is the decoded elements of a .npy or .png file.
    bool decoded = false;
    Layout layout;
    // Holds tiny data inline, and otherwise names a blob or a manifest.
    v1::Content content;
    // The digests that `content` needs in the store.
    std::vector<std::string> blobs;
    // The cached data. Null if the cache had no room.
    std::shared_ptr<const std::string> bytes;
  };

  // Caches up to `cache_bytes`. Other files are read again when needed.
  JobInputs(JobFiles files, std::filesystem::path folder, uint64_t cache_bytes)
      : files_(std::move(files)),
        folder_(std::move(folder)),
        cache_left_(cache_bytes) {}

  // With `decode`, a .npy or a .png file gives its elements.
  absl::StatusOr<const Input*> Add(const std::string& name, bool decode);

  // The inputs that must be uploaded as blobs, without duplicates.
  std::vector<const Input*> Blobs() const;
  // Returns the data behind any Input's `content`. Thread-safe.
  absl::StatusOr<std::shared_ptr<const std::string>> BytesOf(
      const v1::Content& content) const;

 private:
  absl::StatusOr<Array> Read(const std::string& name, bool decode) const;

  JobFiles files_;
  std::filesystem::path folder_;
  uint64_t cache_left_;
  std::map<std::pair<std::string, bool>, Input> by_name_;
  absl::flat_hash_map<std::string, const Input*> by_blob_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_JOB_INPUTS_H_
