#ifndef FARSHORE_CLI_JOBFILE_INPUTS_JOB_INPUTS_H_
#define FARSHORE_CLI_JOBFILE_INPUTS_JOB_INPUTS_H_

#include <cstdint>
#include <filesystem>
#include <list>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "cli/jobfile/inputs/input_file.h"
#include "farshore/v1/ops.pb.h"
#include "protocol/limits.h"
#include "protocol/manifest.h"

namespace farshore::cli {

// How much of an input is hashed, or uploaded, at a time.
inline constexpr uint64_t kInputWindowBytes = 16 * kChunkBytes;

// What Blobs::Upload returns for data of these chunks.
v1::Content ContentOfChunks(std::span<const Chunk> chunks);

// The data that a job's tasks start from. Each file is read and hashed once,
// however many tasks take it, and again for the upload unless it was kept.
class JobInputs {
 public:
  struct Input {
    InputFile file;
    Layout layout;
    // Holds tiny data inline, and otherwise names a blob or a manifest.
    v1::Content content;
    // Empty for tiny data.
    std::vector<Chunk> chunks;
    // The data, unless it has to be read again.
    std::string kept;
    // Another input with the same data, in case this one's file changes.
    const Input* twin = nullptr;
  };

  // Keeps up to `keep_bytes` of the files' data in memory.
  JobInputs(JobFiles files, std::filesystem::path folder, uint64_t keep_bytes)
      : files_(std::move(files)),
        folder_(std::move(folder)),
        keep_left_(keep_bytes) {}

  // The results live until Clear. An error names the file.
  absl::StatusOr<const Input*> Add(const InputFile& file);
  const Input* Add(Array values);
  // Reads these files on several threads, for Add to find.
  void ReadAhead(std::vector<InputFile> files);
  absl::StatusOr<std::string> ReadText(const std::string& name);
  absl::StatusOr<std::vector<GlobMatch>> Find(const Glob& glob) const {
    return files_.glob(folder_, glob);
  }

  // Every file that was read, or that could not be.
  std::vector<std::filesystem::path> Paths() const;
  // The inputs that must be uploaded as blobs, without duplicates.
  std::vector<const Input*> Blobs() const;
  // The data of one of Blobs. Thread-safe.
  absl::StatusOr<ByteStream> Reopen(const Input& input) const;
  // The total size of Blobs.
  uint64_t BlobBytes() const;
  // Frees every input.
  void Clear();

 private:
  // Settles the format of `file`, if its ending did not.
  absl::StatusOr<ArrayStream> Open(InputFile& file) const;
  absl::StatusOr<Input> Read(InputFile file, uint64_t keep_bytes) const;
  absl::StatusOr<const Input*> Store(absl::StatusOr<Input> read);

  JobFiles files_;
  std::filesystem::path folder_;
  uint64_t keep_left_;
  std::list<Input> inputs_;
  std::map<InputFile, absl::StatusOr<const Input*>> by_file_;
  absl::flat_hash_map<std::string, Input*> by_content_;
  std::vector<std::string> texts_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_INPUTS_JOB_INPUTS_H_
