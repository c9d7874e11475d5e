#include "cli/jobfile/values/yaml_value.h"

#include <algorithm>
#include <iterator>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/jobfile/values/json_as_yaml.h"
#include "cli/jobfile/values/yaml_limits.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

std::map<int, std::string_view> HintsFor(std::string_view text) {
  std::map<int, std::string_view> hints;
  for (int number = 0;
       const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (absl::StrContains(line, "\u00A0")) {
      hints[number] =
          " has a no-break space, which YAML does not take for a "
          "space";
    } else if (absl::StrContains(line.substr(0, line.find_first_not_of(" \t")),
                                 '\t')) {
      hints[number] = " is indented with a tab, and YAML takes only spaces";
    }
  }
  return hints;
}

std::string_view QuotingHint(std::string_view line) {
  if (absl::StrContains(line, "${")) {
    return "; within [ ] or { }, put a value with ${...} in quotes";
  }
  return absl::StrContains(line, ".shape[")
             ? "; within [ ] or { }, put a value such as x.shape[0] in quotes"
             : "";
}

// In quotes, it is a key like any other.
bool IsMergeKey(const YAML::Node& key) {
  return key.Scalar() == "<<" && key.Tag() != "!";
}

}  // namespace

absl::StatusOr<YamlValue> YamlValue::Parse(const std::string& given,
                                           const std::filesystem::path& path) {
  const bool json = LooksLikeJson(given);
  const std::string text = json ? JsonAsYaml(given) : given;
  // The path also goes into tasks' labels, which must be UTF-8.
  const auto file = std::make_shared<const File>(
      CleanText(path.native(), kMaxErrorBytes), HintsFor(text));
  try {
    if (const std::optional<YamlLimitError> excess = CheckYamlLimits(text)) {
      return YamlValue(YAML::Node(), file, excess->mark, "")
          .Error(excess->message);
    }
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto is_content = [](const YAML::Node& node) {
      return !node.IsNull();
    };
    const auto first = std::ranges::find_if(documents, is_content);
    if (first == documents.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat(path.native(), " is empty"));
    }
    if (const auto second =
            std::find_if(first + 1, documents.end(), is_content);
        second != documents.end()) {
      return YamlValue(*second, file, second->Mark(), "")
          .Error("the file has a second document");
    }
    return YamlValue(*first, file, first->Mark(), path.filename());
  } catch (const YAML::Exception& error) {
    // Quoted, the line shows a stray character that an editor hides.
    const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
    const std::string_view line =
        lines[std::min<size_t>(std::max(error.mark.line, 0), lines.size() - 1)];
    return YamlValue(YAML::Node(), file, error.mark, "")
        .Error("not valid ",
               json || path.extension() == ".json" ? "JSON" : "YAML", " (",
               CleanText(error.msg, kKiB), ") at \"",
               absl::CHexEscape(line.substr(0, 200)), "\"",
               json ? "" : QuotingHint(line));
  }
}

std::string YamlValue::Hint() const {
  const auto after = file_->hints.upper_bound(line_);
  if (after == file_->hints.begin()) return "";
  const auto& [line, hint] = *std::prev(after);
  // An error of syntax, which has no key, may show only some lines later.
  return line == line_ || key_.empty() ? absl::StrCat("; line ", line, hint)
                                       : "";
}

std::vector<YamlValue> YamlValue::Merged() const {
  std::vector<YamlValue> merged;
  for (const auto& entry : node_) {
    if (!IsMergeKey(entry.first)) continue;
    const auto add = [&](const YAML::Node& mapping) {
      merged.push_back(Child(mapping, entry.first.Mark(), "<<"));
    };
    if (!entry.second.IsSequence()) {
      add(entry.second);
      continue;
    }
    for (const auto& item : entry.second) add(item);
  }
  return merged;
}

absl::StatusOr<std::string> YamlValue::Text() const {
  if (!node_.IsScalar()) return Error(Quoted(key_), " needs a single value");
  if (!scope_) return node_.Scalar();
  absl::StatusOr<std::string> text = scope_->Substitute(node_.Scalar());
  if (text.ok() || IsKnockOn(text.status())) return text;
  return Error(text.status().message());
}

bool YamlValue::IsFloat() const {
  const std::string text = NumberText();
  double value = 0;
  return absl::StrContains(text, '.') && absl::SimpleAtod(text, &value);
}

bool YamlValue::HasVariable() const {
  return scope_ && !scope_->variables.empty() && node_.IsScalar() &&
         absl::StrContains(node_.Scalar(), "${");
}

std::string YamlValue::NumberText() const {
  // A variable may be named "1", and then only ${1} is that variable.
  if (scope_ && node_.IsScalar() && !absl::ascii_isdigit(node_.Scalar()[0])) {
    const auto variable = scope_->variables.find(node_.Scalar());
    if (variable != scope_->variables.end()) return variable->second;
  }
  return Text().value_or("");
}

absl::StatusOr<Fraction> YamlValue::Compute(std::string_view needs) const {
  if (!node_.IsScalar()) return Text().status();
  const Scope none;
  const Scope& scope = scope_ ? *scope_ : none;
  const std::string& written = node_.Scalar();
  absl::StatusOr<Fraction> value = Evaluate(
      written, [&](std::string_view name) { return scope.Lookup(name); });
  if (value.ok() || IsKnockOn(value.status())) return value;
  ABSL_ASSIGN_OR_RETURN(const std::string text, Text());
  // Why arithmetic failed is no help with a plain number.
  const bool is_plain =
      text != written
          ? written.find("${") == 0 && written.find('}') + 1 == written.size()
          : text.find_first_not_of("0123456789.+-eE") == std::string::npos;
  return Error(Quoted(key_), " needs ", needs, ", not ", Quoted(text),
               is_plain ? "" : ": ", is_plain ? "" : value.status().message());
}

absl::StatusOr<std::string> YamlValue::AsFileName() const {
  ABSL_ASSIGN_OR_RETURN(const YamlValue file,
                        IsMap() ? Require("file") : *this);
  ABSL_ASSIGN_OR_RETURN(std::string name, file.Text());
  // The OS would cut the name at the null, and open a file that was not
  // checked.
  if (absl::StrContains(name, '\0')) {
    return file.Error("the file name ", Quoted(name), " has a null character");
  }
  return name;
}

absl::StatusOr<std::vector<YamlValue>> YamlValue::Entries() const {
  if (!node_.IsMap() && !node_.IsNull()) {
    return Error(Quoted(key_), " needs keys and values, as in {name: value}");
  }
  // The keys in order, with repeats, and each key's value.
  std::vector<std::string> keys;
  absl::flat_hash_map<std::string, YamlValue> values;
  size_t merge_at = 0;
  for (const auto& entry : node_) {
    if (IsMergeKey(entry.first)) {
      merge_at = keys.size();
      continue;
    }
    const std::string& key = keys.emplace_back(entry.first.Scalar());
    const YamlValue value = Child(entry.second, entry.first.Mark(), key);
    if (!values.emplace(key, value).second) {
      return value.Error("the key ", Quoted(key), " comes twice");
    }
  }
  std::vector<std::string> merged;
  for (const YamlValue& mapping : Merged()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> more, mapping.Entries());
    for (const YamlValue& entry : more) {
      values.emplace(merged.emplace_back(entry.key_), entry);
    }
  }
  keys.insert(keys.begin() + static_cast<ptrdiff_t>(merge_at), merged.begin(),
              merged.end());
  std::vector<YamlValue> entries;
  for (const std::string& key : keys) {
    if (const auto value = values.extract(key))
      entries.push_back(value.mapped());
  }
  return entries;
}

absl::Status YamlValue::CheckKeys(absl::Span<const std::string_view> keys,
                                  bool extensions) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> entries, Entries());
  absl::Status status;
  for (const YamlValue& entry : entries) {
    if (extensions && entry.key_.starts_with("x-")) continue;
    if (std::ranges::find(keys, entry.key_) == keys.end()) {
      Accumulate(status, entry.Error("unknown key ", Quoted(entry.key_), " in ",
                                     Quoted(key_), "; the keys are ",
                                     absl::StrJoin(keys, ", ")));
    }
  }
  return status;
}

std::optional<YamlValue> YamlValue::Find(std::string_view key) const {
  if (!node_.IsMap()) return std::nullopt;
  for (const auto& entry : node_) {
    if (entry.first.Scalar() == key) {
      return Child(entry.second, entry.first.Mark(), std::string(key));
    }
  }
  for (const YamlValue& mapping : Merged()) {
    if (std::optional<YamlValue> found = mapping.Find(key)) return found;
  }
  return std::nullopt;
}

absl::StatusOr<YamlValue> YamlValue::Require(std::string_view key) const {
  std::optional<YamlValue> value = Find(key);
  if (!value) return Error(Quoted(key_), " lacks the key ", Quoted(key));
  return *std::move(value);
}

absl::StatusOr<std::vector<YamlValue>> YamlValue::Items() const {
  if (node_.IsMap()) return Error(Quoted(key_), " needs a list, as in [a, b]");
  std::vector<YamlValue> items;
  if (node_.IsScalar()) items.push_back(*this);
  for (const auto& item : node_) {
    items.push_back(Child(item, item.Mark(), key_));
  }
  return items;
}

absl::StatusOr<std::vector<YamlValue>> YamlValue::EntriesOf(
    std::string_view key) const {
  const std::optional<YamlValue> mapping = Find(key);
  return mapping ? mapping->Entries() : std::vector<YamlValue>();
}

absl::StatusOr<std::vector<YamlValue>> YamlValue::ItemsOf(
    std::string_view key) const {
  const std::optional<YamlValue> list = Find(key);
  return list ? list->Items() : std::vector<YamlValue>();
}

}  // namespace farshore::cli
