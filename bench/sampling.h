#ifndef FARSHORE_BENCH_SAMPLING_H_
#define FARSHORE_BENCH_SAMPLING_H_

#include <chrono>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "protocol/backends.h"

namespace farshore::bench {

// In seconds.
using Samples = std::vector<double>;

inline absl::StatusOr<double> SecondsFor(
    absl::FunctionRef<absl::Status()> work) {
  const auto start = std::chrono::steady_clock::now();
  ABSL_RETURN_IF_ERROR(work());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

// Times `work` over and over for `budget`, and at least five times. First warms
// up for a fifth of `budget`.
inline absl::StatusOr<Samples> Sample(absl::Duration budget,
                                      absl::FunctionRef<absl::Status()> work) {
  Samples samples;
  for (const auto& [seconds, least] :
       {std::pair(absl::ToDoubleSeconds(budget) / 5, 1U),
        std::pair(absl::ToDoubleSeconds(budget), 5U)}) {
    samples.clear();
    double spent = 0;
    while (spent < seconds || samples.size() < least) {
      ABSL_ASSIGN_OR_RETURN(samples.emplace_back(), SecondsFor(work));
      spent += samples.back();
    }
  }
  return samples;
}

// The work that Farshore and its baselines both do: a kernel that adds 1 to one
// integer, launched once or kLaunches times, and then a read of that integer.
inline constexpr int kLaunches = 1000;
inline constexpr char kKernelName[] = "add_one";

struct CounterKernel {
  v1::Language language;
  const char* source;
  const char* entry;
};

inline CounterKernel CounterKernelFor(v1::Api api) {
  // In the order of kBackends.
  constexpr auto kKernels = std::to_array<CounterKernel>(
      {{v1::LANGUAGE_CUDA,
        R"(extern "C" __global__ void add_one(unsigned* x) { *x += 1; })",
        kKernelName},
       {v1::LANGUAGE_GLSL, R"(#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { uint x; };
void main() { x += 1; })",
        "main"}});
  static_assert(kKernels.size() == kBackends.size());
  return kKernels[IndexOf(api)];
}

// The same, but it adds its second argument.
inline CounterKernel AddingKernelFor(v1::Api api) {
  constexpr auto kKernels = std::to_array<CounterKernel>(
      {{v1::LANGUAGE_CUDA,
        "__global__ void add(unsigned* x, unsigned step) { *x += step; }",
        "add"},
       {v1::LANGUAGE_GLSL, R"(#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { uint x; };
layout(push_constant) uniform P { uint step; };
void main() { x += step; })",
        "main"}});
  static_assert(kKernels.size() == kBackends.size());
  return kKernels[IndexOf(api)];
}

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_SAMPLING_H_
