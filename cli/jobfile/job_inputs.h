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

// All that reading a job asks of the file system.
struct JobFiles {
  static JobFiles Real();

  std::function<absl::StatusOr<std::string>(const std::filesystem::path&)> read;
  // The files that match, relative to `folder` as the pattern is, in order.
  std::function<std::vector<std::string>(const std::filesystem::path& folder,
                                         const std::string& pattern)>
      glob;
};

// A file's ending in lower case, such as ".npy".
std::string Ending(const std::filesystem::path& path);

// The files that a job names. Each is read and hashed once, however many tasks
// take it.
class JobInputs {
 public:
  struct Input {
    // Relative to the job's folder.
    std::string name;
    // It was a .npy or a .png file, and these are its elements.
    bool decoded = false;
    Layout layout;
    // A few bytes stand in it themselves.
    v1::Content content;
    // The digests that `content` needs in the store.
    std::vector<std::string> blobs;
    // Null if there was no room to keep them.
    std::shared_ptr<const std::string> bytes;
  };

  // Past `room` bytes, files are read again when they are needed.
  JobInputs(JobFiles files, std::filesystem::path folder, uint64_t room)
      : files_(std::move(files)), folder_(std::move(folder)), room_(room) {}

  // With `decode`, a .npy or a .png file gives its elements.
  absl::StatusOr<const Input*> Add(const std::string& name, bool decode);

  // Those whose contents are blobs, one for each content.
  std::vector<const Input*> Blobs() const;
  // For the content of any input. Thread-safe.
  absl::StatusOr<std::shared_ptr<const std::string>> BytesOf(
      const v1::Content& content) const;

 private:
  absl::StatusOr<Array> Read(const std::string& name, bool decode) const;

  JobFiles files_;
  std::filesystem::path folder_;
  uint64_t room_;
  std::map<std::pair<std::string, bool>, Input> by_name_;
  absl::flat_hash_map<std::string, const Input*> by_blob_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_JOB_INPUTS_H_
