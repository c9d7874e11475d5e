#include "worker/signature/spirv_module.h"

#include <algorithm>
#include <bit>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/names.h"
#include "common/text.h"
#include "worker/signature/numbers.h"

namespace farshore {

namespace {

using spv::Decoration;
using spv::Op;

// naga adds this to the name of a uniform's type if it has rewritten it.
constexpr std::string_view kRewrittenByNaga = "std140_";

uint64_t RoundUp(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

void Decorate(SpirvModule::Notes& notes, SpirvModule::Words words) {
  notes.decorations[static_cast<Decoration>(words[0])] =
      words.size() > 1 ? words[1] : 0;
}

v1::Dtype DtypeOfNumber(Op op, SpirvModule::Words operands) {
  using Kind = NumberType::Kind;
  if (op == Op::OpTypeFloat && operands.size() > 1) {
    // The second operand names an encoding other than IEEE's.
    return operands[0] == 16 ? v1::DTYPE_BFLOAT16 : v1::DTYPE_UNSPECIFIED;
  }
  const NumberType* type = NumberType::Of(op == Op::OpTypeFloat ? Kind::kFloat
                                          : operands[1] ? Kind::kSigned
                                                        : Kind::kUnsigned,
                                          operands[0] / 8);
  return type ? type->dtype : v1::DTYPE_UNSPECIFIED;
}

// naga stores a uniform matrix of two rows as one member per column, named
// NAME_col0 and so on. Merges those members back into one.
void JoinColumns(internal::v1::ShaderBlock& block) {
  auto& members = *block.mutable_members();
  for (int i = 0; i < members.size(); ++i) {
    internal::v1::ShaderMember& matrix = members[i];
    if (!matrix.name().ends_with("col0")) continue;
    const std::string stem = matrix.name().substr(0, matrix.name().size() - 1);
    int columns = 1;
    while (i + columns < members.size() &&
           members[i + columns].name() == absl::StrCat(stem, columns)) {
      ++columns;
    }
    if (columns == 1) continue;
    members.DeleteSubrange(i + 1, columns - 1);
    matrix.set_name(absl::StripSuffix(absl::StripSuffix(stem, "col"), "_"));
    matrix.set_type(absl::StrCat("mat", columns, "x",
                                 absl::StripPrefix(matrix.type(), "vec")));
    matrix.set_size(matrix.size() * columns);
  }
}

}  // namespace

std::optional<uint32_t> SpirvModule::Notes::Get(Decoration decoration) const {
  const auto it = decorations.find(decoration);
  return it == decorations.end() ? std::nullopt : std::optional(it->second);
}

std::string_view SpirvModule::StringAt(Words words) {
  return reinterpret_cast<const char*>(words.data());
}

SpirvModule::SpirvModule(Words spirv, Producer producer) : producer_(producer) {
  constexpr size_t kHeaderWords = 5;
  for (Words rest = spirv.subspan(kHeaderWords); !rest.empty();) {
    const size_t length = rest[0] >> spv::WordCountShift;
    Note(instructions_.emplace_back(static_cast<Op>(rest[0] & spv::OpCodeMask),
                                    rest.subspan(1, length - 1)));
    rest = rest.subspan(length);
  }
}

const SpirvModule::Definition& SpirvModule::operator[](uint32_t id) const {
  static const absl::NoDestructor<Definition> kUndefined;
  const auto it = ids_.find(id);
  return it == ids_.end() ? *kUndefined : it->second;
}

void SpirvModule::Note(const Instruction& instruction) {
  const Words words = instruction.operands;
  const auto define = [&](size_t id_at) -> Definition& {
    Definition& definition = ids_[words[id_at]];
    definition.op = instruction.op;
    definition.operands = words.subspan(id_at + 1);
    return definition;
  };
  switch (instruction.op) {
    case Op::OpName:
      ids_[words[0]].name = CleanText(StringAt(words.subspan(1)), 200);
      break;
    case Op::OpMemberName:
      ids_[words[0]].members[words[1]].name =
          CleanText(StringAt(words.subspan(2)), 200);
      break;
    case Op::OpDecorate:
      Decorate(ids_[words[0]], words.subspan(1));
      break;
    case Op::OpMemberDecorate:
      Decorate(ids_[words[0]].members[words[1]], words.subspan(2));
      break;
    case Op::OpTypeForwardPointer:
      ids_[words[0]].size = ids_[words[0]].alignment = sizeof(uint64_t);
      ids_[words[0]].has_address = true;
      break;
    case Op::OpTypeBool:
    case Op::OpTypeInt:
    case Op::OpTypeFloat:
    case Op::OpTypeVector:
    case Op::OpTypeMatrix:
    case Op::OpTypeArray:
    case Op::OpTypeRuntimeArray:
    case Op::OpTypeStruct:
    case Op::OpTypePointer:
      Measure(define(0));
      break;
    case Op::OpTypeImage:
    case Op::OpTypeSampler:
    case Op::OpTypeSampledImage:
      define(0);
      break;
    case Op::OpConstant:
      define(1);
      break;
    default:
      break;
  }
}

uint64_t SpirvModule::Constant(uint32_t id) const {
  const Definition& constant = (*this)[id];
  const bool fits =
      constant.op == Op::OpConstant &&
      (constant.operands.size() == 1 || constant.operands[1] == 0);
  return fits ? constant.operands[0] : kHuge;
}

// SPIR-V declares a type after its parts, so the parts are already measured.
void SpirvModule::Measure(Definition& type) const {
  const Words operands = type.operands;
  if (type.op == Op::OpTypeBool) {
    type.size = type.alignment = sizeof(uint32_t);
  } else if (type.op == Op::OpTypeInt || type.op == Op::OpTypeFloat) {
    type.size = type.alignment = std::max(operands[0] / 8, 1U);
    type.dtype = DtypeOfNumber(type.op, operands);
  } else if (type.op == Op::OpTypePointer) {
    type.size = type.alignment = sizeof(uint64_t);
    type.dtype = v1::DTYPE_UINT64;
    type.has_address = static_cast<spv::StorageClass>(operands[0]) ==
                       spv::StorageClass::PhysicalStorageBuffer;
  } else if (type.op == Op::OpTypeStruct) {
    type.size = Layout(type).size();
    if (!operands.empty()) type.dtype = (*this)[operands[0]].dtype;
    for (const uint32_t id : operands) {
      const Definition& member = (*this)[id];
      type.alignment = std::max(type.alignment, member.alignment);
      type.has_address |= member.has_address;
      if (member.dtype != type.dtype) type.dtype = v1::DTYPE_UNSPECIFIED;
    }
  } else {
    const Definition& element = (*this)[operands[0]];
    const uint64_t count = type.op == Op::OpTypeRuntimeArray ? 0
                           : type.op == Op::OpTypeArray ? Constant(operands[1])
                                                        : operands[1];
    type.size =
        type.Get(Decoration::ArrayStride).value_or(element.size) * count;
    type.alignment = element.alignment *
                     (type.op == Op::OpTypeVector ? std::bit_ceil(count) : 1);
    type.dtype = element.dtype;
    type.has_address = element.has_address;
  }
  type.size = std::min(type.size, kHuge);
}

internal::v1::ShaderBlock SpirvModule::Layout(
    const Definition& structure) const {
  // GLSL's uniforms round every struct up to this.
  const uint64_t struct_alignment = producer_ == Producer::kNaga ? 1 : 16;
  internal::v1::ShaderBlock block;
  for (uint32_t index = 0; index < structure.operands.size(); ++index) {
    const Definition& type = (*this)[structure.operands[index]];
    const auto found = structure.members.find(index);
    const Notes notes =
        found == structure.members.end() ? Notes() : found->second;
    internal::v1::ShaderMember& member = *block.add_members() = Describe(type);
    member.set_name(notes.name.empty() ? absl::StrCat(index) : notes.name);
    member.set_offset(notes.Get(Decoration::Offset).value_or(block.size()));
    member.set_size(type.size);
    if (const std::optional<uint64_t> stride =
            notes.Get(Decoration::MatrixStride);
        stride && type.op == Op::OpTypeMatrix) {
      member.set_size(*stride * (notes.Get(Decoration::RowMajor)
                                     ? (*this)[type.operands[0]].operands[1]
                                     : type.operands[1]));
    }
    member.set_padded_size(
        RoundUp(member.size(),
                std::max(type.alignment,
                         type.op == Op::OpTypeStruct ? struct_alignment : 1)));
    block.set_size(std::max(block.size(), member.offset() + member.size()));
  }
  // A lone member has no padding but its own.
  block.set_padded_size(
      block.members_size() == 1
          ? block.members(0).offset() + block.members(0).padded_size()
          : RoundUp(block.size(),
                    std::max(structure.alignment, struct_alignment)));
  if (producer_ == Producer::kNaga &&
      structure.name.starts_with(kRewrittenByNaga)) {
    JoinColumns(block);
  }
  return block;
}

internal::v1::ShaderMember SpirvModule::Describe(const Definition& type) const {
  using Member = internal::v1::ShaderMember;
  Member member;
  member.set_type(Spell(type, 0));
  member.set_dtype(type.op == Op::OpTypePointer
                       ? (*this)[type.operands[1]].dtype
                       : type.dtype);
  member.set_form(type.op == Op::OpTypePointer ? Member::FORM_POINTER
                  : type.op == Op::OpTypeInt || type.op == Op::OpTypeFloat
                      ? Member::FORM_SCALAR
                      : Member::FORM_COMPOSITE);
  return member;
}

std::string SpirvModule::Spell(const Definition& type, int depth) const {
  constexpr int kMaxDepth = 8;
  if (depth > kMaxDepth) return "...";
  const bool wgsl = producer_ == Producer::kNaga;
  const Words operands = type.operands;
  const auto part = [&](uint32_t id) { return Spell((*this)[id], depth + 1); };
  switch (type.op) {
    case Op::OpTypeInt:
    case Op::OpTypeFloat:
      if (wgsl)
        return absl::StrCat(NameOf(type.dtype).substr(0, 1), operands[0]);
      if (type.dtype == v1::DTYPE_FLOAT64) return "double";
      return operands[0] == 32
                 ? std::string(absl::StripSuffix(NameOf(type.dtype), "32"))
                 : absl::StrCat(NameOf(type.dtype), "_t");
    case Op::OpTypeVector:
      return absl::StrCat("vec", operands[1], "<", part(operands[0]), ">");
    case Op::OpTypeMatrix:
      return absl::StrCat("mat", operands[1], "x",
                          absl::StripPrefix(part(operands[0]), "vec"));
    case Op::OpTypeArray:
      return wgsl ? absl::StrCat("array<", part(operands[0]), ", ",
                                 Constant(operands[1]), ">")
                  : absl::StrCat(part(operands[0]), "[", Constant(operands[1]),
                                 "]");
    case Op::OpTypeRuntimeArray:
      return wgsl ? absl::StrCat("array<", part(operands[0]), ">")
                  : absl::StrCat(part(operands[0]), "[]");
    case Op::OpTypePointer:
      return absl::StrCat("a reference to ", part(operands[1]));
    default:
      return type.name.empty()
                 ? "a struct"
                 : std::string(absl::StripPrefix(type.name, kRewrittenByNaga));
  }
}

absl::flat_hash_set<uint32_t> SpirvModule::UsedBy(uint32_t function) const {
  // For each function, the pointers and functions that it names.
  absl::flat_hash_map<uint32_t, std::vector<uint32_t>> named;
  for (uint32_t current = 0; const auto& [op, operands] : instructions_) {
    Words ids;
    switch (op) {
      case Op::OpFunction:
        current = operands[1];
        break;
      case Op::OpStore:
      case Op::OpCopyMemory:
        ids = operands.first(2);
        break;
      case Op::OpLoad:
      case Op::OpArrayLength:
        ids = operands.subspan(2, 1);
        break;
      case Op::OpAccessChain:
      case Op::OpInBoundsAccessChain:
      case Op::OpPtrAccessChain:
      case Op::OpCopyObject:
      case Op::OpImageTexelPointer:
      case Op::OpFunctionCall:
      case Op::OpSelect:
      case Op::OpPhi:
        ids = operands.subspan(2);
        break;
      default:
        break;
    }
    named[current].insert(named[current].end(), ids.begin(), ids.end());
  }
  absl::flat_hash_set<uint32_t> used;
  for (std::vector<uint32_t> pending = {function}; !pending.empty();) {
    const uint32_t id = pending.back();
    pending.pop_back();
    if (const auto it = named.find(id);
        used.insert(id).second && it != named.end()) {
      pending.insert(pending.end(), it->second.begin(), it->second.end());
    }
  }
  return used;
}

}  // namespace farshore
