#include "worker/signature/reflection.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace farshore {

namespace {

using internal::v1::ShaderBinding;
using internal::v1::ShaderBlock;
using internal::v1::ShaderInterface;
using internal::v1::ShaderMember;
using spv::Decoration;
using spv::Op;
using spv::StorageClass;
using Definition = SpirvModule::Definition;
using Words = SpirvModule::Words;

class Reflector {
 public:
  Reflector(Words spirv, std::string_view entry, Producer producer)
      : module_(spirv, producer), entry_(entry), producer_(producer) {}

  absl::StatusOr<ShaderInterface> Run() {
    for (const auto& [op, operands] : module_.instructions()) {
      if (op == Op::OpFunction) break;
      Visit(op, operands);
    }
    if (!entry_id_) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the program has no entry point ", Quoted(entry_),
          "; for compute it has ",
          other_entries_.empty() ? "none"
                                 : absl::StrJoin(other_entries_, ", ")));
    }
    for (uint32_t size : local_size_) {
      shader_.add_threads(local_size_by_id_ ? module_.Constant(size) : size);
    }
    if (shader_.threads().empty() ||
        std::ranges::count(shader_.threads(), 0) > 0) {
      return absl::InvalidArgumentError(
          "the program's workgroups have no threads");
    }
    // Other entry points may use a binding for something else, so add the
    // variables that this entry point uses first.
    const auto used = module_.UsedBy(*entry_id_);
    for (const bool in_use : {true, false}) {
      for (const Words variable : variables_) {
        if (used.contains(variable[1]) != in_use) continue;
        ABSL_RETURN_IF_ERROR(AddVariable(
            module_[variable[1]], static_cast<StorageClass>(variable[2]),
            module_[module_[variable[0]].operands[1]], in_use));
      }
    }
    for (auto& [place, binding] : bindings_) {
      *shader_.add_bindings() = std::move(binding);
    }
    return shader_;
  }

 private:
  void Visit(Op op, Words words) {
    switch (op) {
      case Op::OpCapability:
        shader_.add_capabilities(words[0]);
        break;
      case Op::OpEntryPoint: {
        if (static_cast<spv::ExecutionModel>(words[0]) !=
            spv::ExecutionModel::GLCompute) {
          break;
        }
        const std::string_view name = SpirvModule::StringAt(words.subspan(2));
        if (name == entry_) entry_id_ = words[1];
        other_entries_.push_back(Quoted(name));
        break;
      }
      case Op::OpExecutionMode:
      case Op::OpExecutionModeId:
        if (const auto mode = static_cast<spv::ExecutionMode>(words[1]);
            words[0] == entry_id_ &&
            (mode == spv::ExecutionMode::LocalSize ||
             mode == spv::ExecutionMode::LocalSizeId)) {
          local_size_ = words.subspan(2);
          local_size_by_id_ = op == Op::OpExecutionModeId;
        }
        break;
      case Op::OpConstantComposite:
        // The built-in constant overrides the execution mode.
        if (module_[words[1]].Get(Decoration::BuiltIn) ==
            static_cast<uint32_t>(spv::BuiltIn::WorkgroupSize)) {
          local_size_ = words.subspan(2);
          local_size_by_id_ = true;
        }
        break;
      case Op::OpVariable:
        variables_.push_back(words);
        break;
      default:
        break;
    }
  }

  // The block that a launch's scalars fill. naga wraps each uniform in a struct
  // of its own.
  ShaderBlock BlockOf(const Definition& variable,
                      const Definition& type) const {
    ShaderBlock block = module_.Layout(type);
    if (producer_ != Producer::kNaga || type.operands.size() != 1) return block;
    const Definition& inner = module_[type.operands[0]];
    if (inner.op == Op::OpTypeStruct) block = module_.Layout(inner);
    if (block.members_size() == 1 &&
        (inner.op != Op::OpTypeStruct || block.members(0).name().empty())) {
      block.mutable_members(0)->set_name(variable.name);
    }
    return block;
  }

  // A block with a single member is described by that member's type.
  ShaderMember DescribeStorage(const Definition& variable,
                               const Definition& type) const {
    const bool lone = type.operands.size() == 1;
    ShaderMember storage =
        lone ? module_.Layout(type).members(0) : module_.Describe(type);
    if (!variable.name.empty() || !lone || type.members.empty()) {
      storage.set_name(variable.name);
    }
    storage.set_dtype(type.dtype);
    storage.clear_size();
    storage.clear_padded_size();
    return storage;
  }

  // False unless `type` is a sampler or a plain 2D image.
  bool DescribeImage(const Definition& type,
                     internal::v1::ShaderImage& image) const {
    if (type.op == Op::OpTypeSampler || type.op == Op::OpTypeSampledImage) {
      image.set_sampler(true);
      return type.op == Op::OpTypeSampler ||
             DescribeImage(module_[type.operands[0]], image);
    }
    if (type.op != Op::OpTypeImage) return false;
    enum : uint8_t { kTexel, kDim, kDepth, kArrayed, kSamples, kUse, kFormat };
    const Words operands = type.operands;
    const Definition& texel = module_[operands[kTexel]];
    if (texel.size != 4) return false;
    image.set_texels(texel.op == Op::OpTypeFloat ? "float"
                     : texel.operands[1]         ? "sint"
                                                 : "uint");
    image.set_storage(operands[kUse] == 2);
    image.set_format(operands[kFormat]);
    return static_cast<spv::Dim>(operands[kDim]) == spv::Dim::Dim2D &&
           operands[kDepth] != 1 && !operands[kArrayed] && !operands[kSamples];
  }

  absl::Status AddPushConstants(const Definition& variable,
                                const Definition& type, bool in_use) {
    if (shader_.has_push_constants()) {
      return in_use
                 ? absl::InvalidArgumentError(
                       "the program has more than one block of push constants")
                 : absl::OkStatus();
    }
    // Sizes saturate at kHuge, so the block would be too small for its members.
    if (type.size == SpirvModule::kHuge) {
      return absl::InvalidArgumentError(
          "the program's push constants take 4 GiB or more");
    }
    *shader_.mutable_push_constants() = BlockOf(variable, type);
    // Push constants are set in whole words.
    shader_.mutable_push_constants()->set_size((type.size + 3) / 4 * 4);
    return absl::OkStatus();
  }

  absl::Status AddVariable(const Definition& variable, StorageClass storage,
                           const Definition& type, bool in_use) {
    if (storage == StorageClass::Workgroup) {
      shader_.set_shared_memory(shader_.shared_memory() + type.size);
    }
    if (storage == StorageClass::PushConstant) {
      return AddPushConstants(variable, type, in_use);
    }
    if (storage != StorageClass::Uniform &&
        storage != StorageClass::StorageBuffer &&
        storage != StorageClass::UniformConstant) {
      return absl::OkStatus();
    }

    ShaderBinding binding;
    binding.set_set(variable.Get(Decoration::DescriptorSet).value_or(0));
    binding.set_binding(variable.Get(Decoration::Binding).value_or(0));
    const auto earlier = bindings_.find({binding.set(), binding.binding()});
    if (earlier != bindings_.end() && !in_use &&
        used_bindings_.contains(earlier->first)) {
      return absl::OkStatus();
    }
    const std::string place =
        absl::StrCat("binding ", binding.binding(), " of set ", binding.set());
    if (storage == StorageClass::UniformConstant
            ? !DescribeImage(type, *binding.mutable_image())
            : type.op != Op::OpTypeStruct) {
      return absl::InvalidArgumentError(absl::StrCat(
          place, " is no single buffer, sampler or plain 2D image, and a ",
          "launch can bind only those"));
    }
    if (storage == StorageClass::Uniform &&
        !type.Get(Decoration::BufferBlock)) {
      *binding.mutable_uniform() = BlockOf(variable, type);
    } else if (!binding.has_image()) {
      *binding.mutable_storage() = DescribeStorage(variable, type);
    }
    if (earlier == bindings_.end()) {
      if (in_use) used_bindings_.emplace(binding.set(), binding.binding());
      bindings_[{binding.set(), binding.binding()}] = binding;
    } else if (binding.has_storage() && earlier->second.has_storage()) {
      // Several declarations may view one storage buffer as different types.
      ShaderMember& first = *earlier->second.mutable_storage();
      if (first.dtype() != binding.storage().dtype()) first.clear_dtype();
    } else if (in_use) {
      return absl::InvalidArgumentError(
          absl::StrCat(place, " is declared twice, and is a uniform"));
    }
    return absl::OkStatus();
  }

  using Place = std::pair<uint32_t, uint32_t>;

  const SpirvModule module_;
  const std::string_view entry_;
  const Producer producer_;
  std::optional<uint32_t> entry_id_;
  std::vector<std::string> other_entries_;
  Words local_size_;
  bool local_size_by_id_ = false;
  std::vector<Words> variables_;
  std::map<Place, ShaderBinding> bindings_;
  absl::flat_hash_set<Place> used_bindings_;
  ShaderInterface shader_;
};

// Whether any member of a uniform or push constant block has `form`.
bool AnyMember(const ShaderInterface& shader, ShaderMember::Form form) {
  const auto has = [&](const ShaderBlock& block) {
    return std::ranges::count(block.members(), form, &ShaderMember::form) > 0;
  };
  return has(shader.push_constants()) ||
         std::ranges::any_of(shader.bindings(), has, &ShaderBinding::uniform);
}

void CopyTypes(const ShaderBlock& from, ShaderBlock& to) {
  for (ShaderMember& member : *to.mutable_members()) {
    const auto same =
        std::ranges::find_if(from.members(), [&](const auto& typed) {
          return typed.offset() == member.offset() &&
                 typed.size() == member.size();
        });
    if (member.form() != ShaderMember::FORM_UNSPECIFIED ||
        same == from.members().end()) {
      continue;
    }
    member.set_type(same->type());
    member.set_dtype(same->dtype());
    member.set_form(same->form());
  }
}

}  // namespace

absl::StatusOr<ShaderInterface> Reflect(std::span<const uint32_t> spirv,
                                        std::string_view entry,
                                        Producer producer) {
  return Reflector(spirv, entry, producer).Run();
}

bool MayStoreAddresses(std::span<const uint32_t> spirv,
                       const ShaderInterface& shader) {
  if (!AnyMember(shader, ShaderMember::FORM_POINTER)) return false;
  const SpirvModule module(spirv);
  // Storing an address takes a cast to an integer, or a pointer in a buffer.
  return std::ranges::any_of(
      module.instructions(), [&](const auto& instruction) {
        const Words operands = instruction.operands;
        if (instruction.op == Op::OpBitcast) {
          const Definition& result = module[operands[0]];
          return result.size == sizeof(uint64_t) && !result.has_address;
        }
        if (instruction.op != Op::OpTypePointer) {
          return instruction.op == Op::OpConvertPtrToU;
        }
        const auto storage = static_cast<StorageClass>(operands[1]);
        const Definition& target = module[operands[2]];
        return target.has_address &&
               (storage == StorageClass::StorageBuffer ||
                storage == StorageClass::PhysicalStorageBuffer ||
                target.Get(Decoration::BufferBlock));
      });
}

ShaderInterface InterfaceOf(const internal::v1::CompiledProgram& program) {
  ShaderInterface shader = program.shader();
  if (!AnyMember(shader, ShaderMember::FORM_UNSPECIFIED) &&
      std::ranges::all_of(shader.bindings(), [](const ShaderBinding& binding) {
        return binding.has_storage() || binding.has_uniform() ||
               binding.has_image();
      })) {
    return shader;
  }
  std::vector<uint32_t> spirv(program.code().size() / 4);
  std::memcpy(spirv.data(), program.code().data(), 4 * spirv.size());
  // A compiled program does not record its producer, so try both.
  for (const Producer producer : {Producer::kNaga, Producer::kAny}) {
    const ShaderInterface typed =
        Reflect(spirv, program.entry(), producer).value_or(ShaderInterface());
    CopyTypes(typed.push_constants(), *shader.mutable_push_constants());
    for (ShaderBinding& binding : *shader.mutable_bindings()) {
      for (const ShaderBinding& other : typed.bindings()) {
        if (other.set() != binding.set() ||
            other.binding() != binding.binding())
          continue;
        if (binding.has_uniform())
          CopyTypes(other.uniform(), *binding.mutable_uniform());
        if (other.has_storage() && !binding.has_storage())
          *binding.mutable_storage() = other.storage();
      }
    }
  }
  return shader;
}

}  // namespace farshore
