#include "tests/fuzz/fuzz.h"

#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "common/hash/digest.h"
#include "common/os/file.h"

namespace farshore::fuzz {

std::string Example(std::string_view name) {
  return ReadFile(absl::StrCat(FARSHORE_SOURCE_DIR "/examples/", name)).value();
}

void CheckRefusal(const absl::Status& status) {
  ABSL_CHECK(absl::IsInvalidArgument(status) && !status.message().empty())
      << status;
}

// With FARSHORE_WRITE_SEEDS set to a folder, the program does only that, so the
// compilers that make seeds stay out of the process that is fuzzed.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* folder = std::getenv("FARSHORE_WRITE_SEEDS");
  if (!folder) return 0;
  for (const std::string& seed : Seeds()) {
    ABSL_CHECK_OK(WriteFile(
        std::filesystem::path(folder) / Digest::Of(seed).Hex(), seed));
  }
  std::_Exit(0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Run({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace farshore::fuzz
