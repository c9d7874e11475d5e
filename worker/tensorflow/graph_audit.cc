#include "worker/tensorflow/graph_audit.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "re2/re2.h"
#include "worker/tensorflow/assets.h"

namespace farshore::model {
namespace {

using internal::v1::TfAttr;
using internal::v1::TfFunction;
using internal::v1::TfNode;
using Nodes = google::protobuf::RepeatedPtrField<TfNode>;
using Attrs = google::protobuf::Map<std::string, TfAttr>;

bool SavesOrRestores(std::string_view op) {
  return op == "SaveV2" || op == "RestoreV2" || op == "MergeV2Checkpoints";
}

absl::Status Refuse(const TfNode& node, std::string_view op) {
  return absl::InvalidArgumentError(absl::StrCat(
      "its node ", Quoted(node.name()), " runs ", Quoted(op),
      ", which may touch the network, or files other than its own variables "
      "and assets"));
}

// The functions and operations that attributes name.
void AddCallees(const Attrs& attrs, std::vector<std::string_view>& callees) {
  const auto add = [&](const TfAttr::Function& function) {
    callees.push_back(function.name());
    AddCallees(function.attrs(), callees);
  };
  for (const auto& [name, attr] : attrs) {
    if (attr.has_function()) add(attr.function());
    std::ranges::for_each(attr.list().function(), add);
  }
}

// Follows the saver's path through a graph or a function.
class PathTracer {
 public:
  // `roots` are the input names that hold the saver's path itself.
  PathTracer(const Nodes& nodes, Names roots) : roots_(std::move(roots)) {
    for (const TfNode& node : nodes) {
      // If two nodes share a name, trust neither: TensorFlow might pick either.
      if (!nodes_.emplace(node.name(), &node).second) nodes_[node.name()] = {};
    }
  }

  // Whether an input starts with the saver's path, and stays in its folder.
  bool IsOwn(std::string_view input) const {
    constexpr int kLongestChain = 16;
    for (int step = 0; step < kLongestChain; ++step) {
      if (roots_.contains(input)) return true;
      const TfNode& node = Source(input);
      if (node.inputs().empty() ||
          !(node.op() == "Identity" || node.op() == "ShardedFilename" ||
            AddsHarmlessSuffix(node))) {
        return false;
      }
      input = node.inputs(0);
    }
    return false;
  }

  // Whether IsOwn holds for every path of a node that saves or restores.
  bool HasOwnPaths(const TfNode& node) const {
    if (node.inputs_size() < 2) return false;
    if (node.op() != "MergeV2Checkpoints") return IsOwn(node.inputs(0));
    const TfNode& shards = Source(node.inputs(0));
    return IsOwn(node.inputs(1)) && shards.op() == "Pack" &&
           std::ranges::all_of(shards.inputs(), [&](std::string_view shard) {
             return shard.starts_with('^') || IsOwn(shard);
           });
  }

 private:
  const TfNode& Source(std::string_view input) const {
    const auto found = nodes_.find(NodeIn(input));
    return found == nodes_.end() || !found->second || input.starts_with('^')
               ? TfNode::default_instance()
               : *found->second;
  }

  bool AddsHarmlessSuffix(const TfNode& node) const {
    const auto is_data = [](std::string_view input) {
      return !input.starts_with('^');
    };
    const auto separator = node.attrs().find("separator");
    if (node.op() != "StringJoin" ||
        std::ranges::count_if(node.inputs(), is_data) != 2 ||
        (separator != node.attrs().end() &&
         !(separator->second.has_s() && separator->second.s().empty()))) {
      return false;
    }
    const TfNode& suffix = Source(node.inputs(1));
    if (suffix.op() != "Select") return IsHarmless(suffix);
    return suffix.inputs_size() >= 3 && IsHarmless(Source(suffix.inputs(1))) &&
           IsHarmless(Source(suffix.inputs(2)));
  }

  // Whether a node is a constant suffix that cannot form "..", even when joined
  // to other such suffixes.
  static bool IsHarmless(const TfNode& node) {
    static const LazyRE2 kHarmless = {R"([\w/-]*|\.part)"};
    const auto value = node.attrs().find("value");
    if (node.op() != "Const" || value == node.attrs().end()) return false;
    const TfAttr::Tensor& tensor = value->second.tensor();
    return tensor.content().empty() && tensor.strings_size() == 1 &&
           RE2::FullMatch(tensor.strings(0), *kHarmless);
  }

  const Names roots_;
  absl::flat_hash_map<std::string_view, const TfNode*> nodes_;
};

class Auditor {
 public:
  Auditor(const internal::v1::TfGraph& graph, const Names& refused)
      : graph_(graph), refused_(refused) {
    for (const TfFunction& function : graph.library().functions()) {
      if (std::ranges::any_of(function.nodes(), SavesOrRestores, &TfNode::op)) {
        savers_[function.signature().name()].push_back(&function);
      }
    }
  }

  absl::Status Run(std::string_view path) const {
    for (const TfFunction& function : graph_.library().functions()) {
      // An optimiser may call such a function in place of another.
      const bool substitutable = function.attrs().contains("api_implements");
      for (const TfNode& node : function.nodes()) {
        ABSL_RETURN_IF_ERROR(CheckNode(node, ""));
        if (substitutable && SavesOrRestores(node.op())) {
          return Refuse(node, node.op());
        }
      }
    }
    Names roots = {path};
    if (absl::ConsumeSuffix(&path, ":0")) roots.insert(path);
    const PathTracer tracer(graph_.nodes(), std::move(roots));
    for (const TfNode& node : graph_.nodes()) {
      const auto callee = node.attrs().find("f");
      const bool calls = node.op() == "StatefulPartitionedCall" &&
                         callee != node.attrs().end();
      const std::string_view function =
          calls ? callee->second.function().name() : std::string_view();
      ABSL_RETURN_IF_ERROR(CheckNode(node, function));
      if (const auto found = savers_.find(function); found != savers_.end()) {
        for (const TfFunction* saver : found->second) {
          ABSL_RETURN_IF_ERROR(CheckCall(node, tracer, *saver));
        }
      }
    }
    return CheckPaths(graph_.nodes(), tracer);
  }

 private:
  // Of the functions that save or restore, `node` may name only `traced`, whose
  // paths the caller checks, and only once.
  absl::Status CheckNode(const TfNode& node, std::string_view traced) const {
    std::vector<std::string_view> callees = CalleesOf(node);
    if (SavesOrRestores(node.op()) || IsGuardedReader(node)) {
      callees.erase(callees.begin());
    }
    for (const std::string_view callee : callees) {
      if (refused_.contains(callee) ||
          (savers_.contains(callee) && callee != std::exchange(traced, {}))) {
        return Refuse(node, callee);
      }
    }
    return absl::OkStatus();
  }

  static absl::Status CheckCall(const TfNode& call, const PathTracer& caller,
                                const TfFunction& function) {
    Names roots;
    Names others;
    for (int i = 0; const auto& argument : function.signature().inputs()) {
      if (!argument.number_attr().empty() ||
          !argument.type_list_attr().empty() || i == call.inputs_size()) {
        return Refuse(call, function.signature().name());
      }
      (caller.IsOwn(call.inputs(i++)) ? roots : others).insert(argument.name());
    }
    // Refuse a node that shadows an untrusted argument's name.
    for (const TfNode& node : function.nodes()) {
      if (others.contains(node.name())) return Refuse(node, node.op());
    }
    absl::erase_if(roots, [&](std::string_view name) {
      return others.contains(name) || name != NodeIn(name);
    });
    return CheckPaths(function.nodes(), {function.nodes(), std::move(roots)});
  }

  static absl::Status CheckPaths(const Nodes& nodes, const PathTracer& tracer) {
    for (const TfNode& node : nodes) {
      if (SavesOrRestores(node.op()) && !tracer.HasOwnPaths(node)) {
        return Refuse(node, node.op());
      }
    }
    return absl::OkStatus();
  }

  const internal::v1::TfGraph& graph_;
  const Names& refused_;
  // The functions that save or restore.
  absl::flat_hash_map<std::string_view, std::vector<const TfFunction*>> savers_;
};

Names Reachable(Edges edges, std::vector<std::string_view> pending) {
  Names found;
  while (!pending.empty()) {
    const std::string_view next = pending.back();
    pending.pop_back();
    if (!found.insert(next).second) continue;
    pending.insert(pending.end(), edges[next].begin(), edges[next].end());
  }
  return found;
}

}  // namespace

std::string_view NodeIn(std::string_view tensor) {
  return absl::StripPrefix(tensor.substr(0, tensor.find(':')), "^");
}

std::vector<std::string_view> CalleesOf(const TfNode& node) {
  std::vector<std::string_view> callees = {node.op()};
  AddCallees(node.attrs(), callees);
  return callees;
}

Edges UsersOf(const Nodes& nodes) {
  Edges users;
  for (const TfNode& node : nodes) {
    for (const std::string& input : node.inputs()) {
      users[NodeIn(input)].push_back(node.name());
    }
  }
  return users;
}

Names NeededBy(const Nodes& nodes, std::vector<std::string_view> roots) {
  Edges inputs;
  for (const TfNode& node : nodes) {
    for (const std::string& input : node.inputs()) {
      inputs[node.name()].push_back(NodeIn(input));
    }
  }
  return Reachable(std::move(inputs), std::move(roots));
}

absl::StatusOr<Names> AuditGraph(const internal::v1::TfMetaGraph& model,
                                 const Names& refused) {
  const std::string& path = model.saver().filename_tensor();
  ABSL_RETURN_IF_ERROR(Auditor(model.graph(), refused).Run(path));
  return Reachable(UsersOf(model.graph().nodes()), {NodeIn(path)});
}

}  // namespace farshore::model
