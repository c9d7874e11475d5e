#ifndef FARSHORE_PROTOCOL_END_REASONS_H_
#define FARSHORE_PROTOCOL_END_REASONS_H_

#include <string_view>

namespace farshore {

// The `end_reason` of a session that its client closed, on every server.
inline constexpr std::string_view kClosedByClient = "it was closed";

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_END_REASONS_H_
