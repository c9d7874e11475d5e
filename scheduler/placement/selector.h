#ifndef FARSHORE_SCHEDULER_PLACEMENT_SELECTOR_H_
#define FARSHORE_SCHEDULER_PLACEMENT_SELECTOR_H_

#include <string>

#include "farshore/v1/device.pb.h"

namespace farshore {

bool Matches(const v1::DeviceSelector& selector, const v1::Device& device);

// Whether the device's PyTorch is of the release that the selector names, if
// it names one.
bool HasPreferredPyTorch(const v1::DeviceSelector& selector,
                         const v1::Device& device);

// For messages, such as `api: API_CUDA, name: "h100"`.
std::string Describe(const v1::DeviceSelector& selector);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_PLACEMENT_SELECTOR_H_
