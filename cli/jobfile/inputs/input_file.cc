#include "cli/jobfile/inputs/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "absl/status/status_macros.h"
#include "cli/jobfile/formats/npy.h"
#include "cli/jobfile/formats/npz.h"
#include "cli/jobfile/formats/picture.h"
#include "cli/jobfile/formats/safetensors.h"
#include "cli/jobfile/formats/signature.h"

namespace farshore::cli {

namespace {

// A pipe, or a file in /proc, has no size until it is read. So `file` becomes a
// copy in memory.
absl::StatusOr<uint64_t> MeasureFile(UniqueFd& file) {
  struct stat info{};
  if (fstat(file.get(), &info) != 0) return absl::ErrnoToStatus(errno, "fstat");
  if (S_ISREG(info.st_mode) && info.st_size > 0) return info.st_size;
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadToEnd(file.get()));
  ABSL_ASSIGN_OR_RETURN(file, MemoryFile(bytes));
  return bytes.size();
}

absl::StatusOr<ArrayStream> DecodeWhole(const UniqueFd& file,
                                        const InputFile& input) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadToEnd(file.get()));
  ABSL_ASSIGN_OR_RETURN(Array array,
                        IsTable(input.format)
                            ? DecodeCsv(bytes, input.dtype, input.csv)
                            : DecodePicture(bytes));
  return ArrayStream::Of(std::move(array));
}

}  // namespace

JobFiles JobFiles::Real(const std::filesystem::path& out) {
  return {[](const std::filesystem::path& path) {
            return OpenFile(path, O_RDONLY);
          },
          [out](const std::filesystem::path& folder, const Glob& glob) {
            return FindFiles(folder, glob, out);
          }};
}

absl::Status SettleFormat(UniqueFd& file, InputFile& input) {
  if (!std::exchange(input.by_signature, false)) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(MeasureFile(file).status());
  std::string start(kSignatureBytes, '\0');
  const ssize_t count = pread(file.get(), start.data(), start.size(), 0);
  if (count < 0) return absl::ErrnoToStatus(errno, "cannot read");
  start.resize(count);
  ABSL_ASSIGN_OR_RETURN(input.format, FormatOfSignature(start));
  if (input.key.empty() || IsArchive(input.format)) return absl::OkStatus();
  return FormatError(R"(only a .npz or safetensors file has a "key")");
}

absl::StatusOr<ArrayStream> OpenInput(UniqueFd file, const InputFile& input) {
  ABSL_ASSIGN_OR_RETURN(const uint64_t size, MeasureFile(file));
  switch (input.format) {
    case FileFormat::kRaw:
      return ArrayStream{{kUint8, {size}},
                         ByteStream::Of(std::move(file), size)};
    case FileFormat::kNpy:
      return OpenNpy(ByteStream::Of(std::move(file), size));
    case FileFormat::kNpz:
      return OpenNpz(std::move(file), input.key);
    case FileFormat::kSafetensors:
      return OpenSafetensors(std::move(file), size, input.key);
    case FileFormat::kPng:
    case FileFormat::kJpeg:
    case FileFormat::kCsv:
    case FileFormat::kTsv:
      break;
  }
  return DecodeWhole(file, input);
}

}  // namespace farshore::cli
