#include "rpc/credentials.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "common/text.h"

namespace farshore {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// The error leaves `text` out, since it may contain a secret.
absl::StatusOr<std::string> ParseToken(std::string_view text,
                                       std::string_view origin) {
  text = absl::StripAsciiWhitespace(WithoutByteOrderMark(text));
  if (text.empty() || !std::ranges::all_of(text, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(absl::StrCat(
        origin, " does not hold a token, which is one word of ASCII"));
  }
  return std::string(text);
}

}  // namespace

absl::StatusOr<std::string> ReadToken(const std::filesystem::path& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  return ParseToken(text, file.native());
}

absl::StatusOr<std::string> ReadAuthorities(const std::filesystem::path& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  if (!absl::StrContains(text, "-----BEGIN CERTIFICATE-----")) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.native(), " has no certificate in PEM form"));
  }
  return std::string(WithoutByteOrderMark(text));
}

absl::StatusOr<Credentials> Credentials::Load(
    const std::filesystem::path& token_file,
    const std::filesystem::path& ca_file) {
  Credentials loaded;
  if (!token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(loaded.token, ReadToken(token_file));
  } else if (const std::string text = Variable("FARSHORE_TOKEN");
             !text.empty()) {
    ABSL_ASSIGN_OR_RETURN(loaded.token, ParseToken(text, "FARSHORE_TOKEN"));
  } else if (const std::string file = Variable("FARSHORE_TOKEN_FILE");
             !file.empty()) {
    ABSL_ASSIGN_OR_RETURN(loaded.token, ReadToken(file));
  }
  if (const std::string file =
          ca_file.empty() ? Variable("FARSHORE_CA") : ca_file.native();
      !file.empty()) {
    ABSL_ASSIGN_OR_RETURN(loaded.authorities, ReadAuthorities(file));
  }
  return loaded;
}

}  // namespace farshore
