#ifndef FARSHORE_COMMON_STATUS_H_
#define FARSHORE_COMMON_STATUS_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace farshore {

// Prefixes an error's message with "`context`: ". Keeps the code and payloads.
inline absl::Status InContext(std::string_view context,
                              const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status result(status.code(),
                      absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload([&](std::string_view key, const absl::Cord& value) {
    result.SetPayload(key, value);
  });
  return result;
}

}  // namespace farshore

#endif  // FARSHORE_COMMON_STATUS_H_
