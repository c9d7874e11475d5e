#include "absl/log/absl_check.h"
#include "protocol/manifest.h"
#include "tests/fuzz/fuzz.h"

namespace farshore::fuzz {

std::vector<std::string> Seeds() {
  const Chunk small{Digest::Of("a"), 1};
  const Chunk half{Digest::Of("b"), UINT64_MAX / 2};
  return {FormatManifest({}), FormatManifest({{small}}),
          FormatManifest({{half, small, half}})};
}

void Run(std::string_view input) {
  const absl::StatusOr<std::vector<Chunk>> chunks = ParseManifest(input);
  if (!chunks.ok()) return CheckRefusal(chunks.status());
  const uint64_t total = TotalSize(*chunks);
  uint64_t left = total;
  for (const Chunk& chunk : *chunks) {
    ABSL_CHECK_LE(chunk.size, left) << "the sizes overflow";
    left -= chunk.size;
  }
  ABSL_CHECK(ParseManifest(FormatManifest(*chunks)).value() == *chunks);
}

}  // namespace farshore::fuzz
