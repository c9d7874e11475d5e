#ifndef FARSHORE_CLI_JOBFILE_FORMATS_FILE_FORMAT_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_FILE_FORMAT_H_

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

enum class FileFormat : uint8_t {
  kRaw,
  kNpy,
  kNpz,
  kSafetensors,
  kPng,
  kJpeg,
  kCsv,
  kTsv,
};

// As a job file's `format` has it.
std::string_view FormatName(FileFormat format);
absl::StatusOr<FileFormat> FormatNamed(std::string_view name);

// By the name's ending, in any case. An unknown ending means raw bytes. A
// well-known format that is not among ours is refused by name.
absl::StatusOr<FileFormat> FormatOfFile(const std::filesystem::path& path);
// Whether the name's ending is that of a format, ours or not.
bool HasKnownEnding(const std::filesystem::path& path);
absl::Status ForeignFormatError(std::string_view format);

// Whether a file can hold several arrays, each under a key.
inline bool IsArchive(FileFormat format) {
  return format == FileFormat::kNpz || format == FileFormat::kSafetensors;
}

inline bool IsTable(FileFormat format) {
  return format == FileFormat::kCsv || format == FileFormat::kTsv;
}

// Refuses an array that the format cannot hold.
absl::Status CheckFitsFormat(const Layout& layout, FileFormat format);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_FILE_FORMAT_H_
