#include "storage/blobs/blob_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/resize_and_overwrite.h"
#include "common/os/file.h"
#include "protocol/limits.h"

namespace farshore {

namespace {

absl::StatusOr<UniqueFd> OpenBlobFile(const std::filesystem::path& file) {
  absl::StatusOr<UniqueFd> opened = OpenFile(file, O_RDONLY);
  return absl::IsNotFound(opened.status())
             ? absl::DataLossError("its file is gone")
             : std::move(opened);
}

// Shorter than `size` only at the file's end.
absl::StatusOr<std::string> ReadNextPiece(const UniqueFd& file, size_t size) {
  std::string piece;
  absl::StatusOr<size_t> count;
  absl::StringResizeAndOverwrite(piece, size, [&](char* to, size_t room) {
    count = ReadUpTo(file.get(), {to, room});
    return count.value_or(0);
  });
  if (!count.ok()) return absl::DataLossError(count.status().message());
  return piece;
}

}  // namespace

void Sealer::Update(std::string_view data) {
  while (!data.empty()) {
    const std::string_view part =
        data.substr(0, kPieceBytes - (seal_.size % kPieceBytes));
    piece_.Update(part);
    data.remove_prefix(part.size());
    seal_.size += part.size();
    if (seal_.size % kPieceBytes == 0) {
      seal_.checksums.push_back(std::exchange(piece_, {}).value());
    }
  }
}

Seal Sealer::Finish(const std::filesystem::path& file) && {
  if (seal_.size % kPieceBytes != 0) seal_.checksums.push_back(piece_.value());
  // Without a time, the file is verified at its next use.
  std::error_code ignored;
  seal_.modified = last_write_time(file, ignored);
  return std::move(seal_);
}

absl::StatusOr<Seal> VerifyBlobFile(const std::filesystem::path& file,
                                    const Digest& digest) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd opened, OpenBlobFile(file));
  Hasher hasher;
  Sealer sealer;
  for (bool more = true; more;) {
    ABSL_ASSIGN_OR_RETURN(const std::string piece,
                          ReadNextPiece(opened, kPieceBytes));
    hasher.Update(piece);
    sealer.Update(piece);
    more = piece.size() == kPieceBytes;
  }
  if (hasher.Finish() != digest) {
    return absl::DataLossError("its bytes have another digest");
  }
  return std::move(sealer).Finish(file);
}

bool IsUntouched(const std::filesystem::path& file, const Seal& seal) {
  std::error_code error;
  return file_size(file, error) == seal.size &&
         last_write_time(file, error) == seal.modified && !error;
}

absl::Status ReadBlobFile(const std::filesystem::path& file, const Seal& seal,
                          uint64_t offset, ByteSink sink) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd opened, OpenBlobFile(file));
  uint64_t start = offset / kPieceBytes * kPieceBytes;
  lseek(opened.get(), static_cast<off_t>(start), SEEK_SET);
  for (; start < seal.size; start += kPieceBytes) {
    ABSL_ASSIGN_OR_RETURN(
        std::string bytes,
        ReadNextPiece(opened, std::min(kPieceBytes, seal.size - start)));
    if (Checksum::Of(bytes) != seal.checksums[start / kPieceBytes]) {
      return absl::DataLossError("its bytes have changed");
    }
    absl::Cord piece(std::move(bytes));
    if (offset > start) piece.RemovePrefix(offset - start);
    ABSL_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

}  // namespace farshore
