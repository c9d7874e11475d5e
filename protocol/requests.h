#ifndef FARSHORE_PROTOCOL_REQUESTS_H_
#define FARSHORE_PROTOCOL_REQUESTS_H_

// Checks that the servers' calls share.

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "farshore/v1/device_service.pb.h"
#include "protocol/limits.h"
#include "protocol/version.h"

namespace farshore {

// Refuses a request with unknown fields, as from a later release. Ignoring them
// would silently drop something that the client asked for.
inline absl::Status CheckAllKnown(bool known) {
  if (known) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(kUnknownToServer, " (release ", Version(), ")"));
}

inline absl::Status CheckRequestId(std::string_view id) {
  if (id.size() <= kMaxRequestIdBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("request_id is longer than ", kMaxRequestIdBytes, " bytes"));
}

inline absl::Status CheckReason(std::string_view reason) {
  if (reason.size() <= kMaxReasonBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("reason is longer than ", kMaxReasonBytes, " bytes"));
}

// Refuses a request's `field` unless it is from `least` to kMaxDuration.
inline absl::StatusOr<absl::Duration> CheckedDuration(
    std::string_view field, const google::protobuf::Duration& duration,
    absl::Duration least) {
  const absl::Duration value = FromProto(duration);
  if (value < least || value > kMaxDuration) {
    return absl::InvalidArgumentError(absl::StrCat(field, " is ", value,
                                                   ", but must be from ", least,
                                                   " to ", kMaxDuration));
  }
  return value;
}

inline int PageSize(uint32_t asked) {
  return static_cast<int>(asked == 0 ? kMaxPageSize
                                     : std::min(asked, kMaxPageSize));
}

// Whether a session that falls silent is kept as a checkpoint.
inline bool MayPark(const v1::OpenSessionRequest& request) {
  return (request.park() || !request.has_park()) && !request.pinned();
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_REQUESTS_H_
