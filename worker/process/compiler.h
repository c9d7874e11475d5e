#ifndef FARSHORE_WORKER_PROCESS_COMPILER_H_
#define FARSHORE_WORKER_PROCESS_COMPILER_H_

#include <atomic>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "farshore/internal/v1/compiler.pb.h"
#include "worker/process/helper_process.h"

namespace farshore {

// Runs each compilation in a process of its own, `most` at a time.
// Thread-safe.
class Compiler {
 public:
  Compiler(const Helpers& helpers, int most)
      : helpers_(helpers), free_turns_(most) {}

  // A crash of the compiler is ERROR_REASON_COMPILE_FAILED, like any error that
  // it reports.
  absl::StatusOr<internal::v1::CompiledProgram> Compile(
      const internal::v1::CompileRequest& request, StopCheck stopped);

  uint64_t compilations() const { return compilations_; }

 private:
  const Helpers& helpers_;
  std::atomic<uint64_t> compilations_ = 0;
  absl::Mutex mu_;
  int free_turns_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_PROCESS_COMPILER_H_
