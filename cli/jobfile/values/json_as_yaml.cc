#include "cli/jobfile/values/json_as_yaml.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/text.h"

namespace farshore::cli {

namespace {

constexpr size_t kEscapeBytes = 6;

// The code unit of the \uXXXX at `text[at]`, or 0.
uint32_t CodeUnitAt(std::string_view text, size_t at) {
  uint32_t unit = 0;
  return at + kEscapeBytes <= text.size() && text.substr(at, 2) == "\\u" &&
                 absl::SimpleHexAtoi(text.substr(at + 2, 4), &unit)
             ? unit
             : 0;
}

}  // namespace

bool LooksLikeJson(std::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(WithoutByteOrderMark(text));
  return absl::ConsumePrefix(&text, "{") &&
         absl::StripLeadingAsciiWhitespace(text).starts_with('"');
}

std::string JsonAsYaml(std::string_view json) {
  std::string yaml;
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (in_string && c == '\\') {
      const uint32_t high = CodeUnitAt(json, i) - 0xD800;
      const uint32_t low = CodeUnitAt(json, i + kEscapeBytes) - 0xDC00;
      if (high < 0x400 && low < 0x400) {
        absl::StrAppendFormat(&yaml, "\\U%08X", 0x10000 + (high << 10) + low);
        i += (2 * kEscapeBytes) - 1;
      } else {
        yaml += json.substr(i++, 2);
      }
    } else if (!in_string && c == ':') {
      yaml.insert(std::min(yaml.find_last_not_of(" \r\n") + 1, yaml.size()), 1,
                  c);
    } else {
      in_string ^= c == '"';
      yaml += !in_string && c == '\t' ? ' ' : c;
    }
  }
  return yaml;
}

}  // namespace farshore::cli
