#ifndef FARSHORE_COMMON_OS_FILE_H_
#define FARSHORE_COMMON_OS_FILE_H_

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace farshore {

// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Owns a shared mapping of a whole file.
class Mapping {
 public:
  // `protection` is as for mmap.
  static absl::StatusOr<Mapping> Create(int fd, int protection);

  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  ~Mapping();

  std::span<char> bytes() const { return bytes_; }

 private:
  explicit Mapping(std::span<char> bytes) : bytes_(bytes) {}

  std::span<char> bytes_;
};

// A new folder that is removed, with its contents, on destruction.
class TemporaryDirectory {
 public:
  // Without `parent`, uses the system's temporary folder.
  static absl::StatusOr<TemporaryDirectory> Create(
      const std::filesystem::path& parent = {});

  TemporaryDirectory(TemporaryDirectory&& other) noexcept
      : path_(std::exchange(other.path_, {})) {}
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryDirectory(std::filesystem::path path)
      : path_(std::move(path)) {}

  std::filesystem::path path_;
};

inline std::string_view AsText(std::span<const char> bytes) {
  return {bytes.data(), bytes.size()};
}

// `flags` are as for open(2). The descriptor is closed on exec.
absl::StatusOr<UniqueFd> OpenFile(const std::filesystem::path& path, int flags);

// An anonymous in-memory file that holds `contents`, positioned at its start.
absl::StatusOr<UniqueFd> MemoryFile(std::string_view contents = {});

// The two ends of a stream, both closed on exec.
absl::StatusOr<std::pair<UniqueFd, UniqueFd>> SocketPair();

// Reads until `into` is full or the file ends, and returns the count.
absl::StatusOr<size_t> ReadUpTo(int fd, std::span<char> into);
absl::StatusOr<std::string> ReadToEnd(int fd);
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

absl::Status WriteAll(int fd, std::string_view data);

// Replaces `path` atomically, creating its folder if need be. On error, the old
// file stays.
absl::Status WriteFile(const std::filesystem::path& path,
                       std::string_view data);

absl::Status WriteFile(const std::filesystem::path& path,
                       absl::FunctionRef<absl::Status(int fd)> write);

// Like WriteFile, for a file that only its owner can read.
absl::Status WriteSecretFile(const std::filesystem::path& path,
                             std::string_view data);

absl::Status CreateDirectories(const std::filesystem::path& path);
// Makes the names in a folder survive a power cut.
absl::Status SyncDirectory(const std::filesystem::path& path);
absl::Status Rename(const std::filesystem::path& from,
                    const std::filesystem::path& to);

// Whether `path` exists and is `folder` or below it, once links are followed.
bool IsWithin(const std::filesystem::path& path,
              const std::filesystem::path& folder);

// Returns a private descriptor for standard output, and points descriptor 1 at
// standard error, so that what drivers and compilers print cannot corrupt a
// helper process's answer.
UniqueFd TakeStandardOutput();

std::filesystem::path ExecutablePath();

}  // namespace farshore

#endif  // FARSHORE_COMMON_OS_FILE_H_
