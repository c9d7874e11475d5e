#ifndef FARSHORE_WORKER_COMPILE_CUDA_PARAMETERS_H_
#define FARSHORE_WORKER_COMPILE_CUDA_PARAMETERS_H_

// Finds the types and names of a CUDA kernel's parameters. An `extern "C"`
// kernel's symbol has none, so NVRTC is asked to mangle the name of an empty
// kernel template that has them as its arguments.

#include <string>
#include <string_view>

#include "farshore/internal/v1/compiler.pb.h"

namespace farshore {

// A header that declares that template, to come before the source.
extern const char kSignatureHeader[];

// The name expression for `entry`.
std::string SignatureExpression(std::string_view entry);

// `lowered` is that expression's mangled name.
void AddParameters(const std::string& lowered, std::string_view source,
                   std::string_view entry,
                   internal::v1::CompiledProgram& program);

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_CUDA_PARAMETERS_H_
