#ifndef FARSHORE_WORKER_PROCESS_HELPER_PROCESS_H_
#define FARSHORE_WORKER_PROCESS_HELPER_PROCESS_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/os/subprocess.h"
#include "common/threads/wait.h"
#include "farshore/internal/v1/executor.pb.h"

namespace farshore {

// Builds the command lines of the worker's helper programs, which are in the
// same folder as the running program. Helpers get only the environment
// variables that drivers and toolkits read, so no credential reaches a process
// that runs users' kernels.
class Helpers {
 public:
  struct Options {
    // Where drivers cache compiled shaders. Tenants must not share a cache, so
    // a confined executor gets only a scratch folder here.
    std::filesystem::path driver_cache;
    bool confine = false;
    // Paths beyond the toolkit that helpers may read, and source may #include.
    std::vector<std::filesystem::path> readable;
    internal::v1::TorchEnvironment torch;
  };

  explicit Helpers(Options options);

  // FailedPrecondition if a confined helper could read `path`.
  absl::Status CheckHidden(const std::filesystem::path& path) const;

  // A confined lavapipe needs a folder for its anonymous files. Unset if
  // helpers are not confined.
  using Scratch = std::optional<TemporaryDirectory>;
  absl::StatusOr<Scratch> NewScratch() const;

  // A confined helper can write only to `scratch` or `own_folder`.
  Subprocess::Options Executor(std::vector<std::string> arguments,
                               const Scratch& scratch) const {
    return Named("farshore-executor", std::move(arguments), /*gpus=*/true,
                 scratch ? scratch->path() : "");
  }
  // An executor that loads PyTorch.
  Subprocess::Options TorchExecutor(std::vector<std::string> arguments,
                                    const Scratch& scratch) const;
  Subprocess::Options Compiler(
      std::vector<std::string> arguments,
      const std::filesystem::path& own_folder = {}) const {
    return Named("farshore-compiler", std::move(arguments), /*gpus=*/false,
                 own_folder);
  }
  Subprocess::Options TensorFlow(
      const std::filesystem::path& own_folder) const {
    return Named("farshore-tensorflow", {"serve"}, /*gpus=*/true, own_folder);
  }
  // `program` is a helper's name, or an absolute path.
  Subprocess::Options Named(std::string_view program,
                            std::vector<std::string> arguments, bool gpus,
                            const std::filesystem::path& own_folder) const;

 private:
  const std::filesystem::path folder_;
  const bool confine_;
  const std::filesystem::path driver_cache_;
  const internal::v1::TorchEnvironment torch_;
  std::vector<std::filesystem::path> readable_;
  std::vector<std::string> environment_;
};

// Completes "the helper ...", with the start of what it wrote to `log`.
std::string DescribeExit(const ExitStatus& exit, const UniqueFd& log);

// Runs a helper with `input`, and returns its output. It is killed past
// kMaxCompileTime or kMaxCompilerMemory.
//   Cancelled: `stopped()`.
//   Aborted:   it crashed or was killed; the message includes its stderr.
absl::StatusOr<std::string> RunHelper(Subprocess::Options options,
                                      std::string_view input,
                                      StopCheck stopped);

}  // namespace farshore

#endif  // FARSHORE_WORKER_PROCESS_HELPER_PROCESS_H_
