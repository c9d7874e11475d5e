#ifndef FARSHORE_PROTOCOL_END_REASONS_H_
#define FARSHORE_PROTOCOL_END_REASONS_H_

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace farshore {

// The `end_reason` of a session that its client closed, on every server.
inline constexpr std::string_view kClosedByClient = "it was closed";

// Starts the `end_reason` of a session that TerminateSession ended. The catalog
// has this text, so it must not change.
inline constexpr std::string_view kTerminatedBy = "it was closed by ";

inline bool WasTerminated(std::string_view end_reason) {
  return end_reason.starts_with(kTerminatedBy);
}

// Whether a session ended because somebody asked for that.
inline bool WasClosed(std::string_view end_reason) {
  return end_reason == kClosedByClient || WasTerminated(end_reason);
}

inline std::string SilentFor(absl::Duration lease) {
  return absl::StrCat("it was silent for its lease of ", lease);
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_END_REASONS_H_
