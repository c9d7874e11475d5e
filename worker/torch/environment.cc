#include "worker/torch/environment.h"

#include <unistd.h>

#include <set>
#include <string>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "common/os/subprocess.h"
#include "common/status.h"
#include "google/protobuf/json/json.h"

namespace farshore {
namespace {

absl::StatusOr<internal::v1::TorchEnvironment> RunPrepareScript(
    const std::filesystem::path& python) {
  const std::filesystem::path script =
      ExecutablePath().parent_path().parent_path() /
      "share/farshore/worker/torch/module/prepare.py";
  ABSL_ASSIGN_OR_RETURN(const UniqueFd out, MemoryFile());
  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<Subprocess> process,
      Subprocess::Start(
          {.program = python,
           .arguments = {"-B", script},
           .descriptors = {STDIN_FILENO, out.get(), STDERR_FILENO}}));
  const ExitStatus exit = process->Wait();
  lseek(out.get(), 0, SEEK_SET);
  ABSL_ASSIGN_OR_RETURN(const std::string answer, ReadToEnd(out.get()));
  if (!exit.ok()) {
    return absl::FailedPreconditionError(
        answer.empty() ? "its Python " + exit.ToString() : answer);
  }
  internal::v1::TorchEnvironment found;
  ABSL_RETURN_IF_ERROR(
      google::protobuf::json::JsonStringToMessage(answer, &found));
  return found;
}

}  // namespace

absl::StatusOr<internal::v1::TorchEnvironment> PrepareTorch(
    const std::filesystem::path& environment) {
  std::error_code ignored;
  absl::StatusOr<internal::v1::TorchEnvironment> found =
      RunPrepareScript(std::filesystem::is_directory(environment, ignored)
                           ? environment / "bin/python"
                           : environment);
  ABSL_RETURN_IF_ERROR(InContext(
      absl::StrCat("cannot use the PyTorch of ", environment.native()),
      found.status()));
  return found;
}

void OfferTorch(const internal::v1::TorchEnvironment& torch,
                std::vector<LocalDevice>& devices) {
  std::set<std::string> through_cuda;
  for (const LocalDevice& device : devices) {
    if (torch.cuda() && device.info.api() == v1::API_CUDA) {
      through_cuda.insert(device.info.uuid());
    }
  }
  for (LocalDevice& device : devices) {
    if (through_cuda.contains(device.info.uuid()) ==
        (device.info.api() == v1::API_CUDA)) {
      device.info.set_pytorch(torch.version());
    }
  }
}

}  // namespace farshore
