#include "services/security/authenticator.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"

namespace farshore {
namespace {

Roles RolesOf(internal::v1::Role role) {
  switch (role) {
    case internal::v1::ROLE_USER:
      return kUserRole;
    case internal::v1::ROLE_ADMIN:
      return kAdminRole;
    case internal::v1::ROLE_WORKER:
      return kWorkerRole;
    default:
      return 0;
  }
}

// Names the first role in `roles`: user, admin, worker, scheduler.
std::string_view RoleName(Roles roles) {
  if (roles & kUserRole) return "a user";
  if (roles & kAdminRole) return "an admin";
  return roles & kWorkerRole ? "a worker" : "the scheduler";
}

// gRPC names a peer as "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000".
std::string IpAddressIn(std::string_view peer) {
  peer.remove_prefix(peer.find(':') + 1);
  return absl::StrReplaceAll(peer.substr(0, peer.rfind(':')),
                             {{"%5B", ""}, {"%5D", ""}, {"%25", "%"}});
}

}  // namespace

std::string_view BearerToken(std::string_view header) {
  constexpr std::string_view kScheme = "Bearer ";
  return absl::StartsWithIgnoreCase(header, kScheme)
             ? absl::StripAsciiWhitespace(header.substr(kScheme.size()))
             : "";
}

std::optional<Caller> Authenticator::Find(const Digest& token) const {
  if (token == scheduler_)
    return Caller{.roles = kSchedulerRole, .token = token};
  const auto it = known_.find(token);
  return it == known_.end() ? std::nullopt : std::optional(it->second.caller);
}

absl::StatusOr<Caller> Authenticator::Check(const Digest& token,
                                            Roles allowed) {
  const bool shown = token != Digest();
  std::optional<Caller> caller = shown ? Find(token) : std::nullopt;
  if (caller && caller->Is(allowed)) return *std::move(caller);
  ++refusals_;
  if (!caller) {
    return absl::UnauthenticatedError(
        shown ? "the token is unknown, or has been revoked"
              : "this server needs a token; set FARSHORE_TOKEN, or send "
                "\"authorization: Bearer TOKEN\"");
  }
  return absl::PermissionDeniedError(
      absl::StrCat("this is for ", RoleName(allowed),
                   ", and the token is that of ", RoleName(caller->roles)));
}

absl::StatusOr<Caller> Authenticator::Identify(std::string_view token,
                                               Roles allowed) {
  if (!guarded_) return *anyone_;
  const Digest digest = Digest::Of(token);
  const absl::ReaderMutexLock lock(mu_);
  return Check(digest, allowed);
}

absl::StatusOr<Authenticator::Pass> Authenticator::Admit(
    grpc::ServerContext& call, Roles allowed) {
  if (!guarded_) return anyone_;
  const auto& metadata = call.client_metadata();
  const auto header = metadata.find(kAuthorizationKey);
  const Digest token = header == metadata.end()
                           ? Digest()
                           : Digest::Of(BearerToken({header->second.data(),
                                                     header->second.size()}));

  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(Caller caller, Check(token, allowed));
  calls_[&call] = caller;
  return Pass(new Caller(std::move(caller)),
              [this, &call](const Caller* ended) {
                const std::unique_ptr<const Caller> owned(ended);
                const absl::MutexLock leaving(mu_);
                calls_.erase(&call);
              });
}

v1::Owner Authenticator::OwnerOf(const Caller& caller,
                                 const grpc::ServerContext& call) {
  constexpr size_t kMaxTextBytes = 255;
  v1::Owner owner;
  owner.set_address(CleanText(IpAddressIn(call.peer()), kMaxTextBytes));
  const auto& metadata = call.client_metadata();
  if (const auto host = metadata.find(kHostKey); host != metadata.end()) {
    owner.set_host(
        CleanText({host->second.data(), host->second.size()}, kMaxTextBytes));
  }
  const absl::ReaderMutexLock lock(mu_);
  if (const auto it = known_.find(caller.token); it != known_.end()) {
    owner.set_token_id(it->second.id);
    owner.set_token_note(CleanText(it->second.note, kMaxTextBytes));
  }
  return owner;
}

std::string Authenticator::LogNameOf(const Caller& caller,
                                     const grpc::ServerContext& call) {
  const v1::Owner owner = OwnerOf(caller, call);
  return absl::StrCat(guarded_ ? "token " : "a client", owner.token_id(),
                      " from ", owner.address());
}

bool Authenticator::IsRevoked(const Caller& caller) {
  const absl::ReaderMutexLock lock(mu_);
  return guarded_ && Find(caller.token) != caller;
}

void Authenticator::Update(const internal::v1::Access& access) {
  internal::v1::Access tokens;
  absl::flat_hash_map<Digest, KnownToken> known;
  for (const internal::v1::Token& token : access.tokens()) {
    const absl::StatusOr<Digest> digest = Digest::Parse(token.sha256());
    if (!digest.ok()) continue;
    known[*digest] = {{RolesOf(token.role()), token.tenant(), *digest},
                      token.id(),
                      token.note()};
    (*tokens.add_tokens() = token).clear_note();
  }
  const absl::MutexLock lock(mu_);
  version_ = Digest::Of(tokens.SerializeAsString()).Hex();
  tokens_ = std::move(tokens);
  known_ = std::move(known);
  quotas_ = access.quotas();
  for (const auto& [call, caller] : calls_) {
    if (Find(caller.token) != caller) call->TryCancel();
  }
}

void Authenticator::TrustScheduler(std::string_view secret) {
  const absl::MutexLock lock(mu_);
  scheduler_ = Digest::Of(secret);
}

std::string Authenticator::version() {
  const absl::ReaderMutexLock lock(mu_);
  return version_;
}

internal::v1::Access Authenticator::Tokens() {
  const absl::ReaderMutexLock lock(mu_);
  return tokens_;
}

internal::v1::Quota Authenticator::QuotaOf(const Tenant& tenant) {
  const absl::ReaderMutexLock lock(mu_);
  const auto it = quotas_.find(tenant);
  return it == quotas_.end() ? internal::v1::Quota() : it->second;
}

google::protobuf::Map<std::string, internal::v1::Quota>
Authenticator::Quotas() {
  const absl::ReaderMutexLock lock(mu_);
  return quotas_;
}

}  // namespace farshore
