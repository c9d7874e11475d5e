#ifndef FARSHORE_COMMON_THREADS_PARALLEL_H_
#define FARSHORE_COMMON_THREADS_PARALLEL_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace farshore {

// Runs `work(0)` to `work(count - 1)`, starting them in order, on up to
// `threads` threads, including the caller's. Returns the first error, after
// which no more work is started.
absl::Status ParallelFor(size_t count, size_t threads,
                         absl::FunctionRef<absl::Status(size_t)> work);

}  // namespace farshore

#endif  // FARSHORE_COMMON_THREADS_PARALLEL_H_
