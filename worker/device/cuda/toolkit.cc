#include "worker/device/cuda/toolkit.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/os/file.h"

namespace farshore {

CudaCard CudaCard::Of(const v1::Device& device) {
  const auto number_after = [](std::string_view prefix, std::string_view text) {
    double number = 0;
    return absl::SimpleAtod(absl::StripPrefix(text, prefix), &number)
               ? static_cast<int>(number)
               : 0;
  };
  return {number_after("CUDA ", device.driver()),
          number_after("sm_", device.architecture())};
}

std::vector<int> ToolkitsFor(CudaCard card) {
  const std::string_view only =
      absl::NullSafeStringView(std::getenv("FARSHORE_CUDA_TOOLKIT"));
  std::vector<int> majors;
  for (const auto& [major, oldest_architecture] : kToolkits) {
    if (major <= card.driver_major &&
        card.architecture >= oldest_architecture &&
        (only.empty() || only == absl::StrCat(major))) {
      majors.push_back(major);
    }
  }
  return majors;
}

absl::StatusOr<const internal::v1::CompilerInfo::Nvrtc*> ChooseNvrtc(
    CudaCard card, const internal::v1::CompilerInfo& installed) {
  if (const int oldest = kToolkits.back().oldest_architecture;
      card.architecture < oldest) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it is sm_", card.architecture, ", and Farshore needs sm_", oldest));
  }
  const std::vector<int> majors = ToolkitsFor(card);
  if (majors.empty()) {
    return absl::FailedPreconditionError(
        "FARSHORE_CUDA_TOOLKIT names no toolkit that suits it and its driver");
  }
  if (installed.nvrtc().empty()) return nullptr;
  for (const auto& nvrtc : installed.nvrtc()) {
    if (std::ranges::count(majors, nvrtc.major()) > 0 &&
        std::ranges::count(nvrtc.architectures(), card.architecture) > 0) {
      return &nvrtc;
    }
  }
  return absl::FailedPreconditionError(
      absl::StrCat("it needs an NVRTC of CUDA ", absl::StrJoin(majors, " or "),
                   " that compiles for sm_", card.architecture,
                   ", and this machine has only ", installed.cuda_version(),
                   "; install such a toolkit, or set CUDA_HOME"));
}

absl::StatusOr<void*> LoadCudaLibrary(std::string_view name, int major,
                                      std::optional<int> version) {
  namespace fs = std::filesystem;
  const std::string file =
      absl::StrCat("lib", name, ".so.", version.value_or(major));
  const std::string versioned = absl::StrCat("cuda-", major);
  const char* home = std::getenv("CUDA_HOME");
  const fs::path toolkit = fs::path(home ? home : "/usr/local/cuda") / "lib64";
  // The empty path stands for the library path.
  for (const fs::path& folder :
       {fs::path(), toolkit, fs::path("/usr/local") / versioned / "lib64",
        ExecutablePath().parent_path().parent_path() / versioned / "lib"}) {
    if (void* library = dlopen((folder / file).c_str(), RTLD_NOW)) {
      return library;
    }
  }
  return absl::NotFoundError(absl::StrCat(
      file, " is not on the library path, nor in ", toolkit.native()));
}

}  // namespace farshore
