#ifndef FARSHORE_WORKER_COMPILE_ADDRESS_ANALYSIS_H_
#define FARSHORE_WORKER_COMPILE_ADDRESS_ANALYSIS_H_

#include <string_view>

#include "farshore/internal/v1/compiler.pb.h"
#include "worker/compile/ptx.h"

namespace farshore {

// For CompiledProgram.unkept_address.
inline constexpr std::string_view kHeapAddress =
    "an address in CUDA's device heap (it calls malloc or new)";
inline constexpr std::string_view kModuleAddress =
    "the address of one of its own variables or functions";

// A taint analysis: follows addresses through a module's registers, to find
// those that may be stored in memory that outlasts a launch. It ignores the
// order of instructions, so it may report false positives. Sets
// `unkept_address` and `stores_buffer_addresses`.
void FindStoredAddresses(const PtxModule& module,
                         internal::v1::CompiledProgram& program);

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_ADDRESS_ANALYSIS_H_
