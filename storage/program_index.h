#ifndef FARSHORE_STORAGE_PROGRAM_INDEX_H_
#define FARSHORE_STORAGE_PROGRAM_INDEX_H_

#include <filesystem>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/threads/wait.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// The outcome of looking a program up: its blob, or the duty to compile it.
// Other lookups of the same program wait until the claim is destroyed.
class ProgramClaim {
 public:
  virtual ~ProgramClaim() = default;

  // The blob with the compiled program. Nothing: the caller should compile.
  virtual std::optional<Digest> found() const = 0;
  // Tells everyone that `digest` is the compiled program.
  virtual absl::Status Publish(const Digest& digest) = 0;
};

// Maps the hash of a compiler's whole input to the blob with its output, and
// lets only one caller at a time compile each. Thread-safe.
class ProgramIndex {
 public:
  virtual ~ProgramIndex() = default;

  // Blocks while another claim on `key` lives, unless that claim has expired.
  // The index must outlive the claim.
  virtual absl::StatusOr<std::unique_ptr<ProgramClaim>> Claim(
      const Tenant& tenant, const Digest& key, StopCheck stopped) = 0;
};

// An index as files, TENANT/KEY, that each hold a digest. An entry counts only
// while `blobs` has its blob.
class DirectoryProgramIndex final : public ProgramIndex {
 public:
  // Removes the entries whose blobs are gone. `blobs` must outlive the index. A
  // claim expires after `patience`, since a frozen or disconnected worker never
  // releases its claim.
  DirectoryProgramIndex(std::filesystem::path path, BlobStore& blobs,
                        absl::Duration patience = absl::Seconds(20));

  absl::StatusOr<std::unique_ptr<ProgramClaim>> Claim(
      const Tenant& tenant, const Digest& key, StopCheck stopped) override;

 private:
  class FileClaim;

  std::optional<Digest> Lookup(const std::filesystem::path& entry);

  const std::filesystem::path path_;
  BlobStore& blobs_;
  const absl::Duration patience_;
  absl::Mutex mu_;
  // When each claim expires, keyed by the entry's path.
  absl::flat_hash_map<std::string, absl::Time> claimed_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_PROGRAM_INDEX_H_
