#include "worker/signature/cubin_symbols.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "worker/signature/elf_file.h"

namespace farshore {
namespace {

// A kernel's section ".nv.info.NAME" is a list of these.
struct InfoRecord {
  static constexpr uint8_t kFormatWithPayload = 4;
  static constexpr uint8_t kParameter = 0x17;
  // Used when the parameters take more than 4 KiB in all.
  static constexpr uint8_t kLargeParameter = 0x45;

  uint8_t format;
  uint8_t attribute;
  // For kFormatWithPayload, the size of what follows.
  uint16_t value;
};

struct ParameterPayload {
  uint32_t index;
  uint16_t ordinal;
  uint16_t offset;
  uint32_t size_and_flags;
};

}  // namespace

std::set<std::string> WritableGlobals(std::string_view cubin) {
  std::set<std::string> names;
  for (const ElfFile::Symbol& symbol : ElfFile(cubin).Symbols()) {
    if (symbol.size > 0 && symbol.section.starts_with(".nv.global") &&
        !symbol.relocated) {
      names.emplace(symbol.name);
    }
  }
  return names;
}

std::vector<std::string> FunctionsInCubin(std::string_view cubin) {
  std::vector<std::string> names;
  for (const ElfFile::Symbol& symbol : ElfFile(cubin).Symbols()) {
    if (symbol.section == absl::StrCat(".text.", symbol.name)) {
      names.emplace_back(symbol.name);
    }
  }
  return names;
}

std::vector<size_t> ParameterSizesInCubin(std::string_view cubin,
                                          std::string_view entry) {
  std::vector<size_t> sizes;
  std::string_view rest =
      ElfFile(cubin).Section(absl::StrCat(".nv.info.", entry));
  while (rest.size() >= sizeof(InfoRecord)) {
    const InfoRecord record = ElfEntries<InfoRecord>(rest, 0, 1)[0];
    rest.remove_prefix(sizeof record);
    if (record.format != InfoRecord::kFormatWithPayload) continue;
    const std::string_view payload = rest.substr(0, record.value);
    rest.remove_prefix(payload.size());
    const bool large = record.attribute == InfoRecord::kLargeParameter;
    if (!large && record.attribute != InfoRecord::kParameter) continue;
    const auto parameter = ElfEntries<ParameterPayload>(payload, 0, 1)[0];
    sizes.resize(std::max<size_t>(sizes.size(), parameter.ordinal + 1));
    sizes[parameter.ordinal] = large ? parameter.size_and_flags & 0xffff
                                     : parameter.size_and_flags >> 18;
  }
  return sizes;
}

}  // namespace farshore
