#ifndef FARSHORE_CLI_JOBFILE_VALUES_YAML_VALUE_H_
#define FARSHORE_CLI_JOBFILE_VALUES_YAML_VALUE_H_

#include <charconv>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "cli/jobfile/values/arithmetic.h"
#include "cli/jobfile/values/mistakes.h"
#include "cli/jobfile/values/scope.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "yaml-cpp/yaml.h"

namespace farshore::cli {

// A value in a YAML or JSON file that users write. Every error names the file
// and the line.
class YamlValue {
 public:
  // `path` is where `given` came from, for messages.
  static absl::StatusOr<YamlValue> Parse(const std::string& given,
                                         const std::filesystem::path& path);

  // FILE:LINE
  std::string where() const { return absl::StrCat(file_->name, ":", line_); }
  // The key that this value is under, for messages.
  const std::string& key() const { return key_; }
  // The same value, in all of which the names of `scope` can be used: as
  // ${NAME} in text, and in arithmetic wherever a number belongs. `scope` must
  // outlive the result.
  YamlValue With(const Scope* scope) const {
    YamlValue copy = *this;
    copy.scope_ = scope;
    return copy;
  }

  bool IsMap() const { return node_.IsMap(); }
  bool IsList() const { return node_.IsSequence(); }
  // Whether this is "BUFFER.shape", which AsList reads as its numbers.
  bool IsShape() const { return ShapeOwner() != nullptr; }
  // Whether this is a number with a point, such as 2.0.
  bool IsFloat() const;
  // Whether the text may differ from task to task.
  bool HasVariable() const;

  template <typename... Parts>
  absl::Status Error(const Parts&... message) const {
    return absl::InvalidArgumentError(
        absl::StrCat(where(), ": ", message..., Hint()));
  }
  // Prefixes an error in `result` with this value's FILE:LINE.
  template <typename T>
  absl::StatusOr<T> At(absl::StatusOr<T> result) const {
    return result.ok() ? std::move(result)
                       : InContext(where(), result.status());
  }

  // A mapping's values, in the file's order, with those that `<<` merges at its
  // place. No key comes twice: one that overrides another has the first's
  // place.
  absl::StatusOr<std::vector<YamlValue>> Entries() const;
  // Refuses anything but a mapping with some of `keys`. With `extensions`, it
  // may also have keys that start with "x-".
  absl::Status CheckKeys(absl::Span<const std::string_view> keys,
                         bool extensions = false) const;
  std::optional<YamlValue> Find(std::string_view key) const;
  absl::StatusOr<YamlValue> Require(std::string_view key) const;

  // A list's values. A lone scalar counts as a list of one.
  absl::StatusOr<std::vector<YamlValue>> Items() const;

  // The entries or items of the value under `key`. Empty without that key.
  absl::StatusOr<std::vector<YamlValue>> EntriesOf(std::string_view key) const;
  absl::StatusOr<std::vector<YamlValue>> ItemsOf(std::string_view key) const;

  template <typename T>
  absl::StatusOr<T> As() const;

  template <typename T>
  absl::StatusOr<std::vector<T>> AsList() const {
    ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> items, Items());
    std::vector<T> values;
    for (const YamlValue& item : items) {
      if constexpr (std::is_integral_v<T>) {
        if (const NamedBuffer* owner = item.ShapeOwner()) {
          if (owner->faulty) return KnockOnError();
          for (const uint64_t extent : owner->layout.shape) {
            ABSL_ASSIGN_OR_RETURN(values.emplace_back(),
                                  item.Narrow<T>(extent));
          }
          continue;
        }
      }
      ABSL_ASSIGN_OR_RETURN(values.emplace_back(), item.As<T>());
    }
    return values;
  }

  // Sets `into` if this mapping has `key`.
  template <typename T>
  absl::Status Get(std::string_view key, T& into) const {
    if (const std::optional<YamlValue> value = Find(key)) {
      ABSL_ASSIGN_OR_RETURN(into, value->As<T>());
    }
    return absl::OkStatus();
  }

  // Sets `into` to the list under `key`, if there is one.
  template <typename List>
  absl::Status GetList(std::string_view key, List& into) const {
    if (const std::optional<YamlValue> list = Find(key)) {
      ABSL_ASSIGN_OR_RETURN(const auto values,
                            list->AsList<typename List::value_type>());
      into.Assign(values.begin(), values.end());
    }
    return absl::OkStatus();
  }

  // Adds the entries of the mapping under `key`, if there is one.
  absl::Status GetStrings(std::string_view key, auto& into) const {
    ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> entries, EntriesOf(key));
    for (const YamlValue& entry : entries) {
      ABSL_ASSIGN_OR_RETURN(into[entry.key()], entry.As<std::string>());
    }
    return absl::OkStatus();
  }

  // The file that this value names: either `a.npy` or `{file: a.npy}`.
  absl::StatusOr<std::string> AsFileName() const;

 private:
  struct File {
    std::string name;
    // By line: names a character there that an editor hides.
    std::map<int, std::string_view> hints;
  };

  YamlValue(const YAML::Node& node, std::shared_ptr<const File> file,
            const YAML::Mark& mark, std::string key)
      : node_(node),
        file_(std::move(file)),
        line_(std::max(mark.line, 0) + 1),
        key_(std::move(key)) {}

  YamlValue Child(const YAML::Node& node, const YAML::Mark& mark,
                  std::string key) const {
    YamlValue child(node, file_, mark, std::move(key));
    child.scope_ = scope_;
    return child;
  }
  absl::StatusOr<std::string> Text() const;
  // Like Text, but a lone name gives its value, and an error gives no text.
  std::string NumberText() const;
  // Evaluates the scalar as written, so that a variable's text, such as a date,
  // is never taken for arithmetic. `needs` says what belongs here.
  absl::StatusOr<Fraction> Compute(std::string_view needs) const;
  const NamedBuffer* ShapeOwner() const {
    return scope_ && node_.IsScalar() ? scope_->OwnerOfShape(node_.Scalar())
                                      : nullptr;
  }
  template <typename T>
  static std::string WholeRange() {
    return absl::StrCat("a whole number from ", std::numeric_limits<T>::min(),
                        " to ", std::numeric_limits<T>::max());
  }
  template <typename T>
  absl::StatusOr<T> Narrow(auto number) const {
    if (std::in_range<T>(number)) return static_cast<T>(number);
    return Error(Quoted(key_), " needs ", WholeRange<T>(), ", not ", number);
  }
  std::string Hint() const;
  // The mappings that this one merges, in order of precedence.
  std::vector<YamlValue> Merged() const;
  // Parses a whole number of YAML's core schema.
  template <typename T>
  static bool ParseInteger(std::string_view text, T& value);

  // Const, because assigning to a YAML::Node changes the document.
  const YAML::Node node_;
  std::shared_ptr<const File> file_;
  int line_;
  std::string key_;
  const Scope* scope_ = nullptr;
};

template <typename T>
bool YamlValue::ParseInteger(std::string_view text, T& value) {
  if (text.starts_with("0x")) return absl::SimpleHexAtoi(text, &value);
  if (!text.starts_with("0o")) return absl::SimpleAtoi(text, &value);
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data() + 2, end, value, 8);
  return error == std::errc() && rest == end;
}

template <typename T>
absl::StatusOr<T> YamlValue::As() const {
  if constexpr (std::is_same_v<T, std::string>) {
    return Text();
  } else if constexpr (std::is_same_v<T, bool>) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, Text());
    bool value = false;
    if (YAML::convert<bool>::decode(YAML::Node(text), value)) return value;
    return Error(Quoted(key_), " is true or false, not ", Quoted(text));
  } else if constexpr (std::is_integral_v<T>) {
    if (T value = 0; ParseInteger(NumberText(), value)) return value;
    ABSL_ASSIGN_OR_RETURN(const Fraction value, Compute(WholeRange<T>()));
    if (value.denominator == 1) return Narrow<T>(value.numerator);
    return Error(Quoted(key_), " needs a whole number, and ",
                 Quoted(node_.Scalar()), " comes to ", value.numerator, "/",
                 value.denominator, "; round it with ceil(...) or floor(...)");
  } else {
    const std::string text = NumberText();
    if (T value = 0; YAML::convert<T>::decode(YAML::Node(text), value)) {
      return value;
    }
    if (uint64_t whole = 0; ParseInteger(text, whole))
      return static_cast<T>(whole);
    if (double huge = 0; absl::SimpleAtod(text, &huge) &&
                         std::abs(huge) > std::numeric_limits<T>::max()) {
      return Error(Quoted(key_), " needs a number of at most ",
                   std::numeric_limits<T>::max(), ", not ", Quoted(text));
    }
    ABSL_ASSIGN_OR_RETURN(const Fraction value, Compute("a number"));
    return static_cast<T>(static_cast<double>(value.numerator) /
                          static_cast<double>(value.denominator));
  }
}

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_VALUES_YAML_VALUE_H_
