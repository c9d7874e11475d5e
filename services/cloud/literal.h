#ifndef FARSHORE_SERVICES_CLOUD_LITERAL_H_
#define FARSHORE_SERVICES_CLOUD_LITERAL_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace farshore::cloud {

// A Python literal, or a call such as Name(keyword=literal). Its string views
// point into the parsed text.
struct Literal {
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInteger,
    kString,
    kSequence,
    kCall
  };

  Kind kind = Kind::kNone;
  // The value of a bool or an integer.
  int64_t number = 0;
  // A string's characters, or a call's name.
  std::string_view text;
  // A tuple's or a list's items, or a call's arguments.
  std::vector<Literal> items;
  // The keyword, if this is an argument of a call.
  std::string_view keyword;
};

// Reads a list, and passes each item to `take`, whose error stops it. Nothing
// is evaluated. InvalidArgument, with the byte offset, for anything but
// literals, or past kMaxCloudDepth or kMaxCloudValues.
absl::Status ParseLiteralList(
    std::string_view text,
    absl::FunctionRef<absl::Status(const Literal&)> take);

}  // namespace farshore::cloud

#endif  // FARSHORE_SERVICES_CLOUD_LITERAL_H_
