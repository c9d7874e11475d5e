#include "worker/compile/specialization.h"

#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "worker/signature/numbers.h"
#include "worker/signature/spirv_module.h"

namespace farshore {

namespace {

// Nothing unless the instruction defines a constant that can be set.
std::optional<uint32_t> SpecIdOf(const SpirvModule& module,
                                 const SpirvModule::Instruction& instruction) {
  if (instruction.op != spv::Op::OpSpecConstant &&
      instruction.op != spv::Op::OpSpecConstantTrue &&
      instruction.op != spv::Op::OpSpecConstantFalse) {
    return std::nullopt;
  }
  return module[instruction.operands[1]].Get(spv::Decoration::SpecId);
}

// Takes what GLSL does, such as "4u", "0x10" and "true".
std::optional<long double> ParseConstant(const std::string& text) {
  if (absl::EqualsIgnoreCase(text, "true")) return 1;
  if (absl::EqualsIgnoreCase(text, "false")) return 0;
  char* end = nullptr;
  const long double value = std::strtold(text.c_str(), &end);
  const std::string_view suffix = end;
  if (end == text.c_str() || suffix.size() > 1 ||
      !absl::StrContains("uUfF", suffix)) {
    return std::nullopt;
  }
  return value;
}

// `instruction` has the opcode, the type, the id, and then any value.
absl::Status SetConstant(const SpirvModule& module,
                         const Defines::value_type& define,
                         std::span<uint32_t> instruction) {
  const SpirvModule::Definition& type = module[instruction[1]];
  const bool boolean = type.op == spv::Op::OpTypeBool;
  const NumberType* number =
      NumberType::Of(boolean ? v1::DTYPE_BOOL : type.dtype);
  const std::optional<long double> value = ParseConstant(define.second);
  if (!number || !value || !Fits(*value, number->Range())) {
    return absl::InvalidArgumentError(
        absl::StrCat("the define ", define.first, " is ", Quoted(define.second),
                     ", and its constant is of the type ",
                     boolean ? "bool" : module.Describe(type).type()));
  }
  if (boolean) {
    instruction[0] =
        (instruction[0] & ~spv::OpCodeMask) |
        static_cast<uint32_t>(*value != 0 ? spv::Op::OpSpecConstantTrue
                                          : spv::Op::OpSpecConstantFalse);
    return absl::OkStatus();
  }
  // A narrow integer is extended to its word by its sign.
  instruction[3] = number->integral() && *value < 0 ? UINT32_MAX : 0;
  const std::string bytes = number->Encode(*value);
  std::memcpy(&instruction[3], bytes.data(), bytes.size());
  return absl::OkStatus();
}

}  // namespace

std::map<std::string, uint32_t> SpecializationIds(
    std::span<const uint32_t> spirv) {
  const SpirvModule module(spirv);
  std::map<std::string, uint32_t> ids;
  for (const SpirvModule::Instruction& instruction : module.instructions()) {
    const std::optional<uint32_t> id = SpecIdOf(module, instruction);
    if (!id) continue;
    ids[absl::StrCat(*id)] = *id;
    if (const std::string& name = module[instruction.operands[1]].name;
        !name.empty()) {
      ids[name] = *id;
    }
  }
  return ids;
}

absl::Status Specialize(std::span<uint32_t> spirv, const Defines& defines) {
  const std::map<std::string, uint32_t> ids = SpecializationIds(spirv);
  std::map<uint32_t, const Defines::value_type*> by_id;
  for (const Defines::value_type& define : defines) {
    const auto id = ids.find(define.first);
    if (id == ids.end()) {
      const auto key = [](std::string* out, const auto& entry) {
        *out += entry.first;
      };
      return absl::InvalidArgumentError(
          absl::StrCat("the define ", define.first,
                       " names no specialization constant; the program has ",
                       ids.empty() ? "none" : absl::StrJoin(ids, ", ", key)));
    }
    if (const auto [earlier, added] = by_id.emplace(id->second, &define);
        !added) {
      return absl::InvalidArgumentError(
          absl::StrCat("the defines ", earlier->second->first, " and ",
                       define.first, " name the same constant"));
    }
  }
  const SpirvModule module(spirv);
  for (const SpirvModule::Instruction& instruction : module.instructions()) {
    const std::optional<uint32_t> id = SpecIdOf(module, instruction);
    if (!id || !by_id.contains(*id)) continue;
    ABSL_RETURN_IF_ERROR(SetConstant(
        module, *by_id[*id],
        spirv.subspan(instruction.operands.data() - spirv.data() - 1,
                      instruction.operands.size() + 1)));
  }
  return absl::OkStatus();
}

}  // namespace farshore
