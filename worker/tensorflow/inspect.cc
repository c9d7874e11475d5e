#include "worker/tensorflow/inspect.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/os/file.h"
#include "worker/tensorflow/assets.h"
#include "worker/tensorflow/dtypes.h"
#include "worker/tensorflow/effects.h"
#include "worker/tensorflow/graph_audit.h"

namespace farshore::model {
namespace {

using internal::v1::TfMetaGraph;
using internal::v1::TfSignature;

// A pseudo-signature that names the model's initialisation node.
constexpr std::string_view kInitSignature = "__saved_model_init_op";

template <typename Value>
std::map<std::string, Value> Sorted(
    const google::protobuf::Map<std::string, Value>& map) {
  return {map.begin(), map.end()};
}

absl::StatusOr<internal::v1::TfSavedModel> ReadSavedModel(
    const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  internal::v1::TfSavedModel file;
  if (!file.ParseFromString(bytes) || file.meta_graphs().empty()) {
    return absl::InvalidArgumentError(
        "saved_model.pb is damaged, or is no SavedModel");
  }
  if (absl::StrContains(bytes, kAssetGuard)) {
    return absl::InvalidArgumentError(
        absl::StrCat("it uses the reserved name ", kAssetGuard));
  }
  return file;
}

absl::StatusOr<TfMetaGraph*> GraphWith(internal::v1::TfSavedModel& file,
                                       const std::set<std::string>& tags) {
  std::vector<std::string> others;
  for (TfMetaGraph& model : *file.mutable_meta_graphs()) {
    const auto& own = model.info().tags();
    if (std::set(own.begin(), own.end()) == tags) return &model;
    others.push_back(absl::StrJoin(own, ", "));
  }
  return absl::NotFoundError(
      absl::StrCat("it has no graph with the tags {", absl::StrJoin(tags, ", "),
                   "}, only with {", absl::StrJoin(others, "} and {"), "}"));
}

void AddSpecs(
    const google::protobuf::Map<std::string, TfSignature::Tensor>& tensors,
    google::protobuf::RepeatedPtrField<v1::TensorSpec>& specs) {
  for (const auto& [name, tensor] : Sorted(tensors)) {
    v1::TensorSpec& spec = *specs.Add();
    spec.set_name(name);
    spec.set_graph_name(tensor.name());
    spec.set_dtype(DtypeOfTfNumber(tensor.dtype()));
    if (!tensor.has_shape() || tensor.shape().unknown_rank()) continue;
    v1::Attr::Ints& shape = *spec.mutable_shape();
    for (const auto& dimension : tensor.shape().dimensions()) {
      shape.add_values(dimension.size());
    }
  }
}

v1::ModelInfo InfoOf(const TfMetaGraph& model) {
  v1::ModelInfo info;
  *info.mutable_tags() = model.info().tags();
  for (const auto& [name, declared] : Sorted(model.signatures())) {
    if (name == kInitSignature) continue;
    v1::Signature& signature = *info.add_signatures();
    signature.set_name(name);
    AddSpecs(declared.inputs(), *signature.mutable_inputs());
    AddSpecs(declared.outputs(), *signature.mutable_outputs());
  }
  return info;
}

// The nodes that TensorFlow runs as it loads a model, after its variables.
std::vector<std::string_view> InitNodesOf(const TfMetaGraph& model) {
  std::vector<std::string_view> nodes;
  if (const auto init = model.signatures().find(kInitSignature);
      init != model.signatures().end()) {
    for (const auto& [name, tensor] : init->second.outputs()) {
      nodes.push_back(NodeIn(tensor.name()));
    }
  }
  for (const auto& [name, collection] : model.collections()) {
    if (name != "saved_model_main_op" && name != "legacy_init_op") continue;
    for (const std::string& node : collection.nodes().names()) {
      nodes.push_back(NodeIn(node));
    }
  }
  return nodes;
}

// Refuses a model whose asset or init nodes depend on the saver's path, since
// TensorFlow does not feed the real path when it runs those.
absl::Status CheckLoading(const TfMetaGraph& model,
                          const std::vector<internal::v1::TfAsset>& assets,
                          const Names& guarded) {
  std::vector<std::string_view> nodes = InitNodesOf(model);
  for (const internal::v1::TfAsset& asset : assets) {
    nodes.push_back(NodeIn(asset.tensor().name()));
  }
  for (const std::string_view node : nodes) {
    if (guarded.contains(node)) {
      return absl::InvalidArgumentError(
          "it saves or restores files as it starts");
    }
  }
  return absl::OkStatus();
}

void AddEffects(const TfMetaGraph& model, const Names& random_ops,
                const Names& guarded, internal::v1::Inspection& inspection) {
  const Names init = NeededBy(model.graph().nodes(), InitNodesOf(model));
  for (const auto& [node, effects] : EffectsOfNodes(model, random_ops)) {
    if (guarded.contains(node)) continue;
    (*inspection.mutable_effects())[node] = effects;
    if (init.contains(node)) {
      inspection.set_init_effects(inspection.init_effects() | effects);
    } else if (HiddenStateChangedBy(effects) != 0) {
      inspection.set_has_hidden_state(true);
    }
  }
}

}  // namespace

absl::StatusOr<internal::v1::Inspection> Inspect(
    const internal::v1::InspectRequest& request) {
  const std::filesystem::path path = request.path();
  ABSL_ASSIGN_OR_RETURN(internal::v1::TfSavedModel file, ReadSavedModel(path));
  ABSL_ASSIGN_OR_RETURN(
      TfMetaGraph* const model,
      GraphWith(file, {request.tags().begin(), request.tags().end()}));
  ABSL_ASSIGN_OR_RETURN(const auto assets, AssetsOf(*model));
  if (!assets.empty()) {
    ABSL_RETURN_IF_ERROR(
        GuardFileReaders(*model->mutable_graph(), path.parent_path()));
    ABSL_RETURN_IF_ERROR(WriteFile(path, file.SerializeAsString()));
  }
  ABSL_ASSIGN_OR_RETURN(const Names guarded,
                        AuditGraph(*model, {request.refused_ops().begin(),
                                            request.refused_ops().end()}));
  ABSL_RETURN_IF_ERROR(CheckLoading(*model, assets, guarded));

  internal::v1::Inspection inspection;
  *inspection.mutable_info() = InfoOf(*model);
  if (model->has_saver()) *inspection.mutable_saver() = model->saver();
  inspection.set_has_variables(
      std::ranges::any_of(model->graph().nodes(), [](const auto& node) {
        return node.op() == "VarHandleOp" || node.op() == "VariableV2";
      }));
  for (const std::string_view node : guarded) {
    inspection.add_guarded_nodes(node);
  }
  AddEffects(*model, {request.random_ops().begin(), request.random_ops().end()},
             guarded, inspection);
  return inspection;
}

}  // namespace farshore::model
