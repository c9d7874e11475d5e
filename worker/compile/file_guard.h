#ifndef FARSHORE_WORKER_COMPILE_FILE_GUARD_H_
#define FARSHORE_WORKER_COMPILE_FILE_GUARD_H_

#include <filesystem>
#include <vector>

namespace farshore {

// While a FileGuard exists, the process's libraries can open only files below
// `folders`, and only for reading. Other files seem not to exist. NVRTC has no
// such setting, and the kernel may lack Landlock. Only one may exist at a time.
class FileGuard {
 public:
  explicit FileGuard(std::vector<std::filesystem::path> folders);
  FileGuard(const FileGuard&) = delete;
  FileGuard& operator=(const FileGuard&) = delete;
  ~FileGuard();

  bool Allows(const char* path) const;

 private:
  std::vector<std::filesystem::path> folders_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_FILE_GUARD_H_
