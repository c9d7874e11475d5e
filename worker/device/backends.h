#ifndef FARSHORE_WORKER_DEVICE_BACKENDS_H_
#define FARSHORE_WORKER_DEVICE_BACKENDS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/v1/device.pb.h"
#include "protocol/backends.h"
#include "worker/device/device.h"

namespace farshore {

// These load a GPU driver into the calling process. The lists are never empty:
// an error says why there are no devices. They leave `id`, `worker` and
// `labels` to the worker. `index` is a position in the list.

absl::StatusOr<std::vector<v1::Device>> ListCudaDevices();
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(int index);

absl::StatusOr<std::vector<v1::Device>> ListVulkanDevices();
absl::StatusOr<std::unique_ptr<Device>> OpenVulkanDevice(int index);

struct DeviceDriver {
  absl::StatusOr<std::vector<v1::Device>> (*list)();
  absl::StatusOr<std::unique_ptr<Device>> (*open)(int index);
};

// In the order of kBackends.
inline constexpr auto kDeviceDrivers = std::to_array<DeviceDriver>(
    {{ListCudaDevices, OpenCudaDevice}, {ListVulkanDevices, OpenVulkanDevice}});
static_assert(kDeviceDrivers.size() == kBackends.size());

inline const DeviceDriver& DriverOf(v1::Api api) {
  return kDeviceDrivers[IndexOf(api)];
}

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_BACKENDS_H_
