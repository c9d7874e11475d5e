#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "re2/re2.h"
#include "worker/compile/compile.h"

namespace farshore {

// See naga/lib.rs for these two.
struct NagaBytes {
  const char* data;
  size_t size;
};
extern "C" bool FarshoreNagaCompile(NagaBytes source, NagaBytes entry,
                                    NagaBytes overrides,
                                    void (*take)(void*, NagaBytes),
                                    void (*note_uniform)(void*, uint32_t group,
                                                         uint32_t binding,
                                                         uint32_t size),
                                    void* context);

namespace {

// Dawn takes a negative literal here for an i32, and tinygrad's and jsgrad's
// shaders rely on that.
std::string WithTypedBitcasts(std::string_view source) {
  std::string text(source);
  RE2::GlobalReplace(&text, R"(bitcast<u32>\((-\d+)\))",
                     R"(bitcast<u32>(i32(\1)))");
  return text;
}

// naga has subgroups, but refuses the directive that WGSL wants for them. Lines
// and columns stay as they are.
std::string WithoutEnableSubgroups(std::string text) {
  static const LazyRE2 kDirective = {
      R"(\benable\s+(?:\w+\s*,\s*)*(subgroups\b\s*,?))", RE2::Latin1};
  static const LazyRE2 kEmpty = {R"(\b(enable\s+;))", RE2::Latin1};
  for (const RE2* pattern : {kDirective.get(), kEmpty.get()}) {
    std::string_view found;
    for (std::string_view rest = text;
         RE2::FindAndConsume(&rest, *pattern, &found);) {
      const auto start = text.begin() + (found.data() - text.data());
      std::replace_if(start, start + std::ssize(found), absl::ascii_isgraph,
                      ' ');
    }
  }
  return text;
}

// WGSL's `!=` is true for a NaN, and naga's is false.
void MakeNotEqualUnordered(Spirv& spirv) {
  const SpirvModule module(spirv);
  for (const auto& [op, operands] : module.instructions()) {
    if (op != spv::Op::OpFOrdNotEqual) continue;
    uint32_t& word = spirv[operands.data() - spirv.data() - 1];
    word = (word & ~spv::OpCodeMask) |
           static_cast<uint32_t>(spv::Op::OpFUnordNotEqual);
  }
}

struct NagaOutput {
  // SPIR-V, or an error.
  std::string bytes;
  // By group and binding. SPIR-V does not keep what `@size` adds at the end.
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> uniform_sizes;
};

}  // namespace

absl::StatusOr<internal::v1::CompiledProgram> CompileWgsl(
    const internal::v1::CompileRequest& request) {
  std::string overrides;
  for (const auto& [name, value] : DefinesOf(request)) {
    absl::StrAppend(&overrides, name, "=", value, "\n");
  }
  const auto lend = [](std::string_view text) {
    return NagaBytes{text.data(), text.size()};
  };
  const std::string entry = request.entry().empty() ? "main" : request.entry();
  NagaOutput output;
  if (!FarshoreNagaCompile(
          lend(WithoutEnableSubgroups(
              WithTypedBitcasts(WithoutByteOrderMark(request.source())))),
          lend(entry), lend(overrides),
          [](void* to, NagaBytes bytes) {
            static_cast<NagaOutput*>(to)->bytes.assign(bytes.data, bytes.size);
          },
          [](void* to, uint32_t group, uint32_t binding, uint32_t size) {
            static_cast<NagaOutput*>(to)->uniform_sizes[{group, binding}] =
                size;
          },
          &output)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the program does not compile:\n",
                     absl::StripAsciiWhitespace(output.bytes)));
  }
  ABSL_ASSIGN_OR_RETURN(Spirv spirv, ParseSpirv(output.bytes));
  MakeNotEqualUnordered(spirv);
  ABSL_ASSIGN_OR_RETURN(internal::v1::CompiledProgram program,
                        PrepareSpirv(std::move(spirv), entry, {},
                                     /*optimize=*/false, Producer::kNaga));
  for (auto& binding : *program.mutable_shader()->mutable_bindings()) {
    if (!binding.has_uniform()) continue;
    binding.mutable_uniform()->set_padded_size(std::max<uint64_t>(
        binding.uniform().padded_size(),
        output.uniform_sizes[{binding.set(), binding.binding()}]));
  }
  return program;
}

}  // namespace farshore
