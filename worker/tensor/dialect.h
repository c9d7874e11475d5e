#ifndef FARSHORE_WORKER_TENSOR_DIALECT_H_
#define FARSHORE_WORKER_TENSOR_DIALECT_H_

// Kernels for tensors are written once, in what CUDA and GLSL have in common.
// A prelude for each API adds the rest:
//
//   FN, SHARED, UNROLL   go before a function, shared memory and a loop
//   EXACT                goes before a variable whose arithmetic is not fused
//   THREAD, GROUP        the thread's index in its workgroup, and that one's
//   idx                  a signed type that is wide enough for this launch
//   report               see Step::AddCheck
//   load_DTYPE, store_DTYPE, round_DTYPE, m_exp and so on
//
// Memory is reached by address, so Vulkan's limits on bindings do not apply.

#include <string>
#include <string_view>

#include "farshore/internal/v1/compiler.pb.h"
#include "farshore/v1/device.pb.h"

namespace farshore::tensor {

struct KernelParts {
  // The numbers of address arguments (`p0`, `p1`…) and of 64-bit value
  // arguments (`w0`, `w1`…).
  int addresses = 0;
  int words = 0;
  int threads = 0;
  bool wide = false;
  std::string_view declarations;
  std::string_view body;
};

// The suffix of a double-precision literal, such as GLSL's "lf".
std::string_view DoubleSuffix(const v1::Device& device);

// A kernel's full source, except for the prelude, which it #includes.
std::string WholeSource(const v1::Device& device, const KernelParts& parts);

internal::v1::CompileRequest CompileRequestFor(const v1::Device& device,
                                               std::string_view source);

// The functions `m_exp` and so on. GLSL's own are too coarse, leave their
// special cases open, and have no form for doubles.
std::string GlslMath(bool doubles);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_DIALECT_H_
