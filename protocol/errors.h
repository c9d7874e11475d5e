#ifndef FARSHORE_PROTOCOL_ERRORS_H_
#define FARSHORE_PROTOCOL_ERRORS_H_

// A batch's failure is an absl::Status that carries its v1::ErrorReason, from
// the back end that finds it to the client's caller.

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "farshore/v1/batch.pb.h"

namespace farshore {

absl::Status WithReason(absl::Status status, v1::ErrorReason reason);

// ERROR_REASON_UNSPECIFIED if `status` carries no reason.
v1::ErrorReason ReasonOf(const absl::Status& status);

// The code that the contract pairs with `reason`.
absl::StatusCode CodeOf(v1::ErrorReason reason);

template <typename... Parts>
absl::Status Failure(v1::ErrorReason reason, const Parts&... message) {
  return WithReason({CodeOf(reason), absl::StrCat(message...)}, reason);
}

// The status of a call that reaches a replica that does not own its session, or
// is about to hand the session over. The call's batch has not run.
absl::Status Moved();
bool IsMoved(const absl::Status& status);

// Replaces the placeholder source name in a compile error's log with `file`.
// Compilers never get the real name, which would fragment the compile cache.
absl::Status NamingSourceFile(const absl::Status& status,
                              std::string_view file);

// The error of a batch that was refused, or that ended its session. None of its
// operations took effect.
v1::BatchError Refusal(const absl::Status& status,
                       std::optional<int> op = std::nullopt);

// The error of a batch whose operations before `op` took effect.
v1::BatchError StoppedAt(int op, const absl::Status& status);

absl::Status ToStatus(const v1::BatchError& error);

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_ERRORS_H_
