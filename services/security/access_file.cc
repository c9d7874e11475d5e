#include "services/security/access_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/clock.h"
#include "common/hash/digest.h"
#include "common/hash/random.h"
#include "common/os/file.h"
#include "common/text.h"
#include "google/protobuf/json/json.h"
#include "protocol/errors.h"
#include "protocol/tenant.h"

namespace farshore {
namespace {

constexpr uint32_t kAccessFormat = 1;

absl::Status CheckTenantName(const std::string& name) {
  if (IsValidTenant(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(name),
      " is not a tenant's name, which has up to 63 of a-z, 0-9 and -"));
}

absl::Status CheckToken(const internal::v1::Token& token) {
  if (!Digest::Parse(token.sha256()).ok()) {
    return absl::InvalidArgumentError(
        "its sha256 is not 64 lower-case hex digits");
  }
  switch (token.role()) {
    case internal::v1::ROLE_USER:
    case internal::v1::ROLE_ADMIN:
      return CheckTenantName(token.tenant());
    case internal::v1::ROLE_WORKER:
      return token.tenant().empty()
                 ? absl::OkStatus()
                 : absl::InvalidArgumentError(
                       "a worker serves all tenants, and belongs to none");
    default:
      return absl::InvalidArgumentError("it has no role");
  }
}

absl::Status CheckAccess(const internal::v1::Access& access) {
  if (access.format() != kAccessFormat) {
    return absl::InvalidArgumentError(
        absl::StrCat("its format is ", access.format(),
                     ", and this release reads format ", kAccessFormat));
  }
  std::set<std::string_view> digests;
  for (const internal::v1::Token& token : access.tokens()) {
    const std::string name = "token " + Quoted(token.id());
    ABSL_RETURN_IF_ERROR(InContext(name, CheckToken(token)));
    if (!digests.insert(token.sha256()).second)
      return absl::InvalidArgumentError(name + " is there twice");
  }
  for (const auto& [tenant, quota] : access.quotas())
    ABSL_RETURN_IF_ERROR(CheckTenantName(tenant));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<internal::v1::Access> ReadAccess(
    const std::filesystem::path& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  internal::v1::Access access;
  absl::Status status = google::protobuf::json::JsonStringToMessage(
      WithoutByteOrderMark(text), &access);
  if (status.ok()) status = CheckAccess(access);
  ABSL_RETURN_IF_ERROR(InContext(file.native(), status));
  return access;
}

absl::Status EditAccess(
    const std::filesystem::path& file,
    absl::FunctionRef<absl::Status(internal::v1::Access&)> edit) {
  // The file itself is replaced, so the lock is on its folder.
  const std::filesystem::path folder =
      std::filesystem::absolute(file).parent_path();
  ABSL_ASSIGN_OR_RETURN(const UniqueFd lock, OpenFile(folder, O_RDONLY));
  if (flock(lock.get(), LOCK_EX) != 0)
    return absl::ErrnoToStatus(errno, "cannot lock " + folder.native());

  internal::v1::Access access;
  access.set_format(kAccessFormat);
  if (std::filesystem::exists(file)) {
    ABSL_ASSIGN_OR_RETURN(access, ReadAccess(file));
  }
  ABSL_RETURN_IF_ERROR(edit(access));
  ABSL_RETURN_IF_ERROR(CheckAccess(access));
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(
      access, &json, {.add_whitespace = true}));
  // A power cut must not bring a revoked token back.
  ABSL_RETURN_IF_ERROR(WriteFile(
      std::filesystem::weakly_canonical(file), [&](int fd) -> absl::Status {
        if (struct stat old{}; stat(file.c_str(), &old) == 0 &&
                               fchmod(fd, old.st_mode & ALLPERMS) != 0) {
          return absl::ErrnoToStatus(errno, file.native());
        }
        ABSL_RETURN_IF_ERROR(WriteAll(fd, json));
        return fsync(fd) == 0 ? absl::OkStatus()
                              : absl::ErrnoToStatus(errno, file.native());
      }));
  return SyncDirectory(folder);
}

std::string IssueToken(internal::v1::Token wanted,
                       internal::v1::Access& access) {
  std::string text = "fs_" + RandomHex(32);
  wanted.set_id(RandomHex(4));
  wanted.set_sha256(Digest::Of(text).Hex());
  *wanted.mutable_create_time() =
      ToTimestamp(absl::FromTimeT(absl::ToTimeT(absl::Now())));
  *access.add_tokens() = std::move(wanted);
  return text;
}

}  // namespace farshore
