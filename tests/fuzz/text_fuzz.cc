// The small parsers, and what quotes their input in errors. Each gets all of
// the input.

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "common/hash/digest.h"
#include "common/text.h"
#include "rpc/address.h"
#include "tests/fuzz/fuzz.h"
#include "utf8_validity.h"
#include "worker/session/exports.h"

namespace farshore::fuzz {
namespace {

// These errors go into protobuf strings.
void CheckSendableRefusal(const absl::Status& status) {
  CheckRefusal(status);
  ABSL_CHECK(utf8_range::IsStructurallyValid(status.message())) << status;
}

void TryAddress(std::string_view input) {
  const absl::StatusOr<Address> address = Address::Parse(input);
  if (!address.ok()) return CheckSendableRefusal(address.status());
  const Address again = Address::Parse(address->ToString()).value();
  ABSL_CHECK(again.host == address->host && again.port == address->port);
  ABSL_CHECK(!address->loopback() || address->host.starts_with("127.") ||
             address->host == "localhost" || address->host == "[::1]");
}

void TryDigest(std::string_view input) {
  const absl::StatusOr<Digest> digest = Digest::Parse(input);
  if (!digest.ok()) return CheckSendableRefusal(digest.status());
  ABSL_CHECK_EQ(digest->Hex(), input);
}

void TryTicket(std::string_view input) {
  const absl::StatusOr<Ticket> ticket = Ticket::Parse(input);
  if (!ticket.ok()) return CheckSendableRefusal(ticket.status());
  const std::string session = absl::StrCat(ticket->session_id, ".");
  ABSL_CHECK(input.starts_with(session));
  ABSL_CHECK_EQ(
      Ticket::Parse(absl::StrCat(session, ticket->size, ".x")).value().size,
      ticket->size);
}

void TryCleanText(std::string_view input) {
  constexpr size_t kMaxBytes = 32;
  const std::string clean = CleanText(input, kMaxBytes);
  ABSL_CHECK(clean.size() <= kMaxBytes &&
             utf8_range::IsStructurallyValid(clean));
  ABSL_CHECK(clean == input || input.size() > kMaxBytes ||
             !utf8_range::IsStructurallyValid(input));
}

}  // namespace

std::vector<std::string> Seeds() {
  return {kDefaultAddress,    "[::1]:65535",
          "localhost:0",      Digest::Of("a").Hex(),
          "5e55.4096.5ec2e7", "caf\xC3\xA9 \xF0\x9F\x8C\x8A"};
}

void Run(std::string_view input) {
  TryAddress(input);
  TryDigest(input);
  TryTicket(input);
  TryCleanText(input);
}

}  // namespace farshore::fuzz
