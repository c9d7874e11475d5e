#ifndef FARSHORE_WORKER_COMPILE_SPECIALIZATION_H_
#define FARSHORE_WORKER_COMPILE_SPECIALIZATION_H_

// Sets SPIR-V's specialization constants. The modules here are valid.

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace farshore {

// Values as users write them, by name or id.
using Defines = std::map<std::string, std::string>;

// The constants' ids, by name and by the id in decimal.
std::map<std::string, uint32_t> SpecializationIds(
    std::span<const uint32_t> spirv);

// Makes the values the constants' defaults. Refuses a define that names no
// constant, and a value that does not fit its constant.
absl::Status Specialize(std::span<uint32_t> spirv, const Defines& defines);

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_SPECIALIZATION_H_
