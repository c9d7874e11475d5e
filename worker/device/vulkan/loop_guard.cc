#include "worker/device/vulkan/loop_guard.h"

#include <cstddef>
#include <utility>

#include "worker/signature/spirv_module.h"

namespace farshore {

namespace {

// Copies a module, and adds each part of the guard to the section that SPIR-V
// wants it in. The guard takes the entry point's id, and calls the shader.
class GuardWriter {
 public:
  GuardWriter(std::span<const uint32_t> spirv, std::string_view entry)
      : module_(spirv),
        version_(spirv[1]),
        out_(spirv.begin(), spirv.begin() + 5) {
    for (const auto& [op, words] : module_.instructions()) {
      if (op == Op::OpEntryPoint &&
          SpirvModule::StringAt(words.subspan(2)) == entry &&
          static_cast<spv::ExecutionModel>(words[0]) ==
              spv::ExecutionModel::GLCompute) {
        entry_ = words[1];
      }
      // A module may declare each scalar type only once, so reuse the module's.
      if (op == Op::OpTypeBool) bool_ = words[0];
      if (op == Op::OpTypeInt && words[1] == 32 && words[2] == 0)
        uint_ = words[0];
      has_loop_ |= op == Op::OpLoopMerge;
    }
  }

  bool has_loop() const { return has_loop_; }

  std::vector<uint32_t> Write(uint32_t set, uint32_t binding) && {
    bool decorated = false;
    bool declared = false;
    SpirvModule::Words function;
    for (const auto& [op, words] : module_.instructions()) {
      // Decorations must precede the first type, and every module has a type.
      if (!decorated && IsType(op)) Decorate(set, binding);
      decorated |= IsType(op);
      if (op == Op::OpFunction && !std::exchange(declared, true)) Declare();
      std::vector<uint32_t> operands(words.begin(), words.end());
      if (op == Op::OpEntryPoint && words[1] == entry_ &&
          version_ >= kVersion14) {
        operands.push_back(queue_state_);
      } else if (op == Op::OpFunction && words[1] == entry_) {
        function = words;
        operands[1] = shader_;
      }
      Append(op, operands);
    }
    AddGuard(function[0], function[3]);
    return std::move(out_);
  }

 private:
  using Op = spv::Op;

  // The StorageBuffer class exists from SPIR-V 1.3 on. From 1.4 on, an entry
  // point must list the storage buffers that it uses.
  static constexpr uint32_t kVersion13 = 0x10300;
  static constexpr uint32_t kVersion14 = 0x10400;

  static bool IsType(Op op) {
    return op >= Op::OpTypeVoid && op <= Op::OpTypeForwardPointer;
  }

  // The header's fourth word is the bound on ids.
  uint32_t NewId() { return out_[3]++; }

  void Append(Op op, std::span<const uint32_t> operands) {
    out_.push_back(((operands.size() + 1) << spv::WordCountShift) |
                   static_cast<uint32_t>(op));
    out_.insert(out_.end(), operands.begin(), operands.end());
  }

  void Emit(Op op, auto... operands) {
    Append(op, std::vector<uint32_t>{static_cast<uint32_t>(operands)...});
  }

  uint32_t Value(Op op, uint32_t type, auto... operands) {
    const uint32_t id = NewId();
    Emit(op, type, id, operands...);
    return id;
  }

  void Decorate(uint32_t set, uint32_t binding) {
    using spv::Decoration;
    Emit(Op::OpDecorate, queue_state_, Decoration::DescriptorSet, set);
    Emit(Op::OpDecorate, queue_state_, Decoration::Binding, binding);
    Emit(Op::OpDecorate, block_,
         version_ >= kVersion13 ? Decoration::Block : Decoration::BufferBlock);
    for (uint32_t word = 0; word < 4; ++word) {
      Emit(Op::OpMemberDecorate, block_, word, Decoration::Offset, 4 * word);
    }
  }

  void Declare() {
    const spv::StorageClass storage = version_ >= kVersion13
                                          ? spv::StorageClass::StorageBuffer
                                          : spv::StorageClass::Uniform;
    if (bool_ == 0) Emit(Op::OpTypeBool, bool_ = NewId());
    if (uint_ == 0) Emit(Op::OpTypeInt, uint_ = NewId(), 32, 0);
    Emit(Op::OpTypeStruct, block_, uint_, uint_, uint_, uint_);
    const uint32_t block_pointer = NewId();
    Emit(Op::OpTypePointer, block_pointer, storage, block_);
    Emit(Op::OpTypePointer, word_pointer_, storage, uint_);
    Emit(Op::OpVariable, block_pointer, queue_state_, storage);
    for (uint32_t n = 0; n < 4; ++n)
      numbers_.push_back(Value(Op::OpConstant, uint_, n));
  }

  uint32_t FieldAt(size_t offset) {
    return Value(Op::OpAccessChain, word_pointer_, queue_state_,
                 numbers_[offset / 4]);
  }

  //   shader();
  //   for (round = 0; round < guard_rounds; ++round) {}
  //   if (round < 2) last_valid = min(last_valid, fence_value);
  void AddGuard(uint32_t void_type, uint32_t function_type) {
    const uint32_t start = NewId(), head = NewId(), step = NewId(),
                   after = NewId(), report = NewId(), end = NewId(),
                   next_round = NewId();
    Emit(Op::OpFunction, void_type, entry_, spv::FunctionControlMask::MaskNone,
         function_type);
    Emit(Op::OpLabel, start);
    Value(Op::OpFunctionCall, void_type, shader_);
    const uint32_t rounds =
        Value(Op::OpLoad, uint_, FieldAt(offsetof(QueueState, guard_rounds)));
    Emit(Op::OpBranch, head);

    Emit(Op::OpLabel, head);
    const uint32_t round =
        Value(Op::OpPhi, uint_, numbers_[0], start, next_round, step);
    const uint32_t again = Value(Op::OpULessThan, bool_, round, rounds);
    Emit(Op::OpLoopMerge, after, step, spv::LoopControlMask::DontUnroll);
    Emit(Op::OpBranchConditional, again, step, after);
    Emit(Op::OpLabel, step);
    Emit(Op::OpIAdd, uint_, next_round, round, numbers_[1]);
    Emit(Op::OpBranch, head);

    Emit(Op::OpLabel, after);
    const uint32_t cut_short =
        Value(Op::OpULessThan, bool_, round, numbers_[2]);
    Emit(Op::OpSelectionMerge, end, spv::SelectionControlMask::MaskNone);
    Emit(Op::OpBranchConditional, cut_short, report, end);
    Emit(Op::OpLabel, report);
    const uint32_t field = FieldAt(offsetof(QueueState, last_valid));
    const uint32_t last_valid = Value(Op::OpLoad, uint_, field);
    const uint32_t fence_value =
        Value(Op::OpLoad, uint_, FieldAt(offsetof(QueueState, fence_value)));
    const uint32_t first =
        Value(Op::OpULessThan, bool_, fence_value, last_valid);
    Emit(Op::OpStore, field,
         Value(Op::OpSelect, uint_, first, fence_value, last_valid));
    Emit(Op::OpBranch, end);
    Emit(Op::OpLabel, end);
    Emit(Op::OpReturn);
    Emit(Op::OpFunctionEnd);
  }

  const SpirvModule module_;
  const uint32_t version_;
  std::vector<uint32_t> out_;
  const uint32_t shader_ = NewId();
  const uint32_t queue_state_ = NewId();
  const uint32_t block_ = NewId();
  const uint32_t word_pointer_ = NewId();
  uint32_t entry_ = 0;
  uint32_t bool_ = 0;
  uint32_t uint_ = 0;
  // The constants from 0 to 3.
  std::vector<uint32_t> numbers_;
  bool has_loop_ = false;
};

}  // namespace

std::optional<std::vector<uint32_t>> WithLoopGuard(
    std::span<const uint32_t> spirv, std::string_view entry, uint32_t set,
    uint32_t binding) {
  GuardWriter writer(spirv, entry);
  if (!writer.has_loop()) return std::nullopt;
  return std::move(writer).Write(set, binding);
}

}  // namespace farshore
