#ifndef FARSHORE_WORKER_COMPILE_SPIRV_RULES_H_
#define FARSHORE_WORKER_COMPILE_SPIRV_RULES_H_

#include <string_view>

namespace farshore {

// The one rule of Vulkan's that naga's output breaks: it gives a type in
// workgroup memory the offsets and strides that it would have in a buffer.
// Drivers ignore them there.
inline constexpr std::string_view kWorkgroupLayoutRule =
    "VUID-StandaloneSpirv-None-10684";

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_SPIRV_RULES_H_
