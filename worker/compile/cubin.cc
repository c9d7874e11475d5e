#include <elf.h>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "worker/compile/address_analysis.h"
#include "worker/compile/compile.h"
#include "worker/signature/elf_file.h"

namespace farshore {
namespace {

absl::Status Damaged(std::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat("the cubin is damaged: ", why));
}

bool Inside(std::string_view file, uint64_t offset, uint64_t size) {
  return offset <= file.size() && size <= file.size() - offset;
}

template <typename Entry>
absl::StatusOr<std::vector<Entry>> ReadTable(std::string_view file,
                                             std::string_view what,
                                             uint64_t offset, uint64_t count,
                                             uint64_t entry_size) {
  if (count == 0) return std::vector<Entry>();
  if (entry_size != sizeof(Entry) ||
      !Inside(file, offset, count * entry_size)) {
    return Damaged(absl::StrCat("its ", what, " is cut off"));
  }
  return ElfEntries<Entry>(file, offset, count);
}

// Shared and local memory have sections with a size but no contents.
bool HasContents(const Elf64_Shdr& section) {
  constexpr uint32_t kCudaGlobal = SHT_LOPROC + 7;
  constexpr uint32_t kCudaLocal = SHT_LOPROC + 9;
  constexpr uint32_t kCudaShared = SHT_LOPROC + 10;
  constexpr uint32_t kCudaReservedShared = SHT_LOPROC + 21;
  const uint32_t type = section.sh_type;
  return type != SHT_NOBITS && type != kCudaGlobal && type != kCudaLocal &&
         type != kCudaShared && type != kCudaReservedShared;
}

absl::Status CheckName(std::string_view file, const Elf64_Shdr& strings,
                       uint32_t name) {
  if (strings.sh_type == SHT_STRTAB && name < strings.sh_size &&
      file[strings.sh_offset + strings.sh_size - 1] == '\0') {
    return absl::OkStatus();
  }
  return Damaged("a name lies outside its string table");
}

absl::Status CheckSymbols(std::string_view file,
                          std::span<const Elf64_Shdr> sections,
                          const Elf64_Shdr& table) {
  ABSL_ASSIGN_OR_RETURN(
      const auto symbols,
      ReadTable<Elf64_Sym>(file, "symbol table", table.sh_offset,
                           table.sh_size / sizeof(Elf64_Sym),
                           table.sh_entsize));
  for (const Elf64_Sym& symbol : symbols) {
    ABSL_RETURN_IF_ERROR(
        CheckName(file, sections[table.sh_link], symbol.st_name));
    if (symbol.st_shndx >= sections.size() && symbol.st_shndx < SHN_LORESERVE) {
      return Damaged("a symbol is in no section");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCubin(std::string_view cubin) {
  if (!absl::StartsWith(cubin, ELFMAG)) {
    return absl::InvalidArgumentError("this is not a cubin: it is no ELF file");
  }
  ABSL_ASSIGN_OR_RETURN(
      const auto headers,
      ReadTable<Elf64_Ehdr>(cubin, "header", 0, 1, sizeof(Elf64_Ehdr)));
  const Elf64_Ehdr& header = headers[0];
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA) {
    return absl::InvalidArgumentError(
        "this is not a cubin: it is an ELF file for another machine");
  }
  ABSL_ASSIGN_OR_RETURN(
      const auto segments,
      ReadTable<Elf64_Phdr>(cubin, "segment table", header.e_phoff,
                            header.e_phnum, header.e_phentsize));
  ABSL_ASSIGN_OR_RETURN(
      const auto sections,
      ReadTable<Elf64_Shdr>(cubin, "section table", header.e_shoff,
                            header.e_shnum, header.e_shentsize));
  if (header.e_shstrndx >= sections.size()) {
    return Damaged("it has no section names");
  }
  for (const Elf64_Phdr& segment : segments) {
    if (!Inside(cubin, segment.p_offset, segment.p_filesz)) {
      return Damaged("a segment is cut off");
    }
  }
  for (const Elf64_Shdr& section : sections) {
    if (HasContents(section) &&
        !Inside(cubin, section.sh_offset, section.sh_size)) {
      return Damaged("a section is cut off");
    }
    if (section.sh_link >= sections.size()) {
      return Damaged("a section links to no section");
    }
  }
  for (const Elf64_Shdr& section : sections) {
    ABSL_RETURN_IF_ERROR(
        CheckName(cubin, sections[header.e_shstrndx], section.sh_name));
    if (section.sh_type == SHT_SYMTAB) {
      ABSL_RETURN_IF_ERROR(CheckSymbols(cubin, sections, section));
    }
  }
  return absl::OkStatus();
}

std::string_view UnkeptAddressOfCubin(std::string_view cubin) {
  const ElfFile elf(cubin);
  bool prints = false;
  bool has_literals = false;
  bool has_addresses = false;
  for (const ElfFile::Symbol& symbol : elf.Symbols()) {
    if (symbol.section.empty() && absl::StrContains(symbol.name, "alloc")) {
      return kHeapAddress;
    }
    prints |= symbol.name == "vprintf" || symbol.name == "__assertfail";
    if (symbol.size == 0 || symbol.name.starts_with("__cudart_")) continue;
    if (symbol.name.starts_with("$str") ||
        symbol.name.starts_with("__unnamed_")) {
      has_literals = true;
    } else {
      has_addresses |= symbol.section.starts_with(".nv.global") ||
                       symbol.section == ".nv.constant3" ||
                       symbol.address_taken;
    }
  }
  return has_addresses || (has_literals && !prints) ? kModuleAddress : "";
}

}  // namespace farshore
