#include "worker/tensorflow/assets.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "re2/re2.h"

namespace farshore::model {
namespace {

using internal::v1::TfNode;

// No path component may be "." or "..", or contain a NUL, which would end a C
// string early.
constexpr const char* kAssetPath =
    R"(assets(?:/(?:[^/.\x00]|\.[^/.\x00]|\.\.[^/\x00])[^/\x00]*)+)";

constexpr std::string_view kGuardOp = "StaticRegexReplace";

// The index of a file reader's path, which is its last data input. Nothing if
// `node` is not a well-formed reader.
std::optional<int> PathInputOf(const TfNode& node) {
  const bool fills_table = node.op() == "InitializeTableFromTextFile" ||
                           node.op() == "InitializeTableFromTextFileV2";
  if (!fills_table && node.op() != "ReadFile") return std::nullopt;
  const int path = fills_table ? 1 : 0;
  const auto is_data = [](std::string_view input) {
    return !input.starts_with('^');
  };
  if (std::ranges::count_if(node.inputs(), is_data) != path + 1 ||
      !is_data(node.inputs(path))) {
    return std::nullopt;
  }
  return path;
}

// `output` is the suffix by which other nodes refer to a node's result: empty
// in a graph, and ":output:0" in a function.
void AddGuards(google::protobuf::RepeatedPtrField<TfNode>& nodes,
               std::string_view output, const std::filesystem::path& folder) {
  const auto replace = [&](std::string& input, std::string_view pattern,
                           std::string_view rewrite) {
    const std::string name = absl::StrCat(kAssetGuard, nodes.size());
    TfNode& guard = *nodes.Add();
    guard.set_name(name);
    guard.set_op(kGuardOp);
    guard.add_inputs(std::exchange(input, absl::StrCat(name, output)));
    auto& attrs = *guard.mutable_attrs();
    attrs["pattern"].set_s(pattern);
    attrs["rewrite"].set_s(rewrite);
    attrs["replace_global"].set_b(false);
  };
  const std::string start = (folder / "").native();
  const std::string own_or_nothing =
      absl::StrCat("^(?:(", RE2::QuoteMeta(start), kAssetPath, R"()|\C*)$)");
  // A refused path is replaced by this nonexistent one, so that TensorFlow's
  // error shows the reason.
  const std::string refusal =
      absl::StrCat(absl::StrReplaceAll(start, {{R"(\)", R"(\\)"}}),
                   "a model may read only its own assets");
  for (int i = 0, count = nodes.size(); i < count; ++i) {
    const std::optional<int> path = PathInputOf(nodes[i]);
    if (!path) continue;
    std::string& input = *nodes[i].mutable_inputs(*path);
    replace(input, own_or_nothing, R"(\1)");
    replace(input, "^$", refusal);
  }
}

}  // namespace

bool IsAssetPath(std::string_view path) {
  static const LazyRE2 kPattern = {kAssetPath};
  return RE2::FullMatch(path, *kPattern);
}

absl::StatusOr<std::vector<internal::v1::TfAsset>> AssetsOf(
    const internal::v1::TfMetaGraph& model) {
  std::vector assets(model.assets().begin(), model.assets().end());
  // Where TensorFlow 1 lists them.
  if (const auto listed = model.collections().find("saved_model_assets");
      listed != model.collections().end()) {
    for (const auto& packed : listed->second.messages().items()) {
      if (!assets.emplace_back().ParseFromString(packed.value())) {
        return absl::InvalidArgumentError("its list of assets is damaged");
      }
    }
  }
  for (const internal::v1::TfAsset& asset : assets) {
    if (!IsAssetPath(absl::StrCat("assets/", asset.filename()))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "its asset ", Quoted(asset.filename()), " is not within assets/"));
    }
  }
  return assets;
}

absl::Status GuardFileReaders(internal::v1::TfGraph& graph,
                              const std::filesystem::path& folder) {
  AddGuards(*graph.mutable_nodes(), "", folder);
  for (auto& function : *graph.mutable_library()->mutable_functions()) {
    if (function.signature().name() == kGuardOp) {
      return absl::InvalidArgumentError(
          absl::StrCat("it redefines the operation ", kGuardOp));
    }
    AddGuards(*function.mutable_nodes(), ":output:0", folder);
  }
  return absl::OkStatus();
}

bool IsGuardedReader(const TfNode& node) {
  const std::optional<int> path = PathInputOf(node);
  return path && node.inputs(*path).starts_with(kAssetGuard);
}

}  // namespace farshore::model
