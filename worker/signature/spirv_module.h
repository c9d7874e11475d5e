#ifndef FARSHORE_WORKER_SIGNATURE_SPIRV_MODULE_H_
#define FARSHORE_WORKER_SIGNATURE_SPIRV_MODULE_H_

#include <cstdint>
#include <glslang/SPIRV/spirv.hpp11>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "farshore/internal/v1/compiler.pb.h"

namespace farshore {

// What wrote a SPIR-V module.
enum class Producer : uint8_t { kAny, kNaga };

// An index of a valid SPIR-V module's instructions, names and types. It points
// into the module's words.
class SpirvModule {
 public:
  using Words = std::span<const uint32_t>;

  // Far past any device's limits, and small enough that two multiply safely.
  static constexpr uint64_t kHuge = UINT32_MAX;

  struct Instruction {
    spv::Op op;
    Words operands;
  };

  // A name and decorations, of an id or of a struct's member.
  struct Notes {
    std::string name;
    std::map<spv::Decoration, uint32_t> decorations;

    std::optional<uint32_t> Get(spv::Decoration decoration) const;
  };

  // What the module says about one id.
  struct Definition : Notes {
    spv::Op op = spv::Op::OpNop;
    // The operands that follow the result's type, if any, and its id.
    Words operands;
    std::map<uint32_t, Notes> members;
    // The remaining fields are for types. `size` ignores decorations on a
    // member of this type, such as MatrixStride.
    uint64_t size = 0;
    uint64_t alignment = 1;
    // The dtype of all the numbers in the type, if they share one.
    v1::Dtype dtype = v1::DTYPE_UNSPECIFIED;
    // The type is or contains a pointer into a buffer.
    bool has_address = false;
  };

  explicit SpirvModule(Words spirv, Producer producer = Producer::kAny);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  // For an id that is not a type or a constant, only the Notes are set.
  const Definition& operator[](uint32_t id) const;

  // A value that could not be folded counts as kHuge.
  uint64_t Constant(uint32_t id) const;
  internal::v1::ShaderBlock Layout(const Definition& structure) const;
  // Returns the type's name, form and dtype. The name is spelled as in the
  // producer's source language.
  internal::v1::ShaderMember Describe(const Definition& type) const;
  // The variables that a function uses, also through those that it calls.
  absl::flat_hash_set<uint32_t> UsedBy(uint32_t function) const;

  static std::string_view StringAt(Words words);

 private:
  void Note(const Instruction& instruction);
  void Measure(Definition& type) const;
  std::string Spell(const Definition& type, int depth) const;

  Producer producer_;
  std::vector<Instruction> instructions_;
  absl::node_hash_map<uint32_t, Definition> ids_;
};

// The one rule of Vulkan's that naga's output breaks: it gives a type in
// workgroup memory the offsets and strides that it would have in a buffer.
// Drivers ignore them there.
inline constexpr std::string_view kWorkgroupLayoutRule =
    "VUID-StandaloneSpirv-None-10684";

}  // namespace farshore

#endif  // FARSHORE_WORKER_SIGNATURE_SPIRV_MODULE_H_
