#include <algorithm>
#include <memory>
#include <shaderc/shaderc.hpp>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "re2/re2.h"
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

// Whether the source seems to declare a specialization constant called `name`.
// A macro of that name would break the declaration.
bool MayNameConstant(const internal::v1::CompileRequest& request,
                     const std::string& name) {
  const RE2 declaration(absl::StrCat(R"(constant_id\b[^;]*\w\s+)",
                                     RE2::QuoteMeta(name), R"(\s*=)"),
                        RE2::Latin1);
  return RE2::PartialMatch(request.source(), declaration) ||
         std::ranges::any_of(request.headers(), [&](const auto& header) {
           return RE2::PartialMatch(header.text(), declaration);
         });
}

// Passes the request's defines as macros, except those in `constants`.
absl::StatusOr<Spirv> RunGlslang(const internal::v1::CompileRequest& request,
                                 const Defines& constants) {
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan,
                               shaderc_env_version_vulkan_1_3);
  options.SetIncluder(std::make_unique<HeaderIncluder>(request));
  for (const auto& [name, value] : DefinesOf(request)) {
    if (!constants.contains(name)) options.AddMacroDefinition(name, value);
  }
  for (const std::string& option : request.options()) {
    if (option.starts_with("-D") || option == "-O" || option == "-O0") continue;
    // A client looks there, and sends the headers that it finds.
    if (option.starts_with("-I")) continue;
    if (option == "-g") {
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
  return Spirv(result.begin(), result.end());
}

}  // namespace

absl::StatusOr<internal::v1::CompiledProgram> CompileGlsl(
    const internal::v1::CompileRequest& request) {
  const auto is_id = [](const std::string& name) {
    return absl::ascii_isdigit(name[0]);
  };
  Defines constants = DefinesOf(request);
  std::erase_if(constants, [&](const auto& define) {
    return !is_id(define.first) && !MayNameConstant(request, define.first);
  });
  ABSL_ASSIGN_OR_RETURN(Spirv spirv, RunGlslang(request, constants));
  // The declaration may have been in a comment, or behind an #if.
  const auto ids = SpecializationIds(spirv);
  if (std::erase_if(constants, [&](const auto& define) {
        return !is_id(define.first) && !ids.contains(define.first);
      }) > 0) {
    ABSL_ASSIGN_OR_RETURN(spirv, RunGlslang(request, constants));
  }
  bool optimize = false;
  for (const std::string& option : request.options()) {
    if (option.starts_with("-O")) optimize = option == "-O";
  }
  return PrepareSpirv(std::move(spirv), request.entry(), constants, optimize);
}

}  // namespace farshore
