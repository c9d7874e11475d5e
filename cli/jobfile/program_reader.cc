// The programs of a job file.

#include <algorithm>
#include <array>
#include <span>

#include "absl/status/status_macros.h"
#include "cli/jobfile/task_reader.h"
#include "common/names.h"
#include "protocol/backends.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

// In order of preference.
constexpr std::array kLanguages = {v1::LANGUAGE_CUDA,  v1::LANGUAGE_PTX,
                                   v1::LANGUAGE_CUBIN, v1::LANGUAGE_GLSL,
                                   v1::LANGUAGE_SPIRV, v1::LANGUAGE_WGSL};

absl::StatusOr<const JobInputs::Input*> ReadSource(const YamlValue& value,
                                                   JobInputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const std::string name, value.AsFileName());
  return value.At(inputs.Add(InputFile{name}));
}

bool TakesSetting(v1::Language language, std::string_view key) {
  return language == v1::LANGUAGE_CUDA || language == v1::LANGUAGE_GLSL ||
         (key == "defines" && BackendOf(language).has_specialization_constants);
}

// Refuses a setting that would have no effect on any of `sources`.
absl::Status CheckSettingsApply(const YamlValue& value, const auto& sources) {
  for (const std::string_view key : {"defines", "options", "headers"}) {
    const std::optional<YamlValue> setting = value.Find(key);
    if (setting &&
        std::ranges::none_of(sources, [&](const v1::ProgramAlloc& source) {
          return TakesSetting(source.language(), key);
        })) {
      return setting->Error(NameOf(sources.begin()->language()), " takes no ",
                            Quoted(key));
    }
  }
  return absl::OkStatus();
}

// Reads the settings that a program and each of its languages can both have.
absl::Status ReadCompileSettings(const YamlValue& value, JobInputs& inputs,
                                 v1::ProgramAlloc& source) {
  ABSL_RETURN_IF_ERROR(value.Get("entry", *source.mutable_entry()));
  if (TakesSetting(source.language(), "defines")) {
    ABSL_RETURN_IF_ERROR(
        value.GetStrings("defines", *source.mutable_defines()));
  }
  if (!TakesSetting(source.language(), "options")) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(value.GetList("options", *source.mutable_options()));
  ABSL_ASSIGN_OR_RETURN(const auto names, value.ItemsOf("headers"));
  for (const YamlValue& header : names) {
    ABSL_ASSIGN_OR_RETURN(const std::string name, header.As<std::string>());
    ABSL_ASSIGN_OR_RETURN(const auto* input, ReadSource(header, inputs));
    (*source.mutable_headers())[name] = input->content;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::TaskProgram> ReadProgram(const YamlValue& value,
                                            JobInputs& inputs) {
  ABSL_RETURN_IF_ERROR(
      value.CheckKeys({"cuda", "ptx", "cubin", "glsl", "spirv", "wgsl", "entry",
                       "options", "defines", "headers"}));
  v1::TaskProgram program;
  program.set_label(value.where());
  for (const v1::Language language : kLanguages) {
    const std::optional<YamlValue> variant = value.Find(NameOf(language));
    if (!variant) continue;
    v1::ProgramAlloc& source = *program.add_sources();
    source.set_language(language);
    if (BackendOf(language).default_entry.empty())
      source.set_entry(value.key());
    ABSL_RETURN_IF_ERROR(ReadCompileSettings(value, inputs, source));
    // An entry that several languages share cannot be GLSL's, which is "main".
    if (language == v1::LANGUAGE_GLSL && program.sources_size() > 1) {
      source.clear_entry();
    }
    if (variant->IsMap()) {
      ABSL_RETURN_IF_ERROR(variant->CheckKeys(
          {"file", "entry", "options", "defines", "headers"}));
      ABSL_RETURN_IF_ERROR(CheckSettingsApply(*variant, std::span(&source, 1)));
      ABSL_RETURN_IF_ERROR(ReadCompileSettings(*variant, inputs, source));
    }
    ABSL_ASSIGN_OR_RETURN(const auto* input, ReadSource(*variant, inputs));
    *source.mutable_content() = input->content;
    program.add_files(CleanText(input->file.name, kMaxTaskNameBytes));
  }
  if (program.sources().empty()) {
    return value.Error("program ", Quoted(value.key()),
                       " needs a file under cuda, ptx, cubin, glsl, spirv or "
                       "wgsl");
  }
  ABSL_RETURN_IF_ERROR(CheckSettingsApply(value, program.sources()));
  return program;
}

}  // namespace farshore::cli
