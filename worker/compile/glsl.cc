#include <memory>
#include <shaderc/shaderc.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "worker/compile/compile.h"

namespace farshore {
namespace {

// Finds includes among the request's headers, and nowhere else.
class HeaderIncluder final : public shaderc::CompileOptions::IncluderInterface {
 public:
  explicit HeaderIncluder(const internal::v1::CompileRequest& request)
      : request_(request) {}

  shaderc_include_result* GetInclude(const char* name, shaderc_include_type,
                                     const char*, size_t depth) override {
    constexpr size_t kMaxDepth = 64;
    if (depth > kMaxDepth) return Result("", "includes are nested too deeply");
    for (const internal::v1::Header& header : request_.headers()) {
      if (header.name() == name) {
        return Result(header.name(), WithoutByteOrderMark(header.text()));
      }
    }
    return Result("", "it is not among the program's headers");
  }

  void ReleaseInclude(shaderc_include_result* result) override {
    delete result;
  }

 private:
  // With an empty name, `text` is an error.
  static shaderc_include_result* Result(std::string_view name,
                                        std::string_view text) {
    return new shaderc_include_result{name.data(), name.size(), text.data(),
                                      text.size(), nullptr};
  }

  const internal::v1::CompileRequest& request_;
};

}  // namespace

absl::StatusOr<internal::v1::CompiledProgram> CompileGlsl(
    const internal::v1::CompileRequest& request) {
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan,
                               shaderc_env_version_vulkan_1_3);
  options.SetIncluder(std::make_unique<HeaderIncluder>(request));
  bool optimize = false;
  for (std::string_view option : request.options()) {
    if (absl::ConsumePrefix(&option, "-D")) {
      const std::pair<std::string, std::string> macro =
          absl::StrSplit(option, absl::MaxSplits('=', 1));
      options.AddMacroDefinition(macro.first, macro.second);
    } else if (option == "-O" || option == "-O0") {
      optimize = option == "-O";
    } else if (option == "-g") {
      options.SetGenerateDebugInfo();
    } else if (option == "-w") {
      options.SetSuppressWarnings();
    } else if (option == "-Werror") {
      options.SetWarningsAsErrors();
    } else {
      return absl::InvalidArgumentError(absl::StrCat(
          "unknown option ", Quoted(option),
          "; GLSL takes -DNAME[=VALUE], -O, -O0, -g, -w and -Werror"));
    }
  }
  const shaderc::SpvCompilationResult result =
      shaderc::Compiler().CompileGlslToSpv(
          std::string(WithoutByteOrderMark(request.source())),
          shaderc_compute_shader, "program.comp", options);
  if (result.GetCompilationStatus() != shaderc_compilation_status_success) {
    return absl::InvalidArgumentError(
        absl::StrCat("the program does not compile:\n",
                     absl::StripAsciiWhitespace(result.GetErrorMessage())));
  }
  return PrepareSpirv({result.begin(), result.end()}, request.entry(),
                      optimize);
}

}  // namespace farshore
