#ifndef FARSHORE_STORAGE_BLOB_FILE_H_
#define FARSHORE_STORAGE_BLOB_FILE_H_

// One blob's file, and the checks that keep a damaged one from being served.
// They fail with DataLoss if it is damaged or gone.

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/hash/checksum.h"
#include "common/hash/digest.h"
#include "storage/blob_store.h"

namespace farshore {

// What a file was like when its bytes were known to have their digest. Checking
// against it is ten times faster than SHA-256.
struct Seal {
  uint64_t size = 0;
  std::filesystem::file_time_type modified;
  // One for each kPieceBytes.
  std::vector<uint64_t> checksums;
};

class Sealer {
 public:
  void Update(std::string_view data);
  // `file` has the bytes so far, and is not written again.
  Seal Finish(const std::filesystem::path& file) &&;

 private:
  Seal seal_;
  Checksum piece_;
};

// Reads the whole file.
absl::StatusOr<Seal> VerifyBlobFile(const std::filesystem::path& file,
                                    const Digest& digest);

// Whether nobody has written to the file since. It reads none of it.
bool IsUntouched(const std::filesystem::path& file, const Seal& seal);

// Checks each piece before `sink` gets it.
absl::Status ReadBlobFile(const std::filesystem::path& file, const Seal& seal,
                          uint64_t offset, ByteSink sink);

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOB_FILE_H_
