#ifndef FARSHORE_COMMON_OS_SUBPROCESS_H_
#define FARSHORE_COMMON_OS_SUBPROCESS_H_

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/os/file.h"

namespace farshore {

// How a process ended.
struct ExitStatus {
  int code = 0;
  // 0 unless a signal ended it.
  int signal = 0;

  bool ok() const { return code == 0 && signal == 0; }
  // Completes "the process ...".
  std::string ToString() const;
};

// A child process that outlives neither this object nor this process.
// Thread-safe.
class Subprocess {
 public:
  struct Options {
    // A path: PATH is not searched.
    std::filesystem::path program;
    std::vector<std::string> arguments;
    // As NAME=VALUE.
    std::vector<std::string> environment = CurrentEnvironment();
    // The child's descriptor i is a copy of descriptors[i].
    std::vector<int> descriptors = {0, 1, 2};
    // Sent when this object is destroyed or the parent dies. The destructor
    // follows with SIGKILL after a grace period.
    int stop_signal = SIGKILL;
  };

  static absl::StatusOr<std::unique_ptr<Subprocess>> Start(
      const Options& options);
  static std::vector<std::string> CurrentEnvironment();

  ~Subprocess();

  pid_t pid() const { return pid_; }

  // Does nothing once the process has been waited for.
  void Signal(int signal);

  // Returns nothing if the process is still running after `timeout`.
  std::optional<ExitStatus> WaitFor(absl::Duration timeout);
  ExitStatus Wait();

  uint64_t ResidentBytes() const;

 private:
  Subprocess(pid_t pid, int stop_signal);

  const pid_t pid_;
  const int stop_signal_;
  const UniqueFd pidfd_;
  absl::Mutex mu_;
  std::optional<ExitStatus> exit_ ABSL_GUARDED_BY(mu_);
};

// 0 for a process that is gone.
uint64_t ResidentBytesOf(pid_t pid);

}  // namespace farshore

#endif  // FARSHORE_COMMON_OS_SUBPROCESS_H_
