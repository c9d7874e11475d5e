#ifndef FARSHORE_STORAGE_BLOBS_BLOB_FILE_H_
#define FARSHORE_STORAGE_BLOBS_BLOB_FILE_H_

// Integrity checks that keep a damaged blob file from being served. They fail
// with DataLoss if the file is damaged or gone.

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/hash/checksum.h"
#include "common/hash/digest.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// A file's size, modification time and checksums, recorded when its digest was
// verified. Checking against a seal is ten times faster than SHA-256.
struct Seal {
  uint64_t size = 0;
  std::filesystem::file_time_type modified;
  // One checksum for each kPieceBytes of the file.
  std::vector<uint64_t> checksums;
};

class Sealer {
 public:
  void Update(std::string_view data);
  // `file` must hold the bytes passed to Update, and must not be written again.
  Seal Finish(const std::filesystem::path& file) &&;

 private:
  Seal seal_;
  Checksum piece_;
};

// Reads the whole file.
absl::StatusOr<Seal> VerifyBlobFile(const std::filesystem::path& file,
                                    const Digest& digest);

// Whether the size and modification time still match. Reads no data.
bool IsUntouched(const std::filesystem::path& file, const Seal& seal);

// Checks each piece before `sink` gets it.
absl::Status ReadBlobFile(const std::filesystem::path& file, const Seal& seal,
                          uint64_t offset, ByteSink sink);

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_BLOB_FILE_H_
