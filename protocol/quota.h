#ifndef FARSHORE_PROTOCOL_QUOTA_H_
#define FARSHORE_PROTOCOL_QUOTA_H_

#include <functional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "farshore/internal/v1/access.pb.h"
#include "protocol/tenant.h"

namespace farshore {

// Returns a tenant's current limits. Must be quick and thread-safe.
using Quotas = std::function<internal::v1::Quota(const Tenant&)>;

inline internal::v1::Quota NoQuota(const Tenant& /*tenant*/) { return {}; }

inline constexpr std::string_view kOverQuota = "over the quota of ";

template <typename... Parts>
absl::Status OverQuota(const Tenant& tenant, std::string_view limit,
                       const Parts&... advice) {
  return absl::ResourceExhaustedError(
      absl::StrCat(kOverQuota, limit, " for tenant ", tenant, ": ", advice...));
}

inline bool IsOverQuota(const absl::Status& status) {
  return absl::IsResourceExhausted(status) &&
         absl::StartsWith(status.message(), kOverQuota);
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_QUOTA_H_
