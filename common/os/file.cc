#include "common/os/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/hash/random.h"
#include "common/status.h"

namespace farshore {

namespace fs = std::filesystem;

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

absl::StatusOr<Mapping> Mapping::Create(int fd, int protection) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return absl::ErrnoToStatus(errno, "fstat");
  const auto size = static_cast<size_t>(info.st_size);
  if (size == 0) return Mapping({});
  void* data = mmap(nullptr, size, protection, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, "mmap");
  return Mapping({static_cast<char*>(data), size});
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

absl::StatusOr<TemporaryDirectory> TemporaryDirectory::Create(
    const fs::path& parent) {
  std::error_code error;
  std::string path =
      (parent.empty() ? fs::temp_directory_path(error) : parent) /
      "farshore-XXXXXX";
  if (error || !mkdtemp(path.data())) {
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               "cannot make a temporary folder");
  }
  return TemporaryDirectory(path);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

absl::StatusOr<UniqueFd> OpenFile(const fs::path& path, int flags) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!fd) {
    return absl::ErrnoToStatus(errno,
                               absl::StrCat("cannot open ", path.native()));
  }
  return fd;
}

absl::StatusOr<std::pair<UniqueFd, UniqueFd>> SocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "socketpair");
  }
  return std::pair(UniqueFd(ends[0]), UniqueFd(ends[1]));
}

absl::StatusOr<UniqueFd> MemoryFile(std::string_view contents) {
  UniqueFd fd(memfd_create("farshore", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd) return absl::ErrnoToStatus(errno, "memfd_create");
  ABSL_RETURN_IF_ERROR(WriteAll(fd.get(), contents));
  lseek(fd.get(), 0, SEEK_SET);
  return fd;
}

absl::StatusOr<size_t> ReadUpTo(int fd, std::span<char> into) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(fd, into.data() + done, into.size() - done));
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot read");
    if (count == 0) break;
    done += count;
  }
  return done;
}

absl::StatusOr<std::string> ReadToEnd(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return absl::ErrnoToStatus(errno, "fstat");
  // Pipes and /proc have no size, so st_size is only a first guess.
  std::string data(info.st_size + 4096, '\0');
  for (size_t size = 0;; data.resize(2 * size)) {
    ABSL_ASSIGN_OR_RETURN(const size_t count,
                          ReadUpTo(fd, std::span(data).subspan(size)));
    size += count;
    if (size < data.size()) {
      data.resize(size);
      return data;
    }
  }
}

absl::StatusOr<std::string> ReadFile(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd fd, OpenFile(path, O_RDONLY));
  ABSL_ASSIGN_OR_RETURN(std::string data, ReadToEnd(fd.get()),
                        _.SetPrepend() << path.native() << ": ");
  return data;
}

absl::Status WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot write");
    data.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& path, std::string_view data) {
  return WriteFile(path, [&](int fd) {
    return InContext(path.native(), WriteAll(fd, data));
  });
}

absl::Status WriteFile(const fs::path& path,
                       absl::FunctionRef<absl::Status(int fd)> write) {
  // A special file, such as /dev/stdout, is written in place and never
  // replaced.
  if (std::error_code error; fs::is_other(path, error)) {
    ABSL_ASSIGN_OR_RETURN(const UniqueFd device, OpenFile(path, O_WRONLY));
    return write(device.get());
  }
  if (path.has_parent_path()) {
    ABSL_RETURN_IF_ERROR(CreateDirectories(path.parent_path()));
  }
  const fs::path partial =
      path.parent_path() / absl::StrCat(".farshore-", RandomHex(8));
  ABSL_ASSIGN_OR_RETURN(const UniqueFd fd,
                        OpenFile(partial, O_WRONLY | O_CREAT | O_EXCL),
                        _.SetPrepend() << path.native() << ": ");
  const absl::Cleanup remove = [&] { unlink(partial.c_str()); };
  ABSL_RETURN_IF_ERROR(write(fd.get()));
  return Rename(partial, path);
}

absl::Status WriteSecretFile(const fs::path& path, std::string_view data) {
  return WriteFile(path, [&](int fd) {
    return fchmod(fd, S_IRUSR | S_IWUSR) == 0
               ? WriteAll(fd, data)
               : absl::ErrnoToStatus(errno, path.native());
  });
}

absl::Status CreateDirectories(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return error
             ? absl::ErrnoToStatus(
                   error.value(), absl::StrCat("cannot create ", path.native()))
             : absl::OkStatus();
}

absl::Status SyncDirectory(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd folder,
                        OpenFile(path, O_RDONLY | O_DIRECTORY));
  if (fsync(folder.get()) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno,
                             absl::StrCat("cannot write ", path.native()));
}

absl::Status Rename(const fs::path& from, const fs::path& to) {
  if (rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", to.native()));
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path inner = fs::canonical(path, error);
  const fs::path outer = fs::canonical(folder, error);
  return !outer.empty() &&
         std::ranges::mismatch(outer, inner).in1 == outer.end();
}

UniqueFd TakeStandardOutput() {
  UniqueFd output(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  return output;
}

fs::path ExecutablePath() { return fs::read_symlink("/proc/self/exe"); }

}  // namespace farshore
