#include "cli/jobfile/values/arithmetic.h"

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

using Wide = absl::int128;

absl::StatusOr<Fraction> Reduced(Wide numerator, Wide denominator) {
  if (denominator == 0) return absl::InvalidArgumentError("it divides by 0");
  Wide divisor = denominator;
  for (Wide rest = numerator; rest != 0;) {
    divisor = std::exchange(rest, divisor % rest);
  }
  if ((divisor < 0) != (denominator < 0)) divisor = -divisor;
  numerator /= divisor;
  denominator /= divisor;
  if (std::max({numerator, -numerator, denominator}) > INT64_MAX) {
    return absl::InvalidArgumentError("it overflows 64 bits");
  }
  return Fraction{static_cast<int64_t>(numerator),
                  static_cast<int64_t>(denominator)};
}

Fraction Negated(Fraction x) { return {-x.numerator, x.denominator}; }

Fraction Floored(Fraction x) {
  return {(x.numerator / x.denominator) -
          (x.numerator % x.denominator < 0 ? 1 : 0)};
}

absl::StatusOr<Fraction> Apply(std::string_view operation, Fraction a,
                               Fraction b) {
  // Both over the same denominator.
  const Wide left = Wide(a.numerator) * b.denominator;
  const Wide right = Wide(b.numerator) * a.denominator;
  const Wide common = Wide(a.denominator) * b.denominator;
  if (operation == "+") return Reduced(left + right, common);
  if (operation == "-") return Reduced(left - right, common);
  if (operation == "*") return Reduced(Wide(a.numerator) * b.numerator, common);
  if (operation == "min") return left < right ? a : b;
  if (operation == "max") return left < right ? b : a;
  ABSL_ASSIGN_OR_RETURN(const Fraction quotient, Reduced(left, right));
  if (operation == "/") return quotient;
  if (operation == "//") return Floored(quotient);
  return Reduced(left - (Floored(quotient).numerator * right), common);
}

class ExpressionParser {
 public:
  ExpressionParser(std::string_view text, NameLookup lookup)
      : rest_(text), lookup_(lookup) {}

  absl::StatusOr<Fraction> Whole() {
    ABSL_ASSIGN_OR_RETURN(const Fraction value, Sum());
    if (!absl::StripAsciiWhitespace(rest_).empty()) return Expected("the end");
    return value;
  }

 private:
  // The first of `tokens` that comes next, or empty.
  std::string_view Accept(std::initializer_list<std::string_view> tokens) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    for (const std::string_view token : tokens) {
      if (absl::ConsumePrefix(&rest_, token)) return token;
    }
    return {};
  }

  absl::Status Expected(std::string_view what) const {
    return absl::InvalidArgumentError(absl::StrCat(
        "expected ", what, " at ", rest_.empty() ? "the end" : Quoted(rest_)));
  }

  absl::StatusOr<Fraction> Sum() {
    ABSL_ASSIGN_OR_RETURN(Fraction value, Product());
    for (std::string_view sign; !(sign = Accept({"+", "-"})).empty();) {
      ABSL_ASSIGN_OR_RETURN(const Fraction term, Product());
      ABSL_ASSIGN_OR_RETURN(value, Apply(sign, value, term));
    }
    return value;
  }

  absl::StatusOr<Fraction> Product() {
    ABSL_ASSIGN_OR_RETURN(Fraction value, Factor());
    for (std::string_view sign;
         !(sign = Accept({"*", "//", "/", "%"})).empty();) {
      ABSL_ASSIGN_OR_RETURN(const Fraction factor, Factor());
      ABSL_ASSIGN_OR_RETURN(value, Apply(sign, value, factor));
    }
    return value;
  }

  absl::StatusOr<Fraction> SumUpTo(std::string_view closer) {
    if (++depth_ > kMaxJobDepth) {
      return absl::InvalidArgumentError("it is nested too deeply");
    }
    ABSL_ASSIGN_OR_RETURN(const Fraction value, Sum());
    --depth_;
    if (Accept({closer}).empty()) return Expected(Quoted(closer));
    return value;
  }

  absl::StatusOr<Fraction> Factor() {
    const bool negate = !Accept({"-"}).empty();
    ABSL_ASSIGN_OR_RETURN(const Fraction value, Primary());
    return negate ? Negated(value) : value;
  }

  absl::StatusOr<Fraction> Primary() {
    if (!Accept({"("}).empty()) return SumUpTo(")");
    if (!Accept({"${"}).empty()) {
      // A CSV's column may have any name, such as "batch size".
      const size_t end = rest_.find('}');
      const std::string_view name = rest_.substr(0, end);
      if (end == std::string_view::npos || !lookup_(name).ok()) {
        return SumUpTo("}");
      }
      rest_.remove_prefix(end + 1);
      return ValueOf(name);
    }
    const auto end = std::ranges::find_if_not(rest_, [](char c) {
      return absl::ascii_isalnum(c) || static_cast<uint8_t>(c) >= 0x80 ||
             c == '_' || c == '.' || c == '[' || c == ']';
    });
    std::string_view word = rest_.substr(0, end - rest_.begin());
    // A negative index.
    if (word.ends_with('[')) word = rest_.substr(0, rest_.find(']') + 1);
    if (word.empty() || (absl::ascii_isdigit(word[0]) &&
                         !std::ranges::all_of(word, absl::ascii_isdigit))) {
      return Expected("a whole number or a name");
    }
    rest_.remove_prefix(word.size());
    if (absl::ascii_isdigit(word[0])) {
      Wide number = INT64_MAX + Wide(1);
      if (int64_t fits = 0; absl::SimpleAtoi(word, &fits)) number = fits;
      return Reduced(number, 1);
    }
    return Accept({"("}).empty() ? ValueOf(word) : Call(word);
  }

  absl::StatusOr<Fraction> Call(std::string_view function) {
    if (function == "min" || function == "max") {
      ABSL_ASSIGN_OR_RETURN(const Fraction a, SumUpTo(","));
      ABSL_ASSIGN_OR_RETURN(const Fraction b, SumUpTo(")"));
      return Apply(function, a, b);
    }
    if (function != "ceil" && function != "floor") {
      return absl::InvalidArgumentError(
          absl::StrCat("unknown function ", Quoted(function),
                       "; there are ceil, floor, min and max"));
    }
    ABSL_ASSIGN_OR_RETURN(const Fraction x, SumUpTo(")"));
    return function == "floor" ? Floored(x) : Negated(Floored(Negated(x)));
  }

  absl::StatusOr<Fraction> ValueOf(std::string_view name) const {
    ABSL_ASSIGN_OR_RETURN(const std::string text, lookup_(name));
    // Spreadsheets and pandas may save 2 as 2.0.
    const size_t point = text.find('.');
    if (int64_t number = 0;
        absl::SimpleAtoi(text.substr(0, point), &number) &&
        (point == std::string::npos ||
         text.find_first_not_of('0', point + 1) == std::string::npos)) {
      return Reduced(number, 1);
    }
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(name), " is ", Quoted(text), ", which is not a whole number"));
  }

  std::string_view rest_;
  NameLookup lookup_;
  size_t depth_ = 0;
};

}  // namespace

absl::StatusOr<Fraction> Evaluate(std::string_view text, NameLookup lookup) {
  return ExpressionParser(text, lookup).Whole();
}

absl::StatusOr<int64_t> EvaluateWhole(std::string_view text,
                                      NameLookup lookup) {
  ABSL_ASSIGN_OR_RETURN(const Fraction value, Evaluate(text, lookup));
  if (value.denominator == 1) return value.numerator;
  return absl::InvalidArgumentError(
      absl::StrCat("it comes to ", value.numerator, "/", value.denominator,
                   "; round it with ceil(...) or floor(...)"));
}

}  // namespace farshore::cli
