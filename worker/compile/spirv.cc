#include <cstring>
#include <glslang/SPIRV/spirv.hpp11>
#include <spirv-tools/libspirv.hpp>
#include <spirv-tools/optimizer.hpp>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "worker/compile/compile.h"
#include "worker/signature/reflection.h"
#include "worker/signature/spirv_module.h"

namespace farshore {

absl::StatusOr<Spirv> ParseSpirv(std::string_view bytes) {
  Spirv words(bytes.size() / 4);
  if (words.empty() || bytes.size() % 4 != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the SPIR-V is not valid: ", bytes.size(),
                     " bytes are no whole number of words"));
  }
  std::memcpy(words.data(), bytes.data(), bytes.size());
  if (words[0] == __builtin_bswap32(spv::MagicNumber)) {
    for (uint32_t& word : words) word = __builtin_bswap32(word);
  }
  return words;
}

absl::StatusOr<internal::v1::CompiledProgram> PrepareSpirv(
    Spirv spirv, std::string_view entry, const Defines& constants,
    bool optimize, Producer producer) {
  std::string log;
  const auto to_log = [&](spv_message_level_t, const char*,
                          const spv_position_t&, const char* message) {
    absl::StrAppend(&log, "\n", message);
  };
  spvtools::ValidatorOptions rules;
  rules.SetScalarBlockLayout(true);
  spvtools::SpirvTools validator(SPV_ENV_VULKAN_1_3);
  validator.SetMessageConsumer(to_log);
  if (!validator.Validate(spirv.data(), spirv.size(), rules) &&
      !(producer == Producer::kNaga &&
        absl::StrContains(log, kWorkgroupLayoutRule))) {
    return absl::InvalidArgumentError(
        absl::StrCat("the SPIR-V is not valid:", log));
  }
  const auto transform = [&](const auto& add_passes, Spirv& result) {
    spvtools::Optimizer optimizer(SPV_ENV_VULKAN_1_3);
    optimizer.SetMessageConsumer(to_log);
    add_passes(optimizer);
    if (optimizer.Run(spirv.data(), spirv.size(), &result, rules,
                      /*skip_validation=*/true)) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the SPIR-V could not be processed:", log));
  };

  ABSL_RETURN_IF_ERROR(Specialize(spirv, constants));
  // Sizes may depend on specialization constants.
  Spirv frozen;
  ABSL_RETURN_IF_ERROR(transform(
      [](spvtools::Optimizer& optimizer) {
        optimizer.RegisterPass(spvtools::CreateFlattenDecorationPass())
            .RegisterPass(spvtools::CreateFreezeSpecConstantValuePass())
            .RegisterPass(spvtools::CreateFoldSpecConstantOpAndCompositePass());
      },
      frozen));
  if (!constants.empty() &&
      !validator.Validate(frozen.data(), frozen.size(), rules)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the program is not valid with these defines:", log));
  }
  internal::v1::CompiledProgram program;
  program.set_entry(entry.empty() ? "main" : entry);
  ABSL_ASSIGN_OR_RETURN(*program.mutable_shader(),
                        Reflect(frozen, program.entry(), producer));
  program.set_stores_buffer_addresses(
      MayStoreAddresses(frozen, program.shader()));

  if (optimize) {
    ABSL_RETURN_IF_ERROR(transform(
        [](spvtools::Optimizer& optimizer) {
          optimizer.RegisterPerformancePasses();
        },
        spirv));
  } else if (producer == Producer::kNaga) {
    // For reflection, an unused binding was kept by a pointer that is never
    // used. Remove it, since the validation layer takes it for a write.
    ABSL_RETURN_IF_ERROR(transform(
        [](spvtools::Optimizer& optimizer) {
          optimizer.RegisterPass(spvtools::CreateAggressiveDCEPass());
        },
        spirv));
  }
  program.set_code(std::string_view(reinterpret_cast<const char*>(spirv.data()),
                                    4 * spirv.size()));
  return program;
}

}  // namespace farshore
