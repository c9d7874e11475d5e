#include "cli/jobfile/values/yaml_limits.h"

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace farshore::cli {
namespace {

// Throws a YamlLimitError, since nothing else stops yaml-cpp's parser.
class YamlMeter final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a token that starts no value, such as a stray comma, the parser
    // reports empty documents for ever.
    if (std::exchange(document_start_, mark.pos) == mark.pos) {
      throw YAML::ParserException(mark, "no value can start here");
    }
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    OnScalar(mark, "", anchor, "");
  }
  void OnScalar(const YAML::Mark& mark, const std::string&,
                YAML::anchor_t anchor, const std::string& value) override {
    const Weight weight{.values = 1, .bytes = value.size()};
    if (anchor != YAML::NullAnchor) anchors_[anchor] = weight;
    Count(mark, weight);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto it = anchors_.find(anchor);
    if (it == anchors_.end()) {
      throw YamlLimitError{mark,
                           "an alias is inside the value that it stands for"};
    }
    Count(mark, it->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&,
                       YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open(mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string&,
                  YAML::anchor_t anchor, YAML::EmitterStyle::value) override {
    Open(mark, anchor);
  }
  void OnMapEnd() override { Close(); }

 private:
  // The size of a value, including everything nested in it.
  struct Weight {
    uint64_t values = 0;
    uint64_t bytes = 0;
    size_t depth = 0;
  };

  // A list or a mapping whose end has not come yet.
  struct Collection {
    YAML::anchor_t anchor;
    Weight total_before;
    // The greatest depth reached inside it, counted from the document's root.
    size_t deepest;
  };

  void Open(const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.push_back({anchor, total_, 0});
    Count(mark, {.values = 1});
  }

  void Close() {
    const Collection closed = open_.back();
    open_.pop_back();
    NoteDepth(closed.deepest);
    if (closed.anchor == YAML::NullAnchor) return;
    anchors_[closed.anchor] = {total_.values - closed.total_before.values,
                               total_.bytes - closed.total_before.bytes,
                               closed.deepest - open_.size()};
  }

  void NoteDepth(size_t depth) {
    if (open_.empty()) return;
    open_.back().deepest = std::max(open_.back().deepest, depth);
  }

  void Count(const YAML::Mark& mark, const Weight& weight) {
    const size_t depth = open_.size() + weight.depth;
    if (depth > kMaxJobDepth) {
      throw YamlLimitError{
          mark, absl::StrCat("lists and mappings are nested more than ",
                             kMaxJobDepth, " deep")};
    }
    NoteDepth(depth);
    total_.values += weight.values;
    total_.bytes += weight.bytes;
    if (total_.values > kMaxJobValues || total_.bytes > kMaxJobTextBytes) {
      throw YamlLimitError{
          mark,
          absl::StrCat(
              "with its aliases written out, the file has more than ",
              total_.values > kMaxJobValues
                  ? absl::StrCat(kMaxJobValues, " values")
                  : absl::StrCat(FormatBytes(kMaxJobTextBytes), " of text"))};
    }
  }

  int document_start_ = -1;
  Weight total_;
  std::vector<Collection> open_;
  // Only anchors whose values are complete, so a recursive alias is not found.
  absl::flat_hash_map<YAML::anchor_t, Weight> anchors_;
};

}  // namespace

std::optional<YamlLimitError> CheckYamlLimits(const std::string& text) try {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YamlMeter meter;
  while (parser.HandleNextDocument(meter)) {
  }
  return std::nullopt;
} catch (const YamlLimitError& error) {
  return error;
}

}  // namespace farshore::cli
