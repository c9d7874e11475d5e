#include "worker/tensorflow/effects.h"

#include <algorithm>
#include <string>
#include <vector>

#include "re2/re2.h"

namespace farshore::model {
namespace {

using internal::v1::TfNode;
using EffectsByName = absl::flat_hash_map<std::string_view, Effects>;

// `saved` tells whether the saver depends on the node.
Effects OwnEffects(const TfNode& node, const Names& random_ops, bool saved) {
  static const LazyRE2 kMakesResource = {
      "VarHandleOp|Variable(V2)?|Mutable.*HashTable.*|BoostedTrees.*HandleOp"};
  static const LazyRE2 kChangesResource = {
      "(Assign|(Resource)?((Sparse)?Apply|CountUpTo|StridedSliceAssign)|"
      "ResourceScatter|Scatter(Nd)?(Add|Sub|Mul|Div|Min|Max|Update)|"
      "DestroyResource|LookupTable(Insert|Remove)|Rng|BoostedTrees|"
      "Stateful(Uniform|StandardNormal|TruncatedNormal|RandomBinomial)).*"};
  // A saver leaves out a table that is filled only once.
  static const LazyRE2 kFillsTable = {"(InitializeTable|LookupTableImport).*"};
  const std::string& op = node.op();
  if (random_ops.contains(op)) return EffectsOfRandom(node);
  if (op == "Timestamp" || op == "NonDeterministicInts") {
    return kNondeterministic;
  }
  if (RE2::FullMatch(op, *kMakesResource)) {
    return saved ? 0 : kUsesUnsavedResource;
  }
  if (RE2::FullMatch(op, *kFillsTable)) return kWrites | kUsesUnsavedResource;
  return RE2::FullMatch(op, *kChangesResource) ? kWrites : 0;
}

// Propagates each name's effects to its direct and indirect users.
void Propagate(const Edges& users, EffectsByName& effects) {
  absl::erase_if(effects, [](const auto& entry) { return entry.second == 0; });
  std::vector<std::string_view> pending;
  for (const auto& [name, own] : effects) pending.push_back(name);
  while (!pending.empty()) {
    const auto used = users.find(pending.back());
    const Effects passed = effects[pending.back()];
    pending.pop_back();
    if (used == users.end()) continue;
    for (const std::string_view user : used->second) {
      if ((effects[user] & passed) == passed) continue;
      effects[user] |= passed;
      pending.push_back(user);
    }
  }
}

EffectsByName EffectsOfFunctions(const internal::v1::TfGraph& graph,
                                 const Names& random_ops) {
  EffectsByName effects;
  Edges callers;
  for (const auto& function : graph.library().functions()) {
    const std::string_view name = function.signature().name();
    for (const TfNode& node : function.nodes()) {
      effects[name] |= OwnEffects(node, random_ops, /*saved=*/false);
      for (const std::string_view callee : CalleesOf(node)) {
        callers[callee].push_back(name);
      }
    }
  }
  Propagate(callers, effects);
  return effects;
}

}  // namespace

bool IsRandom(const internal::v1::TfOperation& operation) {
  return operation.stateful() &&
         std::ranges::count(operation.attrs(), "seed2",
                            &internal::v1::TfOperation::Attr::name) != 0;
}

Effects EffectsOfRandom(const TfNode& node) {
  // In a function, a seed may be a placeholder, which counts as set.
  const auto is_set = [&](std::string_view name) {
    const auto seed = node.attrs().find(name);
    return seed != node.attrs().end() &&
           (!seed->second.has_i() || seed->second.i() != 0);
  };
  if (is_set("seed") || is_set("seed2")) return kAdvancesGenerator;
  // Even without a seed, this sampler remembers the classes that it has seen.
  const bool learns = node.op() == "LearnedUnigramCandidateSampler";
  return kNondeterministic | (learns ? kAdvancesGenerator : 0);
}

EffectsByName EffectsOfNodes(const internal::v1::TfMetaGraph& model,
                             const Names& random_ops) {
  const auto& nodes = model.graph().nodes();
  const EffectsByName functions = EffectsOfFunctions(model.graph(), random_ops);
  const Names saved = NeededBy(nodes, {NodeIn(model.saver().save_tensor())});
  EffectsByName effects;
  for (const TfNode& node : nodes) {
    Effects& own = effects[node.name()];
    own |= OwnEffects(node, random_ops, saved.contains(node.name()));
    for (const std::string_view callee : CalleesOf(node)) {
      const auto function = functions.find(callee);
      if (function != functions.end()) own |= function->second;
    }
  }
  Propagate(UsersOf(nodes), effects);
  return effects;
}

}  // namespace farshore::model
