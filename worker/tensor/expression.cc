#include "worker/tensor/expression.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "protocol/backends.h"

namespace farshore::tensor {
namespace {

// GLSL has no static_assert, so the long function name serves as the error
// message in the compiler's log.
constexpr std::string_view kCudaExpressions = R"(
template <typename V> FN constexpr bool is_whole(V) { return V(0.25f) == V(0.5f); }
template <typename V> FN V integer_unless_dtype_is_float32(V v) {
  static_assert(is_whole(V()), "integer_unless_dtype_is_float32: this expression is a float");
  return v;
})";

constexpr std::string_view kGlslExpressions = R"(
#define WHOLE(V) \
  bool is_whole(V v) { return true; } \
  V integer_unless_dtype_is_float32(V v) { return v; }
#define REMAINDER(V) V c_remainder(V a, V b) { return a - a / b * b; }
WHOLE(bool) WHOLE(int) WHOLE(uint) WHOLE(int64_t) WHOLE(uint64_t)
REMAINDER(int) REMAINDER(uint) REMAINDER(int64_t) REMAINDER(uint64_t)
bool is_whole(float v) { return false; })";

std::string WithoutComments(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    if (!text.starts_with("//") && !text.starts_with("/*")) {
      kept += text.front();
      text.remove_prefix(1);
      continue;
    }
    const std::string_view end = text[1] == '/' ? "\n" : "*/";
    const size_t at = text.find(end, 2);
    text.remove_prefix(at == text.npos ? text.size() : at + end.size());
    kept += ' ';
  }
  return kept;
}

// Turns each `a % b` into `c_remainder(a, b)`. The left operand is the whole
// product before it, and the right one ends at the next binary operator.
std::string WithRemainderCalls(std::string_view expression) {
  // The state of one level of brackets.
  struct Term {
    size_t start = 0;
    bool in_call = false;
  };
  std::vector<Term> terms(1);
  std::string code;
  const auto end_call = [&] {
    if (std::exchange(terms.back().in_call, false)) code += ')';
  };
  bool after_operand = false;
  for (const char c : WithoutComments(expression)) {
    const bool unary = !after_operand && absl::StrContains("+-~!", c);
    if (unary || absl::ascii_isspace(c)) {
      code += c;
    } else if (absl::ascii_isalnum(c) || c == '_' || c == '.') {
      code += c;
      after_operand = true;
    } else if (c == '(' || c == '[') {
      code += c;
      terms.push_back({code.size()});
      after_operand = false;
    } else if (c == ')' || c == ']') {
      end_call();
      if (terms.size() > 1) terms.pop_back();
      code += c;
      after_operand = true;
    } else {
      end_call();
      code += c == '%' ? ',' : c;
      if (c == '%') {
        code.insert(terms.back().start, "c_remainder(");
        terms.back().in_call = true;
      } else if (c != '*' && c != '/') {
        terms.back().start = code.size();
      }
      after_operand = false;
    }
  }
  end_call();
  return code;
}

struct ExpressionDialect {
  std::string_view prelude;
  std::string (*rewrite)(std::string_view expression);
};

// In the order of kBackends.
constexpr auto kExpressionDialects = std::to_array<ExpressionDialect>(
    {{kCudaExpressions,
      [](std::string_view text) { return std::string(text); }},
     {kGlslExpressions, WithRemainderCalls}});
static_assert(kExpressionDialects.size() == kBackends.size());

}  // namespace

std::string_view ExpressionPrelude(v1::Api api) {
  return kExpressionDialects[IndexOf(api)].prelude;
}

std::string Portable(v1::Api api, std::string_view expression) {
  // The line break ends any trailing comment in the user's expression.
  return absl::StrCat(
      "(", kExpressionDialects[IndexOf(api)].rewrite(expression), "\n)");
}

std::string PortableInteger(v1::Api api, std::string_view expression) {
  return absl::StrCat("integer_unless_dtype_is_float32",
                      Portable(api, expression));
}

}  // namespace farshore::tensor
