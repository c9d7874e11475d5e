#include "cli/jobfile/values/scope.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cli/jobfile/values/arithmetic.h"
#include "cli/jobfile/values/mistakes.h"
#include "common/status.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

absl::StatusOr<std::string> PropertyOf(const Layout& layout,
                                       std::string_view property) {
  const auto& [dtype, shape] = layout;
  const int rank = static_cast<int>(shape.size());
  if (property == "dtype") return std::string(dtype.name);
  if (property == "bytes") return absl::StrCat(*layout.Bytes());
  if (property == "size") return absl::StrCat(*layout.Bytes() / dtype.size);
  if (property == "height" || property == "width" || property == "channels") {
    if (rank != 2 && rank != 3) {
      return FormatError("it is ", layout.ToString(),
                         ", and only two or three dimensions have a ",
                         property);
    }
    if (property == "channels") return absl::StrCat(rank == 3 ? shape[2] : 1);
    return absl::StrCat(shape[property == "height" ? 0 : 1]);
  }
  std::string_view index = property;
  if (int axis = 0; absl::ConsumePrefix(&index, "shape[") &&
                    absl::ConsumeSuffix(&index, "]") &&
                    absl::SimpleAtoi(index, &axis)) {
    if (axis < -rank || axis >= rank) {
      return FormatError("it is ", layout.ToString(), ", with no axis ", axis);
    }
    return absl::StrCat(shape[axis < 0 ? axis + rank : axis]);
  }
  return FormatError("no single value is named ", Quoted(property),
                     "; there are width, height, channels, shape[AXIS], size, "
                     "bytes and dtype");
}

}  // namespace

absl::StatusOr<std::string> Scope::Lookup(std::string_view name) const {
  if (const auto it = variables.find(name); it != variables.end()) {
    return it->second;
  }
  const size_t dot = name.rfind('.');
  const auto buffer = dot == std::string_view::npos
                          ? buffers.end()
                          : buffers.find(name.substr(0, dot));
  if (buffer != buffers.end() && !buffer->second.faulty) {
    absl::StatusOr<std::string> value =
        PropertyOf(buffer->second.layout, name.substr(dot + 1));
    if (value.ok()) return value;
    return InContext("buffer " + Quoted(buffer->first), value.status());
  }
  if (buffer != buffers.end() || lacks_variables) return KnockOnError();
  std::vector<std::string> known;
  for (const auto& [variable, value] : variables) known.push_back(variable);
  std::string message = "unknown variable " + Quoted(name);
  if (!known.empty()) {
    absl::StrAppend(&message, "; there are [", absl::StrJoin(known, ", "), "]");
  }
  if (dot != std::string_view::npos &&
      std::ranges::none_of(known, [&](const std::string& variable) {
        return variable.starts_with(name.substr(0, dot + 1));
      })) {
    absl::StrAppend(&message, "; no earlier buffer is named ",
                    Quoted(name.substr(0, dot)));
  }
  return FormatError(message);
}

absl::StatusOr<std::string> Scope::Substitute(std::string_view text) const {
  const auto lookup = [this](std::string_view name) { return Lookup(name); };
  std::string result;
  for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    const bool escaped = start > 0 && text[start - 1] == '$';
    result += text.substr(0, start);
    text.remove_prefix(start + 2);
    const size_t end = text.find('}');
    const std::string_view inside = text.substr(0, end);
    if (!has_sweep && std::ranges::none_of(buffers, [&](const auto& buffer) {
          return absl::StrContains(inside, buffer.first + ".");
        })) {
      result += "${";
      continue;
    }
    if (escaped) {
      result += '{';
      continue;
    }
    if (end == std::string_view::npos) {
      return FormatError("a \"${\" has no \"}\"");
    }
    if (const absl::StatusOr<std::string> value = Lookup(inside); value.ok()) {
      result += *value;
    } else if (inside.find_first_of("+-*/%(") == std::string_view::npos) {
      return value.status();
    } else {
      const absl::StatusOr<int64_t> number = EvaluateWhole(inside, lookup);
      ABSL_RETURN_IF_ERROR(InContext(Quoted(inside), number.status()));
      absl::StrAppend(&result, *number);
    }
    if (result.size() > kMaxJobFileBytes) {
      return FormatError("with its variables, the value is larger than ",
                         FormatBytes(kMaxJobFileBytes));
    }
    text.remove_prefix(end + 1);
  }
  return result += text;
}

const NamedBuffer* Scope::OwnerOfShape(std::string_view text) const {
  if (absl::ConsumePrefix(&text, "${") && !absl::ConsumeSuffix(&text, "}")) {
    return nullptr;
  }
  if (variables.contains(text) || !absl::ConsumeSuffix(&text, ".shape")) {
    return nullptr;
  }
  const auto buffer = buffers.find(text);
  return buffer == buffers.end() ? nullptr : &buffer->second;
}

}  // namespace farshore::cli
