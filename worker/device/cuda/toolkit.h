#ifndef FARSHORE_WORKER_DEVICE_CUDA_TOOLKIT_H_
#define FARSHORE_WORKER_DEVICE_CUDA_TOOLKIT_H_

// Which CUDA toolkit suits a card, and where its libraries are. Needs no
// driver.

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/compiler.pb.h"
#include "farshore/v1/device.pb.h"

namespace farshore {

// Driver 535 has this version of CUDA.
inline constexpr int kOldestCudaDriver = 12020;

struct Toolkit {
  int major;
  int oldest_architecture;
};
// Newest first. CUDA 12 knows older cards too, but they have no float16.
inline constexpr auto kToolkits = std::to_array<Toolkit>({{13, 75}, {12, 60}});

struct CudaCard {
  static CudaCard Of(const v1::Device& device);

  // The newest CUDA that its driver runs, such as 12.
  int driver_major = 0;
  // Such as 90, for sm_90.
  int architecture = 0;
};

// The major versions that suit `card`, newest first. A driver runs machine code
// from every minor version of its own major one. FARSHORE_CUDA_TOOLKIT, if set,
// rules out the others.
std::vector<int> ToolkitsFor(CudaCard card);

// Points into `installed`, and is null if that has no NVRTC at all: PTX, cubins
// and PyTorch work without one. An error says why the card cannot be used.
absl::StatusOr<const internal::v1::CompilerInfo::Nvrtc*> ChooseNvrtc(
    CudaCard card, const internal::v1::CompilerInfo& installed);

// Loads a library such as "nvrtc" for the CUDA of version `major`, and never
// unloads it. `version` ends its file name, if `major` does not.
absl::StatusOr<void*> LoadCudaLibrary(
    std::string_view name, int major,
    std::optional<int> version = std::nullopt);

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_TOOLKIT_H_
