#ifndef FARSHORE_SERVICES_SECURITY_ACCESS_FILE_H_
#define FARSHORE_SERVICES_SECURITY_ACCESS_FILE_H_

// The file of a cluster's tokens and quotas: an Access as JSON.

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "farshore/internal/v1/access.pb.h"

namespace farshore {

absl::StatusOr<internal::v1::Access> ReadAccess(
    const std::filesystem::path& file);

// Reads the file, or starts empty if there is none, and replaces it atomically
// if `edit` succeeds. A lock serializes concurrent edits.
absl::Status EditAccess(
    const std::filesystem::path& file,
    absl::FunctionRef<absl::Status(internal::v1::Access&)> edit);

// Adds a token with the role, tenant and note of `wanted`. Returns the secret;
// only its hash is stored.
std::string IssueToken(internal::v1::Token wanted,
                       internal::v1::Access& access);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SECURITY_ACCESS_FILE_H_
