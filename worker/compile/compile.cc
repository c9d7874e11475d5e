#include "worker/compile/compile.h"

#include <glslang/build_info.h>
#include <spirv-tools/libspirv.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/names.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "worker/compile/address_analysis.h"
#include "worker/compile/ptx.h"
#include "worker/device/cuda/toolkit.h"
#include "worker/signature/cubin_symbols.h"
#include "worker/signature/cuda_types.h"

namespace farshore {
namespace {

// Part of every cache key. Raise it when the same input starts to give another
// CompiledProgram.
constexpr std::string_view kProgramFormat = "program format 4";

internal::v1::CompiledProgram Unchanged(std::string_view code,
                                        const std::string& entry) {
  internal::v1::CompiledProgram program;
  program.set_code(code);
  program.set_entry(entry);
  return program;
}

// `entry` is one of a module's `symbols`, or the name in the source of just
// one.
absl::StatusOr<std::string> SymbolOf(const std::string& entry,
                                     const std::vector<std::string>& symbols) {
  // A module without any is likely malformed, and the driver will say where.
  if (symbols.empty() || std::ranges::count(symbols, entry) > 0) return entry;
  std::vector<std::string> named;
  std::ranges::copy_if(symbols, std::back_inserter(named),
                       [&](const std::string& symbol) {
                         return Demangle(symbol).name == entry;
                       });
  if (named.size() == 1) return named[0];
  return absl::InvalidArgumentError(absl::StrCat(
      "the program has ", named.empty() ? "no entry point " : "overloads of ",
      Quoted(entry), "; name one of [",
      CleanText(absl::StrJoin(named.empty() ? symbols : named, ", "), kKiB),
      "]"));
}

std::vector<std::string> KernelsOf(const PtxModule& module) {
  std::vector<std::string> symbols;
  for (const PtxModule::Function& function : module.functions) {
    if (function.kernel) symbols.push_back(function.name);
  }
  return symbols;
}

}  // namespace

Defines DefinesOf(const internal::v1::CompileRequest& request) {
  Defines defines;
  for (std::string_view option : request.options()) {
    if (!absl::ConsumePrefix(&option, "-D")) continue;
    const std::pair<std::string, std::string> define =
        absl::StrSplit(option, absl::MaxSplits('=', 1));
    defines[define.first] = define.second;
  }
  return defines;
}

void ReadPtx(const PtxModule& module, internal::v1::CompiledProgram& program) {
  FindStoredAddresses(module, program);
  // A mangled name tells more, such as what a pointer points to.
  if (!program.parameters().empty() || program.entry().starts_with("_Z"))
    return;
  const auto kernel = std::ranges::find(module.functions, program.entry(),
                                        &PtxModule::Function::name);
  if (kernel == module.functions.end()) return;
  for (const std::string& type : kernel->parameter_types) {
    program.add_parameters()->set_type(type);
  }
}

absl::StatusOr<internal::v1::CompiledProgram> Compile(
    const internal::v1::CompileRequest& request) {
  switch (request.language()) {
    case v1::LANGUAGE_CUDA:
      return CompileCuda(request);
    case v1::LANGUAGE_PTX: {
      // The driver would also accept a binary image here, without any check.
      if (const std::string_view text =
              absl::NullSafeStringView(request.source().c_str());
          text.find(".version") == std::string_view::npos) {
        return absl::InvalidArgumentError(
            "this is not PTX: it has no .version directive");
      }
      const std::string_view ptx = WithoutByteOrderMark(request.source());
      const PtxModule module = PtxModule::Parse(ptx);
      ABSL_ASSIGN_OR_RETURN(const std::string entry,
                            SymbolOf(request.entry(), KernelsOf(module)));
      auto program = Unchanged(ptx, entry);
      ReadPtx(module, program);
      return program;
    }
    case v1::LANGUAGE_CUBIN: {
      ABSL_RETURN_IF_ERROR(CheckCubin(request.source()));
      ABSL_ASSIGN_OR_RETURN(
          const std::string entry,
          SymbolOf(request.entry(), FunctionsInCubin(request.source())));
      auto program = Unchanged(request.source(), entry);
      program.set_unkept_address(UnkeptAddressOfCubin(request.source()));
      program.set_stores_buffer_addresses(true);
      return program;
    }
    case v1::LANGUAGE_GLSL:
      return CompileGlsl(request);
    case v1::LANGUAGE_WGSL:
      return CompileWgsl(request);
    case v1::LANGUAGE_SPIRV: {
      ABSL_ASSIGN_OR_RETURN(Spirv spirv, ParseSpirv(request.source()));
      return PrepareSpirv(std::move(spirv), request.entry(), DefinesOf(request),
                          /*optimize=*/false);
    }
    default:
      return absl::UnimplementedError(absl::StrCat("there is no compiler for ",
                                                   NameOf(request.language())));
  }
}

internal::v1::CompilerInfo DescribeCompilers() {
  internal::v1::CompilerInfo info;
  info.set_vulkan_version(absl::StrCat(
      "glslang ", GLSLANG_VERSION_MAJOR, ".", GLSLANG_VERSION_MINOR, ".",
      GLSLANG_VERSION_PATCH, ", SPIRV-Tools ", spvSoftwareVersionString(),
      ", naga " FARSHORE_NAGA_VERSION ", ", kProgramFormat));
  std::vector<std::string> names;
  std::vector<std::string> problems;
  for (const Toolkit& toolkit : kToolkits) {
    const auto nvrtc = DescribeNvrtc(toolkit.major);
    if (!nvrtc.ok()) {
      problems.emplace_back(nvrtc.status().message());
      continue;
    }
    names.push_back(nvrtc->version());
    (*info.add_nvrtc() = *nvrtc)
        .set_version(absl::StrCat(names.back(), ", ", kProgramFormat));
  }
  info.set_cuda_version(
      absl::StrCat(names.empty() ? "no NVRTC" : absl::StrJoin(names, " and "),
                   ", ", kProgramFormat));
  if (names.empty()) {
    problems.emplace_back("install a CUDA toolkit, or set CUDA_HOME");
    info.set_nvrtc_problem(CleanText(absl::StrJoin(problems, "; "), 1024));
  }
  return info;
}

}  // namespace farshore
