#ifndef FARSHORE_WORKER_SIGNATURE_REFLECTION_H_
#define FARSHORE_WORKER_SIGNATURE_REFLECTION_H_

// What a SPIR-V module asks of its caller.

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/compiler.pb.h"
#include "worker/signature/spirv_module.h"

namespace farshore {

// `spirv` is valid, and has no specialization constants.
absl::StatusOr<internal::v1::ShaderInterface> Reflect(
    std::span<const uint32_t> spirv, std::string_view entry,
    Producer producer = Producer::kAny);

// Whether the shader takes a buffer's address, and can put it into memory.
bool MayStoreAddresses(std::span<const uint32_t> spirv,
                       const internal::v1::ShaderInterface& shader);

// Returns the program's `shader`. Checkpoints of release 0.2.0 lack its types,
// so those are recovered from the SPIR-V.
internal::v1::ShaderInterface InterfaceOf(
    const internal::v1::CompiledProgram& program);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SIGNATURE_REFLECTION_H_
