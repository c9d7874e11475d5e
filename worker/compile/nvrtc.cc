#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "worker/compile/compile.h"
#include "worker/compile/cuda_parameters.h"
#include "worker/compile/file_guard.h"
#include "worker/compile/standard_headers.h"
#include "worker/device/cuda/toolkit.h"

namespace farshore {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDeviceByDefault =
    "--device-as-default-execution-space";

// clang-format off
#define FARSHORE_NVRTC_FUNCTIONS(X)                                          \
  X(nvrtcAddNameExpression) X(nvrtcCompileProgram) X(nvrtcCreateProgram)     \
  X(nvrtcDestroyProgram) X(nvrtcGetCUBIN) X(nvrtcGetCUBINSize)               \
  X(nvrtcGetErrorString) X(nvrtcGetLoweredName) X(nvrtcGetProgramLog)        \
  X(nvrtcGetProgramLogSize) X(nvrtcGetPTX) X(nvrtcGetPTXSize)                \
  X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) X(nvrtcVersion)
// clang-format on

struct Nvrtc {
#define FARSHORE_DECLARE(name) \
  decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  FARSHORE_NVRTC_FUNCTIONS(FARSHORE_DECLARE)
#undef FARSHORE_DECLARE

  // The library's real file, whose name has its full version.
  fs::path path;

  // The toolkit's own headers, such as cuda_fp16.h.
  fs::path include() const {
    return path.parent_path().parent_path() / "include";
  }

  // From 12.9 on, NVRTC keeps a cache in the driver.
  bool has_cache() const {
    int major = 0;
    int minor = 0;
    nvrtcVersion(&major, &minor);
    return std::pair(major, minor) >= std::pair(12, 9);
  }

  absl::Status Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return absl::InvalidArgumentError(nvrtcGetErrorString(result));
  }
};

absl::StatusOr<Nvrtc> LoadNvrtc(int major) {
  ABSL_ASSIGN_OR_RETURN(void* library, LoadCudaLibrary("nvrtc", major));
  Nvrtc nvrtc;
#define FARSHORE_LOAD(name)                                                   \
  nvrtc.name = reinterpret_cast<decltype(nvrtc.name)>(dlsym(library, #name)); \
  if (!nvrtc.name) return absl::NotFoundError("NVRTC lacks " #name);
  FARSHORE_NVRTC_FUNCTIONS(FARSHORE_LOAD)
#undef FARSHORE_LOAD
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(nvrtc.nvrtcCompileProgram), &info);
  nvrtc.path = fs::canonical(info.dli_fname);
  return nvrtc;
}

// Reads one of a program's outputs.
template <typename GetSize, typename Get>
std::string Output(nvrtcProgram program, GetSize get_size, Get get) {
  size_t size = 0;
  get_size(program, &size);
  std::string output(size, '\0');
  if (size > 0) get(program, output.data());
  return output;
}

std::vector<std::string> Options(const Nvrtc& nvrtc,
                                 const internal::v1::CompileRequest& request) {
  std::vector<std::string> options(request.options().begin(),
                                   request.options().end());
  // These are nvcc's names for what NVRTC does anyway.
  std::erase_if(options, [](const std::string& option) {
    return option == "-O2" || option == "-O3" ||
           option == "--expt-relaxed-constexpr";
  });
  // A user may name an architecture, such as sm_90a, for chip-specific
  // instructions.
  if (std::ranges::none_of(options, [](const std::string& option) {
        return absl::StartsWith(option, "-arch") ||
               absl::StartsWith(option, "--gpu-architecture");
      })) {
    options.push_back(absl::StrCat("--gpu-architecture=", request.target()));
  }
  // The compiler must not load a driver.
  if (nvrtc.has_cache()) options.emplace_back("--no-cache");
  // Headers such as cuda.h declare functions without __device__.
  if (std::ranges::none_of(options, [](const std::string& option) {
        return option == "-default-device" || option == kDeviceByDefault;
      })) {
    options.emplace_back(kDeviceByDefault);
  }
  const fs::path include = nvrtc.include();
  options.push_back(absl::StrCat("-I", include.native()));
  options.push_back(absl::StrCat("-I", (include / "cccl").native()));
  return options;
}

// Where source may take headers from: the toolkit, and the worker's --readable.
std::vector<fs::path> HeaderFolders(const Nvrtc& nvrtc) {
  const char* readable = std::getenv("FARSHORE_READABLE");
  const std::vector<std::string> named =
      absl::StrSplit(readable ? readable : "", ':', absl::SkipEmpty());
  std::vector<fs::path> folders(named.begin(), named.end());
  folders.push_back(nvrtc.include());
  return folders;
}

absl::Status CompileError(const std::string& entry, std::string_view log) {
  // NVRTC reports a wrong entry name as errors in its generated file
  // __nv_name_map. They can come before the source's own errors.
  const std::vector<std::string_view> lines = absl::StrSplit(log, '\n');
  const bool wrong_entry =
      absl::StrContains(log, "__nv_name_map") &&
      std::ranges::none_of(lines, [](std::string_view line) {
        return absl::StrContains(line, "error: ") &&
               !line.starts_with("__nv_name_map");
      });
  return absl::InvalidArgumentError(absl::StrCat(
      wrong_entry
          ? absl::StrCat("the program has no entry point ", Quoted(entry))
          : "the program does not compile",
      ":\n", absl::StripAsciiWhitespace(log)));
}

// With `typed`, also asks NVRTC for the types of the kernel's parameters.
absl::StatusOr<internal::v1::CompiledProgram> RunNvrtc(
    const Nvrtc& nvrtc, const internal::v1::CompileRequest& request,
    bool typed) {
  constexpr const char* kHeaderName = "farshore_signature.h";
  // Dropping a byte order mark leaves the texts NUL-terminated, as NVRTC needs.
  std::vector<const char*> header_names = {kHeaderName};
  std::vector<const char*> header_texts = {kSignatureHeader};
  for (const internal::v1::Header& header : request.headers()) {
    header_names.push_back(header.name().c_str());
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
    header_texts.push_back(WithoutByteOrderMark(header.text()).data());
  }
  const std::vector<internal::v1::Header> standard = StandardHeaders();
  for (const internal::v1::Header& header : standard) {
    // A program's own header of the same name counts.
    if (std::ranges::count(header_names, header.name()) > 0) continue;
    header_names.push_back(header.name().c_str());
    header_texts.push_back(header.text().c_str());
  }
  nvrtcProgram program = nullptr;
  ABSL_RETURN_IF_ERROR(nvrtc.Check(nvrtc.nvrtcCreateProgram(
      &program, std::string(WithoutByteOrderMark(request.source())).c_str(),
      "program.cu", static_cast<int>(header_texts.size()), header_texts.data(),
      header_names.data())));
  const absl::Cleanup destroy = [&] { nvrtc.nvrtcDestroyProgram(&program); };
  ABSL_RETURN_IF_ERROR(nvrtc.Check(
      nvrtc.nvrtcAddNameExpression(program, request.entry().c_str())));

  std::vector<std::string> options = Options(nvrtc, request);
  const std::string signature = SignatureExpression(request.entry());
  if (typed) {
    options.push_back(absl::StrCat("--pre-include=", kHeaderName));
    ABSL_RETURN_IF_ERROR(
        nvrtc.Check(nvrtc.nvrtcAddNameExpression(program, signature.c_str())));
  }
  std::vector<const char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), &std::string::c_str);
  if (const FileGuard guard(HeaderFolders(nvrtc));
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(arguments.size()),
                                arguments.data()) != NVRTC_SUCCESS) {
    return CompileError(
        request.entry(),
        absl::StripSuffix(Output(program, nvrtc.nvrtcGetProgramLogSize,
                                 nvrtc.nvrtcGetProgramLog),
                          std::string_view("\0", 1)));
  }

  const char* lowered = nullptr;
  ABSL_RETURN_IF_ERROR(nvrtc.Check(
      nvrtc.nvrtcGetLoweredName(program, request.entry().c_str(), &lowered)));
  internal::v1::CompiledProgram compiled;
  compiled.set_entry(lowered);
  compiled.set_code(
      Output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN));
  const std::string ptx(absl::StripSuffix(
      Output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
      std::string_view("\0", 1)));
  // A virtual architecture gives PTX alone.
  compiled.code().empty() ? compiled.set_code(ptx) : compiled.set_ptx(ptx);
  if (typed) {
    ABSL_RETURN_IF_ERROR(nvrtc.Check(
        nvrtc.nvrtcGetLoweredName(program, signature.c_str(), &lowered)));
    AddParameters(lowered, request.source(), request.entry(), compiled);
  }
  ReadPtx(PtxModule::Parse(ptx), compiled);
  return compiled;
}

}  // namespace

absl::StatusOr<internal::v1::CompilerInfo::Nvrtc> DescribeNvrtc(int major) {
  ABSL_ASSIGN_OR_RETURN(const Nvrtc nvrtc, LoadNvrtc(major));
  int count = 0;
  ABSL_RETURN_IF_ERROR(nvrtc.Check(nvrtc.nvrtcGetNumSupportedArchs(&count)));
  std::vector<int> architectures(count);
  ABSL_RETURN_IF_ERROR(
      nvrtc.Check(nvrtc.nvrtcGetSupportedArchs(architectures.data())));
  internal::v1::CompilerInfo::Nvrtc described;
  described.set_major(major);
  described.set_version(nvrtc.path.filename().native());
  described.mutable_architectures()->Add(architectures.begin(),
                                         architectures.end());
  return described;
}

absl::StatusOr<internal::v1::CompiledProgram> CompileCuda(
    const internal::v1::CompileRequest& request) {
  ABSL_ASSIGN_OR_RETURN(
      const Nvrtc nvrtc,
      LoadNvrtc(request.cuda_major() == 0
                    ? kToolkits[0].major
                    : static_cast<int>(request.cuda_major())));
  auto compiled = RunNvrtc(nvrtc, request, /*typed=*/true);
  // If the probe for parameter types is in the error, compile without it: not
  // every type can be a kernel template's argument, and the log should have
  // only the user's own errors.
  if (absl::StrContains(compiled.status().message(), "farshore_")) {
    return RunNvrtc(nvrtc, request, /*typed=*/false);
  }
  return compiled;
}

}  // namespace farshore
