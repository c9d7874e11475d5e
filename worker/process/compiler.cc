#include "worker/process/compiler.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "protocol/errors.h"

namespace farshore {

absl::StatusOr<internal::v1::CompiledProgram> Compiler::Compile(
    const internal::v1::CompileRequest& request, StopCheck stopped) {
  {
    const absl::MutexLock lock(mu_);
    ABSL_RETURN_IF_ERROR(AwaitUnlessStopped(
        mu_, [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) { return free_turns_ > 0; },
        stopped));
    --free_turns_;
  }
  const absl::Cleanup end_turn = [&] {
    const absl::MutexLock lock(mu_);
    ++free_turns_;
  };
  ++compilations_;
  const absl::StatusOr<std::string> output =
      RunHelper(helpers_.Compiler({}), request.SerializeAsString(), stopped);
  if (!output.ok()) {
    return Failure(v1::ERROR_REASON_COMPILE_FAILED, output.status().message());
  }
  internal::v1::CompileResponse response;
  if (!response.ParseFromString(*output) ||
      response.outcome_case() ==
          internal::v1::CompileResponse::OUTCOME_NOT_SET) {
    return Failure(v1::ERROR_REASON_COMPILE_FAILED,
                   "the compiler's output is unreadable");
  }
  if (response.has_error()) {
    return Failure(v1::ERROR_REASON_COMPILE_FAILED, response.error());
  }
  return std::move(*response.mutable_program());
}

}  // namespace farshore
