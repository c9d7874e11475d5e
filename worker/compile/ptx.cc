#include "worker/compile/ptx.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"
#include "worker/signature/cuda_types.h"

namespace farshore {

namespace {

// Leaves only statements that end in a semicolon or a block.
std::string WithoutCommentsAndLineDirectives(std::string_view text) {
  static const LazyRE2 kNoise = {
      R"("(?:[^"\\\n]|\\.)*"|//.*|/\*(?s:.*?)\*/|\.(?:file|loc)\b.*)",
      RE2::Latin1};
  static const LazyRE2 kHeader = {
      R"(\.(?:version|address_size)\s+[\d.]+|\.target\s+\w+(?:\s*,\s*\w+)*|\.pragma[^;]*;)",
      RE2::Latin1};
  std::string plain(text);
  RE2::GlobalReplace(&plain, *kNoise, " ");
  RE2::GlobalReplace(&plain, *kHeader, " ");
  return plain;
}

void AddVariables(std::string_view declaration, PtxModule& module) {
  static const LazyRE2 kSpace = {R"(\.(?:global|const)\b)", RE2::Latin1};
  const std::pair<std::string_view, std::string_view> sides =
      absl::StrSplit(declaration, absl::MaxSplits('=', 1));
  if (!RE2::PartialMatch(sides.first, *kSpace)) return;
  for (std::string& name : PtxIdentifiers(sides.first)) {
    module.variables.push_back({std::move(name), PtxIdentifiers(sides.second)});
  }
}

std::vector<PtxModule::Instruction> ParseBody(std::string_view body,
                                              PtxModule& module) {
  // Braces, labels and a predicate come before the opcode.
  static const LazyRE2 kStart = {
      R"((?:[\s{}]|[\w$%]+\s*:[^:]|@\s*!?[\w$%]+)*([\w.:]+))", RE2::Latin1};
  std::vector<PtxModule::Instruction> instructions;
  for (std::string_view statement : absl::StrSplit(body, ';')) {
    std::string opcode;
    if (!RE2::Consume(&statement, *kStart, &opcode)) continue;
    if (!opcode.starts_with('.')) {
      instructions.push_back({opcode, SplitParameters(statement)});
    } else if (opcode == ".global" || opcode == ".const") {
      AddVariables(opcode.append(statement), module);
    }
  }
  return instructions;
}

void AddStatement(std::string_view head, std::string_view body,
                  PtxModule& module) {
  static const LazyRE2 kFunction = {
      R"(\.(entry|func)\b(?:[^(]*?\.attribute\s*\(.*?\)\s*\))?\s*(?:\([^)]*\))?\s*([\w$%]+)\s*(?:\(([^)]*)\))?)",
      RE2::Latin1};
  static const LazyRE2 kType = {R"((\.[busf](?:8|16|32|64))\b[^[]*$)",
                                RE2::Latin1};
  std::string kind;
  std::string parameters;
  PtxModule::Function function;
  if (!RE2::PartialMatch(head, *kFunction, &kind, &function.name,
                         &parameters)) {
    return AddVariables(head, module);
  }
  function.kernel = kind == "entry";
  for (const std::string& parameter : SplitParameters(parameters)) {
    RE2::PartialMatch(parameter, *kType,
                      &function.parameter_types.emplace_back());
  }
  function.body = ParseBody(body, module);
  module.functions.push_back(std::move(function));
}

}  // namespace

std::vector<std::string> PtxIdentifiers(std::string_view text) {
  const auto in_word = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_$%.", c);
  };
  std::vector<std::string> names;
  for (auto start = text.begin(); start != text.end();) {
    start = std::find_if(start, text.end(), in_word);
    const auto end = std::find_if_not(start, text.end(), in_word);
    // Numbers start with a digit, and directives with a dot.
    if (start != end && !absl::ascii_isdigit(*start) && *start != '.') {
      names.emplace_back(start, std::find(start, end, '.'));
    }
    start = end;
  }
  return names;
}

PtxModule PtxModule::Parse(std::string_view text) {
  const std::string plain = WithoutCommentsAndLineDirectives(text);
  PtxModule module;
  for (std::string_view rest = plain; !rest.empty();) {
    size_t end = std::min(rest.find_first_of("{=;"), rest.size());
    // An initializer's braces are no block.
    if (end < rest.size() && rest[end] == '=') {
      end = std::min(rest.find(';'), rest.size());
    }
    const std::string_view head = rest.substr(0, end);
    rest.remove_prefix(end);
    size_t length = 0;
    for (int depth = 0; length < rest.size() && (length == 0 || depth > 0);
         ++length) {
      depth += (rest[length] == '{') - (rest[length] == '}');
    }
    AddStatement(head, rest.substr(0, length), module);
    rest.remove_prefix(length);
  }
  return module;
}

}  // namespace farshore
