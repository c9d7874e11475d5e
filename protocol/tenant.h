#ifndef FARSHORE_PROTOCOL_TENANT_H_
#define FARSHORE_PROTOCOL_TENANT_H_

#include <string>
#include <string_view>

namespace farshore {

// The owner of blobs, caches and sessions. A tenant's name is safe as a file
// name: lower-case letters, digits and '-'.
using Tenant = std::string;

// Without tokens, everything belongs to this tenant.
inline constexpr char kDefaultTenant[] = "default";

inline bool IsValidTenant(std::string_view name) {
  return !name.empty() && name.size() <= 63 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
             std::string_view::npos;
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_TENANT_H_
