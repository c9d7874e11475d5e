// The functions at the end interpose the C library's, since the dynamic loader
// searches the program first. NVRTC opens and finds files only through these.

#include "worker/compile/file_guard.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <string_view>
#include <utility>

#include "common/os/file.h"

namespace farshore {
namespace {

std::atomic<const FileGuard*> active_guard = nullptr;

bool MayOpen(const char* path, bool writing) {
  const FileGuard* guard = active_guard;
  if (!guard || (!writing && guard->Allows(path))) return true;
  errno = ENOENT;
  return false;
}

}  // namespace

FileGuard::FileGuard(std::vector<std::filesystem::path> folders)
    : folders_(std::move(folders)) {
  active_guard = this;
}

FileGuard::~FileGuard() { active_guard = nullptr; }

bool FileGuard::Allows(const char* path) const {
  return std::ranges::any_of(folders_,
                             [&](const std::filesystem::path& folder) {
                               return IsWithin(path, folder);
                             });
}

FILE* GuardedFopen(const char* path, const char* mode) asm("fopen");
FILE* GuardedFopen64(const char* path, const char* mode) asm("fopen64");
int GuardedOpen(const char* path, int flags, mode_t mode) asm("open");
int GuardedStat(int version, const char* path,
                struct stat* status) asm("__xstat");

FILE* GuardedFopen(const char* path, const char* mode) {
  static const auto next =
      reinterpret_cast<decltype(&GuardedFopen)>(dlsym(RTLD_NEXT, "fopen"));
  const bool writing =
      std::string_view(mode).find_first_of("wa+") != std::string_view::npos;
  return MayOpen(path, writing) ? next(path, mode) : nullptr;
}

FILE* GuardedFopen64(const char* path, const char* mode) {
  return GuardedFopen(path, mode);
}

int GuardedOpen(const char* path, int flags, mode_t mode) {
  const bool writing = (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY;
  return MayOpen(path, writing) ? openat(AT_FDCWD, path, flags, mode) : -1;
}

int GuardedStat(int /*version*/, const char* path, struct stat* status) {
  return MayOpen(path, /*writing=*/false) ? fstatat(AT_FDCWD, path, status, 0)
                                          : -1;
}

}  // namespace farshore
