#include "common/names.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace farshore {
namespace {

// `buf lint` ensures that each enum starts with PREFIX_UNSPECIFIED.
std::string_view PrefixOf(const google::protobuf::EnumDescriptor& type) {
  return absl::StripSuffix(type.value(0)->name(), "UNSPECIFIED");
}

}  // namespace

std::string NameIn(const google::protobuf::EnumDescriptor& type, int number) {
  const auto* value = type.FindValueByNumber(number);
  if (!value) return absl::StrCat("number ", number);
  return absl::AsciiStrToLower(
      absl::StripPrefix(value->name(), PrefixOf(type)));
}

std::optional<int> NumberIn(const google::protobuf::EnumDescriptor& type,
                            std::string_view name) {
  const auto* value = type.FindValueByName(
      absl::StrCat(PrefixOf(type), absl::AsciiStrToUpper(name)));
  if (!value || value->number() == 0) return std::nullopt;
  return value->number();
}

}  // namespace farshore
