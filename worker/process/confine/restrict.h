#ifndef FARSHORE_WORKER_PROCESS_CONFINE_RESTRICT_H_
#define FARSHORE_WORKER_PROCESS_CONFINE_RESTRICT_H_

// The restrictions that a process puts on itself before it runs code that users
// influence. They cover its future threads, survive exec, and cannot be undone.

#include <filesystem>
#include <vector>

#include "absl/status/status.h"

namespace farshore::confine {

struct FileGrants {
  // Files, and folders with all their contents. Missing paths are skipped.
  std::vector<std::filesystem::path> readable;
  // These can be written too, but nothing can be made or removed there.
  std::vector<std::filesystem::path> devices;
  // The process may also create and remove regular files and folders in these.
  std::vector<std::filesystem::path> writable;
};

// The version of this kernel's Landlock, or 0.
int LandlockVersion();
// Denies all other files. Does nothing without Landlock.
absl::Status RestrictFiles(const FileGrants& grants);

bool HasSeccomp();
// Denies connections, new processes, and every way to reach another process.
absl::Status RestrictSystemCalls();

}  // namespace farshore::confine

#endif  // FARSHORE_WORKER_PROCESS_CONFINE_RESTRICT_H_
