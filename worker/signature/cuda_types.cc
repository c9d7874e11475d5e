#include "worker/signature/cuda_types.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace farshore {

namespace {

using Spelling = std::pair<std::string_view, v1::Dtype>;

constexpr auto kScalars = std::to_array<Spelling>({
    {"bool", v1::DTYPE_BOOL},        {"char", v1::DTYPE_INT8},
    {"signed char", v1::DTYPE_INT8}, {"unsigned char", v1::DTYPE_UINT8},
    {"short", v1::DTYPE_INT16},      {"unsigned short", v1::DTYPE_UINT16},
    {"int", v1::DTYPE_INT32},        {"unsigned int", v1::DTYPE_UINT32},
    {"long", v1::DTYPE_INT64},       {"unsigned long", v1::DTYPE_UINT64},
    {"long long", v1::DTYPE_INT64},  {"unsigned long long", v1::DTYPE_UINT64},
    {"__half", v1::DTYPE_FLOAT16},   {"__nv_bfloat16", v1::DTYPE_BFLOAT16},
    {"float", v1::DTYPE_FLOAT32},    {"double", v1::DTYPE_FLOAT64},
    {".s8", v1::DTYPE_INT8},         {".s16", v1::DTYPE_INT16},
    {".s32", v1::DTYPE_INT32},       {".s64", v1::DTYPE_INT64},
    {".u8", v1::DTYPE_UINT8},        {".u16", v1::DTYPE_UINT16},
    {".u32", v1::DTYPE_UINT32},      {".u64", v1::DTYPE_UINT64},
    {".f16", v1::DTYPE_FLOAT16},     {".f32", v1::DTYPE_FLOAT32},
    {".f64", v1::DTYPE_FLOAT64},
});

// The vectors whose names do not start with their scalar's.
constexpr auto kVectorStems = std::to_array<Spelling>({
    {"uchar", v1::DTYPE_UINT8},
    {"ushort", v1::DTYPE_UINT16},
    {"uint", v1::DTYPE_UINT32},
    {"ulong", v1::DTYPE_UINT64},
    {"longlong", v1::DTYPE_INT64},
    {"ulonglong", v1::DTYPE_UINT64},
});

v1::Dtype DtypeIn(const auto& table, std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Spelling::first);
  return found == table.end() ? v1::DTYPE_UNSPECIFIED : found->second;
}

// For names such as "float4", "__half2" and "double4_32a".
v1::Dtype ElementOfVector(std::string_view name) {
  name = absl::StripSuffix(absl::StripSuffix(name, "_16a"), "_32a");
  if (name.empty() || name.back() < '1' || name.back() > '4') {
    return v1::DTYPE_UNSPECIFIED;
  }
  name.remove_suffix(1);
  const v1::Dtype dtype = DtypeIn(kScalars, name);
  return dtype != v1::DTYPE_UNSPECIFIED ? dtype : DtypeIn(kVectorStems, name);
}

int BracketStep(char c) {
  return absl::StrContains("([{<", c)   ? 1
         : absl::StrContains(")]}>", c) ? -1
                                        : 0;
}

// The position of the bracket that matches the one at the end of `text`.
size_t OpeningBracket(std::string_view text) {
  int depth = 0;
  for (size_t i = text.size(); i-- > 0;) {
    depth += BracketStep(text[i]);
    if (depth == 0) return i;
  }
  return 0;
}

}  // namespace

std::vector<std::string> SplitParameters(std::string_view list) {
  std::vector<std::string> parts;
  if (absl::StripAsciiWhitespace(list).empty()) return parts;
  parts.emplace_back();
  for (int depth = 0; const char c : list) {
    depth += BracketStep(c);
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  for (std::string& part : parts) absl::StripAsciiWhitespace(&part);
  return parts;
}

CudaPrototype Demangle(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
      &std::free);
  std::string_view text = demangled ? demangled.get() : "";
  if (!symbol.starts_with("_Z") || !text.ends_with(')')) return {symbol};
  // Only a template's instance has its return type.
  absl::ConsumePrefix(&text, "void ");
  const size_t open = OpeningBracket(text);
  return {std::string(text.substr(0, open)),
          SplitParameters(text.substr(open + 1, text.size() - open - 2))};
}

CudaType ParseCudaType(std::string_view spelling) {
  const std::string plain = absl::StrReplaceAll(
      spelling, {{" const", ""}, {" volatile", ""}, {" restrict", ""}});
  std::string_view name = plain;
  CudaType type;
  type.pointer =
      absl::ConsumeSuffix(&name, "*") || absl::ConsumeSuffix(&name, "&");
  // A pointer to rows, such as "float (*) [16]".
  if (const size_t rows = name.find(" (*) ["); rows != std::string_view::npos) {
    name = name.substr(0, rows);
    type.pointer = true;
  }
  if (name.ends_with('*')) {
    type.dtype = v1::DTYPE_UINT64;
  } else if (!type.pointer || name != "char") {
    type.dtype = DtypeIn(kScalars, name);
    type.scalar = !type.pointer && type.dtype != v1::DTYPE_UNSPECIFIED;
    if (type.dtype == v1::DTYPE_UNSPECIFIED) type.dtype = ElementOfVector(name);
  }
  type.any_sign = name.starts_with(".u");
  return type;
}

}  // namespace farshore
