#ifndef FARSHORE_SERVICES_SECURITY_AUTHENTICATOR_H_
#define FARSHORE_SERVICES_SECURITY_AUTHENTICATOR_H_

#include <grpcpp/server_context.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/hash/digest.h"
#include "farshore/internal/v1/access.pb.h"
#include "farshore/v1/owner.pb.h"
#include "protocol/tenant.h"
#include "rpc/rpc.h"

namespace farshore {

inline constexpr char kAuthorizationKey[] = "authorization";

// A bit mask of the roles below.
using Roles = uint8_t;
inline constexpr Roles kUserRole = 1;
inline constexpr Roles kAdminRole = 2;
inline constexpr Roles kWorkerRole = 4;
// On a worker: the scheduler that the worker has joined.
inline constexpr Roles kSchedulerRole = 8;
inline constexpr Roles kClientRoles = kUserRole | kAdminRole;
inline constexpr Roles kAllRoles = kClientRoles | kWorkerRole | kSchedulerRole;

struct Caller {
  bool Is(Roles any) const { return (roles & any) != 0; }
  // Names the caller to the clients whose work it stops.
  std::string_view Title() const {
    return Is(kAdminRole) ? "an admin" : "a user of its tenant";
  }
  bool operator==(const Caller&) const = default;

  Roles roles = 0;
  Tenant tenant;
  // The hash of its token. Unset without tokens.
  Digest token;
};

// The roles that may list only their own tenant's objects, or else all.
inline Roles RolesToList(bool all_tenants) {
  return all_tenants ? kAdminRole : kClientRoles;
}

// The token in an Authorization header of the Bearer scheme, or nothing.
std::string_view BearerToken(std::string_view header);

// Identifies a server's callers by their tokens. Thread-safe.
class Authenticator {
 public:
  // An authenticated call's caller. While the pass lives, revoking the token
  // cancels the call.
  using Pass = std::shared_ptr<const Caller>;

  // Unless `guarded`, every caller has all roles, in the default tenant.
  explicit Authenticator(bool guarded) : guarded_(guarded) {}

  bool guarded() const { return guarded_; }

  // Unauthenticated for an unknown token, and PermissionDenied for a role
  // outside `allowed`.
  absl::StatusOr<Caller> Identify(std::string_view token, Roles allowed);
  // The authenticator and `call` must outlive the pass.
  absl::StatusOr<Pass> Admit(grpc::ServerContext& call,
                             Roles allowed = kClientRoles);

  // Describes the caller of `call` for people.
  v1::Owner OwnerOf(const Caller& caller, const grpc::ServerContext& call);
  // Such as "token 3fa2 from 192.0.2.1".
  std::string LogNameOf(const Caller& caller, const grpc::ServerContext& call);
  // Whether the caller's token has gone, or changed its role or its tenant.
  bool IsRevoked(const Caller& caller);

  // Replaces the tokens and the quotas.
  void Update(const internal::v1::Access& access);
  // Gives kSchedulerRole to callers that present `secret`. Update keeps this.
  void TrustScheduler(std::string_view secret);

  // A hash of the tokens, so that a worker and its scheduler can compare sets.
  std::string version();
  // The tokens to send to workers, without notes and quotas.
  internal::v1::Access Tokens();
  internal::v1::Quota QuotaOf(const Tenant& tenant);
  google::protobuf::Map<std::string, internal::v1::Quota> Quotas();
  uint64_t refusals() const { return refusals_; }

 private:
  struct KnownToken {
    Caller caller;
    std::string id;
    std::string note;
  };

  std::optional<Caller> Find(const Digest& token) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  absl::StatusOr<Caller> Check(const Digest& token, Roles allowed)
      ABSL_SHARED_LOCKS_REQUIRED(mu_);

  const bool guarded_;
  const Pass anyone_ = std::make_shared<Caller>(kAllRoles, kDefaultTenant);
  std::atomic<uint64_t> refusals_ = 0;
  absl::Mutex mu_;
  internal::v1::Access tokens_ ABSL_GUARDED_BY(mu_);
  std::string version_ ABSL_GUARDED_BY(mu_);
  google::protobuf::Map<std::string, internal::v1::Quota> quotas_
      ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<Digest, KnownToken> known_ ABSL_GUARDED_BY(mu_);
  std::optional<Digest> scheduler_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<grpc::ServerContext*, Caller> calls_ ABSL_GUARDED_BY(mu_);
};

// Begins a gRPC handler: declares `name` as the call's Pass, or returns the
// refusal.
#define FARSHORE_ADMIT(name, authenticator, ...)        \
  ABSL_ASSIGN_OR_RETURN(const Authenticator::Pass name, \
                        (authenticator).Admit(__VA_ARGS__), ToGrpc(_))

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SECURITY_AUTHENTICATOR_H_
