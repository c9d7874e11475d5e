#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "worker/process/confine/restrict.h"

namespace farshore::confine {
namespace {

// The toolchain's kernel headers know only Landlock's first version.
struct Ruleset {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};

struct [[gnu::packed]] PathRule {
  uint64_t rights = 0;
  int32_t descriptor = -1;
};

constexpr uint64_t kExecute = 1 << 0;
constexpr uint64_t kWriteFile = 1 << 1;
constexpr uint64_t kReadFile = 1 << 2;
constexpr uint64_t kReadFolder = 1 << 3;
constexpr uint64_t kRemoveFolder = 1 << 4;
constexpr uint64_t kRemoveFile = 1 << 5;
constexpr uint64_t kMakeFolder = 1 << 7;
constexpr uint64_t kMakeFile = 1 << 8;
constexpr uint64_t kMoveBetweenFolders = 1 << 13;
constexpr uint64_t kTruncate = 1 << 14;
constexpr uint64_t kRightsOnAFile =
    kExecute | kWriteFile | kReadFile | kTruncate;
constexpr uint64_t kBindAndConnectTcp = 0b11;
constexpr uint64_t kAbstractSocketsAndSignals = 0b11;

// All that this Landlock version can deny, except ioctl on a granted device.
Ruleset DeniedBy(int version) {
  return {.files = (kMoveBetweenFolders - 1) |
                   (version >= 2 ? kMoveBetweenFolders : 0) |
                   (version >= 3 ? kTruncate : 0),
          .network = version >= 4 ? kBindAndConnectTcp : 0,
          .scopes = version >= 6 ? kAbstractSocketsAndSignals : 0};
}

absl::Status Grant(int ruleset, const std::vector<std::filesystem::path>& paths,
                   uint64_t rights) {
  constexpr int kPathBeneath = 1;
  for (const std::filesystem::path& path : paths) {
    std::error_code error;
    // A rule applies to an inode, and /proc recreates the inode of a file that
    // nobody has open. So keep such a file open.
    const bool stays_open = path.native().starts_with("/proc/");
    const PathRule rule{
        std::filesystem::is_directory(path, error) ? rights
                                                   : rights & kRightsOnAFile,
        open(path.c_str(), O_PATH | (stays_open ? 0 : O_CLOEXEC))};
    if (rule.descriptor < 0) continue;
    const absl::Cleanup close_path = [&] {
      if (!stays_open) close(rule.descriptor);
    };
    if (syscall(SYS_landlock_add_rule, ruleset, kPathBeneath, &rule, 0) != 0) {
      return absl::ErrnoToStatus(errno,
                                 "Landlock cannot grant " + path.native());
    }
  }
  return absl::OkStatus();
}

}  // namespace

int LandlockVersion() {
  constexpr int kTellVersion = 1;
  return std::max(0, static_cast<int>(syscall(SYS_landlock_create_ruleset,
                                              nullptr, 0, kTellVersion)));
}

absl::Status RestrictFiles(const FileGrants& grants) {
  const int version = LandlockVersion();
  if (version == 0) return absl::OkStatus();
  const Ruleset denied = DeniedBy(version);
  const auto ruleset = static_cast<int>(
      syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0));
  if (ruleset < 0) return absl::ErrnoToStatus(errno, "Landlock");
  const absl::Cleanup close_ruleset = [&] { close(ruleset); };

  constexpr uint64_t kRead = kReadFile | kReadFolder;
  constexpr uint64_t kWrite = kRead | kWriteFile | kTruncate;
  ABSL_RETURN_IF_ERROR(Grant(ruleset, grants.readable, kRead | kExecute));
  ABSL_RETURN_IF_ERROR(Grant(ruleset, grants.devices, kWrite & denied.files));
  ABSL_RETURN_IF_ERROR(Grant(ruleset, grants.writable,
                             (kWrite | kMakeFile | kMakeFolder | kRemoveFile |
                              kRemoveFolder | kMoveBetweenFolders) &
                                 denied.files));
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_landlock_restrict_self, ruleset, 0) != 0) {
    return absl::ErrnoToStatus(errno, "Landlock");
  }
  return absl::OkStatus();
}

}  // namespace farshore::confine
