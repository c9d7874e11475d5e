// `farshore doctor`.

#include <cstdlib>
#include <iostream>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/commands/commands.h"
#include "cli/print/output.h"
#include "common/names.h"
#include "common/os/file.h"
#include "common/threads/polling.h"
#include "farshore/internal/v1/reports.pb.h"
#include "protocol/version.h"
#include "worker/process/confine/restrict.h"
#include "worker/process/inventory.h"
#include "worker/tensorflow/library.h"
#include "worker/torch/environment.h"

namespace farshore::cli {
namespace {

std::string DescribeLandlock(uint32_t version) {
  return version == 0
             ? "not in this kernel, so --confine hides no files from executors"
             : absl::StrCat("version ", version, ", so --confine hides files");
}

std::string DescribeCudaLibraries(const internal::v1::DoctorReport& report) {
  std::set<std::string> found;
  for (const v1::Device& device : report.devices()) {
    if (!device.libraries().empty()) found.insert(device.libraries());
  }
  return found.empty() ? "none, so tensors use Farshore's own kernels"
                       : absl::StrJoin(found, "; ");
}

absl::StatusOr<internal::v1::TorchEnvironment> FindTorch() {
  const char* environment = std::getenv("FARSHORE_TORCH");
  if (environment && *environment) return PrepareTorch(environment);
  return absl::NotFoundError(
      "set FARSHORE_TORCH to a Python environment that has PyTorch");
}

}  // namespace

absl::Status Doctor(const ClientFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const TemporaryDirectory cache,
                        TemporaryDirectory::Create());
  const Helpers helpers({.driver_cache = cache.path()});
  ABSL_ASSIGN_OR_RETURN(Inventory inventory, Inventory::Take(helpers));
  internal::v1::DoctorReport report;
  if (const auto torch = FindTorch(); torch.ok()) {
    report.set_pytorch(torch->version());
    OfferTorch(*torch, inventory.devices);
  } else {
    report.set_pytorch_problem(torch.status().message());
  }
  report.set_version(Version());
  report.set_cores(UsableCores());
  report.set_polling(PollingAllowed());
  *report.mutable_compilers() = inventory.compilers;
  const v1::TensorFlowInfo& tensorflow = *report.mutable_tensorflow() =
      model::LibraryFinder(helpers).Find(NeverStop)->info;
  for (const LocalDevice& device : inventory.devices)
    *report.add_devices() = device.info;
  for (const auto& [api, problem] : inventory.problems)
    (*report.mutable_problems())[NameOf(api)] = problem;

  report.set_landlock(confine::LandlockVersion());
  report.set_seccomp(confine::HasSeccomp());
  if (const auto confined = Inventory::Take(Helpers({.confine = true}));
      confined.ok()) {
    for (const LocalDevice& device : confined->devices)
      report.add_confined_devices(device.info.id());
  }
  if (flags.json) {
    PrintJson(report);
  } else {
    const auto driver = [&](v1::Api api) {
      return inventory.problems.contains(api)
                 ? absl::StrCat("not usable: ", inventory.problems.at(api))
                 : "found";
    };
    const auto& compilers = inventory.compilers;
    PrintTable(
        {{"Farshore", report.version()},
         {"CUDA driver", driver(v1::API_CUDA)},
         {"CUDA compiler",
          compilers.nvrtc_problem().empty()
              ? compilers.cuda_version()
              : absl::StrCat("not usable: ", compilers.nvrtc_problem())},
         {"CUDA libraries", DescribeCudaLibraries(report)},
         {"Vulkan driver", driver(v1::API_VULKAN)},
         {"Vulkan compilers", compilers.vulkan_version()},
         {"TensorFlow",
          tensorflow.problem().empty()
              ? absl::StrCat(tensorflow.version(),
                             tensorflow.gpu() ? ", on a GPU" : ", on the CPU")
              : absl::StrCat("not usable: ", tensorflow.problem())},
         {"PyTorch",
          report.pytorch().empty()
              ? absl::StrCat("not usable: ", report.pytorch_problem())
              : report.pytorch()},
         {"Landlock", DescribeLandlock(report.landlock())},
         {"seccomp",
          report.seccomp()
              ? "found, so --confine denies the network and other processes"
              : "not in this kernel"},
         {"Found when confined",
          report.confined_devices().empty()
              ? "no device"
              : absl::StrJoin(report.confined_devices(), ", ")},
         {"Cores", absl::StrCat(report.cores(),
                                report.polling()
                                    ? ", so threads poll briefly after traffic"
                                    : ", so threads do not poll")}});
    for (const std::string& name : inventory.hidden) {
      std::cout << "CUDA_VISIBLE_DEVICES hides " << name << "\n";
    }
    for (const std::string& why : inventory.unusable) std::cout << why << "\n";
    if (!report.devices().empty()) {
      std::cout << "\n";
      PrintDevices({report.devices().begin(), report.devices().end()});
    }
  }
  return report.devices().empty()
             ? absl::NotFoundError(
                   "this machine has no device that a worker could use")
             : absl::OkStatus();
}

}  // namespace farshore::cli
