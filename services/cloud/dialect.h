#ifndef FARSHORE_SERVICES_CLOUD_DIALECT_H_
#define FARSHORE_SERVICES_CLOUD_DIALECT_H_

#include <array>
#include <string_view>

#include "protocol/backends.h"

namespace farshore::cloud {

// The kernels that a CLOUD client writes for one back end.
struct Dialect {
  v1::Language language;
  // The client's code generator and its arguments, as JSON. $0 stands for the
  // device's architecture.
  std::string_view renderer;
  // WGSL has no literal for infinity, so these clients' shaders take it as
  // their first uniform.
  bool takes_infinity = false;
  // If not, a launch's thread count is the kernel's own.
  bool launch_sets_threads = false;
};

// In the order of kBackends.
inline constexpr std::array kDialects = {
    Dialect{
        .language = v1::LANGUAGE_CUDA,
        .renderer = R"(["tinygrad.renderer.cstyle", "CUDARenderer", ["$0"]])",
        .launch_sets_threads = true},
    Dialect{.language = v1::LANGUAGE_WGSL,
            .renderer = R"(["tinygrad.renderer.wgsl", "WGSLRenderer", []])",
            .takes_infinity = true}};
static_assert(kDialects.size() == kBackends.size());

inline const Dialect& DialectOf(const v1::Device& device) {
  return kDialects[IndexOf(device.api())];
}

}  // namespace farshore::cloud

#endif  // FARSHORE_SERVICES_CLOUD_DIALECT_H_
