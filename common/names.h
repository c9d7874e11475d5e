#ifndef FARSHORE_COMMON_NAMES_H_
#define FARSHORE_COMMON_NAMES_H_

// The contract's enums as flags, job files and errors spell them: API_CUDA is
// "cuda", and JOB_STATE_TIMED_OUT is "timed_out".

#include <optional>
#include <string>
#include <string_view>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/generated_enum_reflection.h"

namespace farshore {

template <typename T>
concept ProtoEnum = google::protobuf::is_proto_enum<T>::value;

std::string NameIn(const google::protobuf::EnumDescriptor& type, int number);
std::optional<int> NumberIn(const google::protobuf::EnumDescriptor& type,
                            std::string_view name);

// "number 99" for a value that this release does not know.
template <ProtoEnum Enum>
std::string NameOf(Enum value) {
  return NameIn(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// The inverse of NameOf, ignoring case. Never returns the unspecified value.
template <ProtoEnum Enum>
std::optional<Enum> ValueNamed(std::string_view name) {
  const std::optional<int> number =
      NumberIn(*google::protobuf::GetEnumDescriptor<Enum>(), name);
  return number ? std::optional(static_cast<Enum>(*number)) : std::nullopt;
}

}  // namespace farshore

#endif  // FARSHORE_COMMON_NAMES_H_
