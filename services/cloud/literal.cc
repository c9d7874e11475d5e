#include "services/cloud/literal.h"

#include <algorithm>
#include <cstddef>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore::cloud {
namespace {

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : whole_(text), rest_(text) {}

  absl::Status List(absl::FunctionRef<absl::Status(const Literal&)> take) {
    if (!Eat('[')) return Expected("a list of commands");
    ABSL_RETURN_IF_ERROR(Items(']', [&]() -> absl::Status {
      Literal item;
      values_ = 0;
      ABSL_RETURN_IF_ERROR(Value(item, /*depth=*/1));
      return take(item);
    }));
    SkipSpace();
    return rest_.empty() ? absl::OkStatus() : Expected("nothing more");
  }

 private:
  // NOLINTBEGIN(misc-no-recursion): kMaxCloudDepth bounds it.
  absl::Status Value(Literal& value, size_t depth) {
    if (depth > kMaxCloudDepth) {
      return Refuse(absl::StrCat("the literals are nested more than ",
                                 kMaxCloudDepth, " deep"));
    }
    if (++values_ > kMaxCloudValues) {
      return Refuse(
          absl::StrCat("a command has more than ", kMaxCloudValues, " values"));
    }
    const auto item = [&] {
      return Value(value.items.emplace_back(), depth + 1);
    };
    value.kind = Literal::Kind::kSequence;
    if (Eat('[')) return Items(']', item);
    if (Eat('(')) return Items(')', item);
    if (Eat('\'')) return String('\'', value);
    if (Eat('"')) return String('"', value);

    const std::string_view word = PeekWord();
    if (word == "None") {
      value.kind = Literal::Kind::kNone;
    } else if (word == "True" || word == "False") {
      value.kind = Literal::Kind::kBool;
      value.number = word == "True" ? 1 : 0;
    } else if (absl::SimpleAtoi(word, &value.number)) {
      value.kind = Literal::Kind::kInteger;
    } else if (!word.empty() && absl::ascii_isupper(word[0]) &&
               rest_.substr(word.size()).starts_with('(')) {
      value.kind = Literal::Kind::kCall;
      value.text = word;
      rest_.remove_prefix(word.size() + 1);
      return Items(
          ')', [&] { return Argument(value.items.emplace_back(), depth + 1); });
    } else {
      return Expected("a literal");
    }
    rest_.remove_prefix(word.size());
    return absl::OkStatus();
  }

  absl::Status Argument(Literal& value, size_t depth) {
    value.keyword = PeekWord();
    rest_.remove_prefix(value.keyword.size());
    if (value.keyword.empty() || !Eat('=')) return Expected("keyword=literal");
    return Value(value, depth);
  }

  // Reads up to `close`. A comma may follow the last item.
  absl::Status Items(char close, absl::FunctionRef<absl::Status()> item) {
    while (!Eat(close)) {
      ABSL_RETURN_IF_ERROR(item());
      if (Eat(close)) break;
      if (!Eat(','))
        return Expected(absl::StrCat("a comma or ", std::string_view(&close, 1),
                                     " after a literal"));
    }
    return absl::OkStatus();
  }
  // NOLINTEND(misc-no-recursion)

  // Names and digests need no escapes.
  absl::Status String(char quote, Literal& value) {
    value.kind = Literal::Kind::kString;
    value.text = Peek([&](char c) {
      return c != quote && c != '\\' && absl::ascii_isprint(c);
    });
    rest_.remove_prefix(value.text.size());
    if (!rest_.starts_with(quote))
      return Expected("the end of a string of plain ASCII");
    rest_.remove_prefix(1);
    return absl::OkStatus();
  }

  std::string_view Peek(absl::FunctionRef<bool(char)> belongs) const {
    return {rest_.begin(), std::ranges::find_if_not(rest_, belongs)};
  }

  std::string_view PeekWord() {
    SkipSpace();
    return Peek(
        [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; });
  }

  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Eat(char c) {
    SkipSpace();
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  absl::Status Expected(std::string_view what) const {
    return Refuse(
        absl::StrCat("expected ", what, ", and found ",
                     rest_.empty() ? "the end" : Quoted(rest_.substr(0, 32))));
  }

  absl::Status Refuse(std::string_view why) const {
    return absl::InvalidArgumentError(absl::StrCat(
        "at byte ", whole_.size() - rest_.size(), " of the commands: ", why));
  }

  const std::string_view whole_;
  std::string_view rest_;
  // How many values the current top-level item has so far.
  size_t values_ = 0;
};

}  // namespace

absl::Status ParseLiteralList(
    std::string_view text,
    absl::FunctionRef<absl::Status(const Literal&)> take) {
  return LiteralParser(text).List(take);
}

}  // namespace farshore::cloud
