#ifndef FARSHORE_WORKER_SIGNATURE_SIGNATURE_H_
#define FARSHORE_WORKER_SIGNATURE_SIGNATURE_H_

// What each parameter of a kernel accepts. The rules are all here: the executor
// and the clients only look arguments up in the result.

#include <cstddef>
#include <span>
#include <string_view>

#include "farshore/internal/v1/compiler.pb.h"
#include "farshore/v1/kernel.pb.h"

namespace farshore {

// `sizes` has the size of each parameter, as the driver reports it.
v1::KernelSignature CudaSignature(const internal::v1::CompiledProgram& program,
                                  std::span<const size_t> sizes);

v1::KernelSignature ShaderSignature(
    std::string_view entry, const internal::v1::ShaderInterface& shader);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SIGNATURE_SIGNATURE_H_
