#ifndef FARSHORE_PROTOCOL_VERSION_H_
#define FARSHORE_PROTOCOL_VERSION_H_

#include <cstdint>
#include <string_view>

namespace farshore {

// This build's release number, such as "0.3.0".
std::string_view Version();

// Starts the error for a request from a later release. Clients match on this
// text, so every release must keep it.
inline constexpr std::string_view kUnknownToServer =
    "the request has a field or value that this server does not know";

// Workers and their scheduler must agree on this number. Release 0.2.0 has 1.
inline constexpr uint32_t kClusterProtocol = 2;
}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_VERSION_H_
