#include "protocol/manifest.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"

namespace farshore {
namespace {

constexpr std::string_view kHeader = "farshore-manifest 1";

}  // namespace

std::string FormatManifest(std::span<const Chunk> chunks) {
  std::string text = absl::StrCat(kHeader, "\n");
  for (const Chunk& chunk : chunks) {
    absl::StrAppend(&text, chunk.digest.Hex(), " ", chunk.size, "\n");
  }
  return text;
}

absl::StatusOr<std::vector<Chunk>> ParseManifest(std::string_view text) {
  if (!absl::ConsumePrefix(&text, absl::StrCat(kHeader, "\n"))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "not a manifest: its first line is not \"", kHeader, "\""));
  }
  std::vector<Chunk> chunks;
  if (text.empty()) return chunks;
  if (!absl::ConsumeSuffix(&text, "\n")) {
    return absl::InvalidArgumentError(
        "the manifest is cut off: its last line has no end");
  }
  uint64_t total = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<std::string_view, std::string_view> fields =
        absl::StrSplit(line, absl::MaxSplits(' ', 1));
    const absl::StatusOr<Digest> digest = Digest::Parse(fields.first);
    uint64_t size = 0;
    if (!digest.ok() || !absl::SimpleAtoi(fields.second, &size) ||
        __builtin_add_overflow(total, size, &total)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", chunks.size() + 2,
          " of the manifest is not a digest and a size: ", Quoted(line)));
    }
    chunks.push_back({*digest, size});
  }
  return chunks;
}

uint64_t TotalSize(std::span<const Chunk> chunks) {
  uint64_t total = 0;
  for (const Chunk& chunk : chunks) total += chunk.size;
  return total;
}

std::vector<uint64_t> ChunkOffsets(std::span<const Chunk> chunks) {
  std::vector<uint64_t> offsets = {0};
  for (const Chunk& chunk : chunks) {
    offsets.push_back(offsets.back() + chunk.size);
  }
  return offsets;
}

}  // namespace farshore
