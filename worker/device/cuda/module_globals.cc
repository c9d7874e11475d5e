#include "worker/device/cuda/module_globals.h"

#include <elf.h>

#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "worker/signature/elf_file.h"

namespace farshore {

namespace {

std::set<std::string> GlobalsOfCubin(std::string_view cubin) {
  std::set<std::string> names;
  for (const ElfFile::Symbol& symbol : ElfFile(cubin).Symbols()) {
    if (symbol.size > 0 && symbol.section.starts_with(".nv.global") &&
        !symbol.relocated) {
      names.emplace(symbol.name);
    }
  }
  return names;
}

}  // namespace

absl::StatusOr<std::set<std::string>> WritableGlobals(const CudaDriver& cu,
                                                      const std::string& code) {
  if (code.starts_with(ELFMAG)) return GlobalsOfCubin(code);

  const auto check = [&](CUresult result) {
    return cu.Check(result, "listing the program's variables",
                    v1::ERROR_REASON_COMPILE_FAILED);
  };
  CUlinkState link = nullptr;
  ABSL_RETURN_IF_ERROR(check(cu.cuLinkCreate(0, nullptr, nullptr, &link)));
  const absl::Cleanup destroy = [&] { cu.cuLinkDestroy(link); };
  ABSL_RETURN_IF_ERROR(check(
      cu.cuLinkAddData(link, CU_JIT_INPUT_PTX, const_cast<char*>(code.c_str()),
                       code.size() + 1, nullptr, 0, nullptr, nullptr)));
  void* cubin = nullptr;
  size_t size = 0;
  ABSL_RETURN_IF_ERROR(check(cu.cuLinkComplete(link, &cubin, &size)));
  return GlobalsOfCubin({static_cast<const char*>(cubin), size});
}

}  // namespace farshore
