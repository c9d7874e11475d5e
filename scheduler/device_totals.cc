#include "scheduler/device_totals.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "protocol/session_spec.h"

namespace farshore {

void SetDeviceTotals(internal::v1::Overview& overview) {
  using internal::v1::Overview;
  absl::flat_hash_map<std::string_view, Overview::Device*> devices;
  for (Overview::Device& device : *overview.mutable_devices()) {
    devices[device.id()] = &device;
  }
  absl::flat_hash_map<std::string_view, uint64_t> taken_by_hardware;
  for (const Overview::Session& listed : overview.sessions()) {
    const v1::Session& session = listed.session();
    const auto it = devices.find(session.device());
    if (it == devices.end()) continue;
    Overview::Device& device = *it->second;
    device.set_sessions(device.sessions() + 1);
    device.set_memory_used(device.memory_used() + session.memory_used());
    device.set_memory_reserved(device.memory_reserved() +
                               session.memory_reserved());
    taken_by_hardware[device.hardware()] += MemoryTaken(session);
  }
  for (Overview::Device& device : *overview.mutable_devices()) {
    device.set_memory_taken(taken_by_hardware[device.hardware()]);
  }
}

}  // namespace farshore
