#ifndef FARSHORE_WORKER_TORCH_MODULE_SETTINGS_H_
#define FARSHORE_WORKER_TORCH_MODULE_SETTINGS_H_

#include <cstdint>
#include <string>

namespace farshore::pytorch {

// Changes one of the settings that v1::TorchSettings lists.
void ApplySetting(const std::string& name, int64_t value);

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_SETTINGS_H_
