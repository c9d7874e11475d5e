#include "cli/jobfile/formats/stream.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace farshore::cli {

ByteStream ByteStream::Of(std::string bytes) {
  ByteStream stream(bytes.size(), nullptr);
  stream.held_ = std::move(bytes);
  return stream;
}

ByteStream ByteStream::Of(UniqueFd file, uint64_t size) {
  return {size, [file = std::move(file)](std::span<char> into) {
            return ReadUpTo(file.get(), into);
          }};
}

absl::StatusOr<std::string> ByteStream::Take(uint64_t most) {
  const size_t size = std::min(most, left_);
  left_ -= size;
  if (!read_) {
    if (size == held_.size()) return std::exchange(held_, {});
    return held_.substr(held_.size() - left_ - size, size);
  }
  std::string bytes(size, '\0');
  ABSL_ASSIGN_OR_RETURN(const size_t count, read_(bytes));
  if (count < size) return FormatError("the file is cut off");
  return bytes;
}

ArrayStream ArrayStream::Of(Array array) {
  return {std::move(array.layout), ByteStream::Of(std::move(array.data))};
}

absl::StatusOr<Array> ArrayStream::ReadAll() && {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, data.Take(data.left()));
  return Array{std::move(layout), std::move(bytes)};
}

absl::StatusOr<size_t> ChooseArray(std::span<const std::string> names,
                                   std::string_view key) {
  if (names.empty()) return FormatError("it has no arrays");
  if (key.empty() && names.size() == 1) return 0;
  const auto found = std::ranges::find(names, key);
  if (found != names.end()) return found - names.begin();
  constexpr size_t kMostShown = 20;
  return FormatError(
      key.empty() ? R"(it has several arrays, so choose one with "key")"
                  : "it has no array " + Quoted(key),
      "; there are ",
      absl::StrJoin(names.first(std::min(names.size(), kMostShown)), ", ",
                    [](std::string* out, const std::string& name) {
                      *out += Quoted(name);
                    }),
      names.size() > kMostShown ? " and more" : "");
}

}  // namespace farshore::cli
