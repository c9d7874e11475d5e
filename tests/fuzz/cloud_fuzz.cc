// The CLOUD protocol's records, literals and commands.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/hash/digest.h"
#include "services/cloud/commands.h"
#include "tests/fuzz/fuzz.h"

namespace farshore::fuzz {
namespace {

std::string Record(std::string_view data) {
  std::string digest;
  ABSL_CHECK(absl::HexStringToBytes(Digest::Of(data).Hex(), &digest));
  const uint64_t size = data.size();
  return absl::StrCat(
      digest,
      std::string_view(reinterpret_cast<const char*>(&size), sizeof size),
      data);
}

void TryBody(std::string_view body) {
  const absl::StatusOr<std::vector<cloud::Command>> commands =
      cloud::ParseCommands(body);
  if (!commands.ok()) return CheckRefusal(commands.status());
  for (const cloud::Command& command : *commands) {
    if (const auto* launch = std::get_if<cloud::ProgramExec>(&command)) {
      ABSL_CHECK(launch->groups.size() == 3 && launch->threads.size() == 3);
    }
  }
}

}  // namespace

std::vector<std::string> Seeds() {
  const std::string data =
      absl::StrCat("datahash='", Digest::Of("data").Hex(), "'");
  return {
      Record("[]"),
      "[BufferAlloc(buffer_num=1, size=4, options=BufferSpec(image=None, "
      "uncached=False, cpu_access=False, host=True, nolru=False, "
      "external_ptr=None)), CopyOut(buffer_num=1), BufferFree(buffer_num=1)]",
      absl::StrCat("[CopyIn(buffer_num=1, ", data, "), ProgramAlloc(name='k', ",
                   data, "), ProgramFree(name=\"k\", ", data, ")]"),
      absl::StrCat("[ProgramExec(name='k', ", data,
                   ", bufs=(1,), vals=[-7], global_size=(2, 1, 1), "
                   "local_size=None, wait=True)]")};
}

void Run(std::string_view input) {
  TryBody(input);
  // No search would find the right hash by itself.
  TryBody(Record("data") + Record(input));
}

}  // namespace farshore::fuzz
