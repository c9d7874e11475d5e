#ifndef FARSHORE_WORKER_SIGNATURE_CUBIN_SYMBOLS_H_
#define FARSHORE_WORKER_SIGNATURE_CUBIN_SYMBOLS_H_

// What a cubin tells of its kernels and variables. It must have passed
// CheckCubin, or come from the driver.

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace farshore {

// The variables that a kernel can write and that outlast a launch. Leaves out
// those that start with an address in them, which the loader fills in.
std::set<std::string> WritableGlobals(std::string_view cubin);

// The kernels, and any functions that were compiled apart from them.
std::vector<std::string> FunctionsInCubin(std::string_view cubin);

// In bytes, for drivers that do not tell. Knows the cubins of CUDA 12.
std::vector<size_t> ParameterSizesInCubin(std::string_view cubin,
                                          std::string_view entry);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SIGNATURE_CUBIN_SYMBOLS_H_
