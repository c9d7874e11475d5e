#include "protocol/errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore {
namespace {

constexpr std::string_view kReasonPayload = "farshore.v1.ErrorReason";

}  // namespace

absl::Status WithReason(absl::Status status, v1::ErrorReason reason) {
  status.SetPayload(kReasonPayload, absl::Cord(v1::ErrorReason_Name(reason)));
  return status;
}

v1::ErrorReason ReasonOf(const absl::Status& status) {
  v1::ErrorReason reason = v1::ERROR_REASON_UNSPECIFIED;
  const std::optional<absl::Cord> name = status.GetPayload(kReasonPayload);
  return name && v1::ErrorReason_Parse(std::string(*name), &reason)
             ? reason
             : v1::ERROR_REASON_UNSPECIFIED;
}

absl::StatusCode CodeOf(v1::ErrorReason reason) {
  switch (reason) {
    case v1::ERROR_REASON_INVALID_REQUEST:
    case v1::ERROR_REASON_LIMIT_EXCEEDED:
    case v1::ERROR_REASON_COMPILE_FAILED:
    case v1::ERROR_REASON_BAD_ARGUMENTS:
      return absl::StatusCode::kInvalidArgument;
    case v1::ERROR_REASON_UNKNOWN_HANDLE:
      return absl::StatusCode::kNotFound;
    case v1::ERROR_REASON_HANDLE_IN_USE:
      return absl::StatusCode::kAlreadyExists;
    case v1::ERROR_REASON_OUT_OF_RANGE:
      return absl::StatusCode::kOutOfRange;
    case v1::ERROR_REASON_MISSING_BLOBS:
    case v1::ERROR_REASON_SKIPPED:
    case v1::ERROR_REASON_OUT_OF_SEQUENCE:
    case v1::ERROR_REASON_SESSION_ENDED:
      return absl::StatusCode::kFailedPrecondition;
    case v1::ERROR_REASON_OUT_OF_MEMORY:
      return absl::StatusCode::kResourceExhausted;
    case v1::ERROR_REASON_DEVICE_FAULT:
      return absl::StatusCode::kAborted;
    case v1::ERROR_REASON_TIMEOUT:
      return absl::StatusCode::kDeadlineExceeded;
    case v1::ERROR_REASON_DATA_LOSS:
      return absl::StatusCode::kDataLoss;
    default:
      return absl::StatusCode::kUnknown;
  }
}

absl::Status Moved() {
  return absl::UnavailableError(
      "MOVED: the session is going to another worker; call LocateSession on "
      "the scheduler");
}

bool IsMoved(const absl::Status& status) {
  return absl::IsUnavailable(status) && status.message().starts_with("MOVED");
}

absl::Status NamingSourceFile(const absl::Status& status,
                              std::string_view file) {
  if (ReasonOf(status) != v1::ERROR_REASON_COMPILE_FAILED) return status;
  return Failure(
      v1::ERROR_REASON_COMPILE_FAILED,
      absl::StrReplaceAll(status.message(), {{"program.cu", file},
                                             {"program.comp", file},
                                             {"program.wgsl", file}}));
}

v1::BatchError Refusal(const absl::Status& status, std::optional<int> op) {
  v1::BatchError error;
  error.set_code(status.raw_code());
  error.set_reason(ReasonOf(status));
  error.set_message(CleanText(status.message(), kMaxErrorBytes));
  if (op) error.set_op(*op);
  error.set_session_alive(error.reason() != v1::ERROR_REASON_DEVICE_FAULT &&
                          error.reason() != v1::ERROR_REASON_TIMEOUT &&
                          error.reason() != v1::ERROR_REASON_DATA_LOSS &&
                          error.reason() != v1::ERROR_REASON_SESSION_ENDED);
  return error;
}

v1::BatchError StoppedAt(int op, const absl::Status& status) {
  v1::BatchError error = Refusal(status, op);
  error.set_completed_ops(op);
  return error;
}

absl::Status ToStatus(const v1::BatchError& error) {
  const auto code = error.code() == 0
                        ? absl::StatusCode::kUnknown
                        : static_cast<absl::StatusCode>(error.code());
  return WithReason({code, error.message()}, error.reason());
}

}  // namespace farshore
